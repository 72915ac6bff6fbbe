import random
import sqlite3
from contextlib import closing

import pytest

from patchgate.tree import FILE, Entry, Tree, digest_of
from patchgate_runner.faults import Fault
from patchgate_runner.storage.blobs import PIECE, MissingBlobs
from patchgate_runner.storage.folder import open_folder
from patchgate_runner.storage.intake import SMALL


@pytest.mark.parametrize("size", [0, 1, SMALL, SMALL + 1, PIECE, 2 * PIECE + 1])
def test_a_blob_comes_back_whole_in_bounded_pieces(store, size):
    content = random.Random(size).randbytes(size)
    digest = store.write(content)
    assert digest == digest_of(content)
    assert store.read(digest) == content
    assert max(map(len, store.chunks(digest))) <= PIECE


def test_an_absent_blob_is_a_fault(store):
    with pytest.raises(Fault, match="lacks"):
        store.read(digest_of(b"absent"))


def test_a_recent_tree_is_the_same_object(store):
    digest = store.write(Tree({"a": Entry(FILE, store.write(b"a"), 1)}).listing)
    assert store.tree(digest) is store.tree(digest)


@pytest.mark.parametrize("damage", ["row", "altered", "cut", "deleted"])
def test_a_damaged_blob_is_never_served_and_is_asked_for_again(store, tmp_path, damage):
    content = b"x" * (10 if damage == "row" else 2 * PIECE)
    digest = store.write(content)
    snapshot = store.write(Tree({"a": Entry(FILE, digest, len(content))}).listing)
    store.require_tree(snapshot)
    file = tmp_path / "blobs" / "large" / digest
    if damage == "row":
        with closing(sqlite3.connect(tmp_path / "blobs" / "blobs.sqlite")) as database, database:
            database.execute("UPDATE blobs SET content = ? WHERE digest = ?", (b"y" * 10, digest))
    elif damage == "deleted":
        file.unlink()
    else:
        file.write_bytes(b"y" + content[1:] if damage == "altered" else content[:PIECE])

    served = []
    with pytest.raises(Fault, match="damaged"):
        served.extend(store.chunks(digest))
    assert sum(map(len, served)) < len(content)
    with pytest.raises(MissingBlobs):
        store.require_tree(snapshot)
    store.write(content)
    store.require_tree(snapshot)
    assert store.read(digest) == content


def test_runs_are_kept_across_restarts(tmp_path):
    with open_folder(tmp_path) as (_, _, runs, _):
        runs.put("kept", b"old")
        runs.put("kept", b"new")
        runs.put("dropped", b"old")
        runs.delete("dropped")
    with open_folder(tmp_path) as (_, _, runs, _):
        assert (runs.get("kept"), runs.get("dropped")) == (b"new", None)


def test_a_newer_format_is_refused_untouched(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "format").write_text("99\n")
    with pytest.raises(Fault, match="format '99'"), open_folder(tmp_path):
        pass
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["format"]
