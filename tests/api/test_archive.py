import bz2
import gzip
import lzma
import subprocess
import tarfile

import pytest

from patchgate.tree import EXECUTABLE, FILE, SYMLINK
from patchgate_runner.api import archive
from patchgate_runner.faults import Refused


def member(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf() + content + bytes(-len(content) % 512)


def tar(*members):
    return b"".join(members) + bytes(1024)


def unpacked(data, store):
    tree = store.tree(archive.store_archive(data, store))
    assert all(len(store.read(entry.digest)) == entry.size for entry in tree.files.values())
    return {path: (entry.mode, store.read(entry.digest)) for path, entry in tree.files.items()}


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_files_modes_and_links_are_kept_and_git_is_left_out(store, compress):
    data = tar(
        member("./", type=tarfile.DIRTYPE),
        member("./a.txt", b"old"),
        member("./a.txt", b"new"),
        member("./bin/run", b"#!/bin/sh", mode=0o755),
        member("./same", type=tarfile.LNKTYPE, linkname="./bin/run"),
        member("./link", type=tarfile.SYMTYPE, linkname="/etc/hostname"),
        member("./.git/config", b"x" * 100_000),
        member("./module/.git", b"gitdir: ../.git/modules/module"),
        member("é" * 100 + "/big", b"z" * 3_000_000),
    )
    assert unpacked(compress(data), store) == {
        "a.txt": (FILE, b"new"),
        "bin/run": (EXECUTABLE, b"#!/bin/sh"),
        "same": (EXECUTABLE, b"#!/bin/sh"),
        "link": (SYMLINK, b"/etc/hostname"),
        "é" * 100 + "/big": (FILE, b"z" * 3_000_000),
    }


@pytest.mark.parametrize("command", ["git archive HEAD", "git archive --format=tgz HEAD", "tar -cSf - ."])
def test_what_git_and_tar_write_is_read(store, make_repo, command):
    repo = make_repo({"src/naïve.py": b"x = 1\n", "empty": b""})
    data = subprocess.run(command.split(), cwd=repo, capture_output=True, check=True).stdout
    assert unpacked(data, store) == {"src/naïve.py": (FILE, b"x = 1\n"), "empty": (FILE, b"")}


GOOD = member("a", b"a")
BAD = {
    "parent": (tar(member("../x")), "unsafe path"),
    "absolute": (tar(member("/etc/x")), "unsafe path"),
    "out through git": (tar(member(".git/../../x")), "unsafe path"),
    "through a link": (tar(member("l", type=tarfile.SYMTYPE, linkname="/"), member("l/x")), "as a folder"),
    "dangling hard link": (tar(member("x", type=tarfile.LNKTYPE, linkname="y")), "hard link"),
    "pipe": (tar(member("x", type=tarfile.FIFOTYPE)), "pipe"),
    "latin-1 name": (tar(member("caf\udce9")), "UTF-8"),
    "nothing": (b"", "whole tar"),
    "zip": (b"PK\3\4" * 1000, "whole tar"),
    "cut between files": (GOOD, "cut short"),
    "cut in a file": (member("a", b"a" * 5000)[:2000], "whole tar"),
    "damaged header": (tar(GOOD, b"?" + member("b")[1:]), "damaged"),
    "two archives": (tar(GOOD) * 2, "follows its end"),
    "cut gzip": (gzip.compress(tar(GOOD))[:-4], "whole tar"),
    "huge file": (member("x", size=1 << 40), "1 GiB"),
    "huge skipped file": (member(".git/x", size=1 << 40), "1 GiB"),
    "huge header": (gzip.compress(tar(member("x/" * 1_000_000))), "header is too long"),
    "endless headers": (member("h", b"6 a=b\n", type=tarfile.XHDTYPE) * 5000, "header is too long"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_archive_is_refused_with_its_cause(store, case):
    data, cause = BAD[case]
    with pytest.raises(Refused, match=cause):
        unpacked(data, store)


def test_padding_and_members_count_against_the_limits(store, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 1 << 20)
    monkeypatch.setattr(archive, "MOST_MEMBERS", 10)
    with pytest.raises(Refused, match="unpacks to more"):
        unpacked(gzip.compress(tar(GOOD) + bytes(2 << 20)), store)
    with pytest.raises(Refused, match="too many"):
        unpacked(tar(*[GOOD] * 11), store)
