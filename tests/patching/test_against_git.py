"""Git is the oracle both ways: its diffs give its trees here, and our diffs give our trees there."""

import os
import random
import shutil

import pytest

from patchgate.patch import Patch
from patchgate.tree import EXECUTABLE, FILE, SYMLINK, Entry, Tree, digest_of
from patchgate_runner.patching import Rejected, apply, effective_diff
from support.repos import commit, git

PATHS = ["a", "a/x", "b/y.py", "with space", "x b/y z", "é/名", 'q"uo\\te', "tab\tnew\nline", "end ", "-- z"]
LINES = [b"\n", b"x\n", b"x\n", b"y\r\n", b"-- a\n", b"++ b\n", b"\\ c\n", b"\xe9\x0c\r \n", b"@@ -1 +1 @@\n"]


def random_lines(rng, count):
    return [rng.choice([*LINES, *[b"%d\n" % rng.randrange(10**6)] * 9]) for _ in range(count)]


def random_file(rng):
    kind = rng.random()
    if kind < 0.15:
        return SYMLINK, rng.choice([b"b", b"../out", b"some where"])
    lines = random_lines(rng, rng.choice([0, 1, 5, 40, 200]))
    content = b"".join(lines) + (b"\0" + rng.randbytes(900) if kind < 0.35 else rng.choice([b"", b"end"]))
    return rng.choice([FILE, FILE, EXECUTABLE]), content


def edited(rng, file):
    mode, content = file
    if mode == SYMLINK or rng.random() < 0.15:
        return random_file(rng)
    lines = content.splitlines(keepends=True)
    for _ in range(rng.randrange(6)):
        start = rng.randint(0, len(lines))
        lines[start : start + rng.randrange(3)] = random_lines(rng, rng.randrange(3))
    return rng.choice([mode, mode, EXECUTABLE]), b"".join(lines)


def next_version(rng, files):
    """Edits, deletes, moves, copies and adds files."""
    new = {}
    for path in rng.sample(PATHS, 7):
        origin = files.get(path if rng.random() < 0.7 else rng.choice(PATHS))
        new[path] = edited(rng, origin) if origin else random_file(rng)
    if "a" in new:
        new.pop("a/x", None)
    return new


def lay_out(repo, files):
    for child in repo.iterdir():
        if child.is_symlink() or child.is_file():
            child.unlink()
        elif child.name != ".git":
            shutil.rmtree(child)
    for name, (mode, content) in files.items():
        path = repo / name
        path.parent.mkdir(exist_ok=True)
        if mode == SYMLINK:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(int(mode[3:], 8))
    commit(repo)


def tree_of(files, blobs):
    blobs.update((digest_of(content), content) for _, content in files.values())
    return Tree({path: Entry(mode, digest_of(data), len(data)) for path, (mode, data) in files.items()})


def patched(tree, text, blobs):
    applied = apply(tree, Patch(text), blobs.__getitem__)
    assert applied.repairs == ()
    assert all(digest_of(content) == digest for digest, content in applied.contents.items())
    assert all(
        e is None or e.digest in blobs or e.digest in applied.contents for e in applied.changes.values()
    )
    return tree.with_changes(applied.changes).files


@pytest.mark.parametrize("seed", range(40))
def test_random_commits(seed, tmp_path):
    rng = random.Random(seed)
    versions = [{}]
    for _ in range(3):
        versions.append(next_version(rng, versions[-1]))
        lay_out(tmp_path, versions[-1])
    old_blobs, new_blobs = {}, {}
    old, new = tree_of(versions[1], old_blobs), tree_of(versions[3], new_blobs)

    for options in (["--no-renames"], ["-M", "-U1"], ["-C", "--find-copies-harder"]):
        text = git(tmp_path, "diff", "--binary", *options, "HEAD~2", "HEAD")
        assert patched(old, text, old_blobs) == new.files
    assert patched(old, git(tmp_path, "format-patch", "--stdout", "HEAD~2"), old_blobs) == new.files

    ours = effective_diff(old, old.changes_to(new), (old_blobs | new_blobs).__getitem__)
    assert patched(old, ours, old_blobs) == new.files
    wanted = git(tmp_path, "rev-parse", "HEAD^{tree}")
    git(tmp_path, "checkout", "--quiet", "HEAD~2")
    git(tmp_path, "apply", "--index", stdin=ours)
    assert git(tmp_path, "write-tree") == wanted

    for _ in range(50):
        damaged = bytearray(text)
        start = rng.randrange(len(text))
        damaged[start : start + rng.choice([1, 30, len(text)])] = rng.randbytes(rng.randrange(2))
        try:
            changes = apply(old, Patch(bytes(damaged)), old_blobs.__getitem__).changes
        except Rejected:
            continue
        Tree.parse(old.with_changes(changes).listing)


def test_the_diff_of_a_large_file_holds_only_what_changed():
    lines = [b"line %d\n" % number if number % 2 else b"\n" for number in range(50_000)]
    changed = [b"new\n" if number % 50 == 25 else line for number, line in enumerate(lines)]
    blobs = {}
    old, new = (tree_of({"big": (FILE, b"".join(version))}, blobs) for version in (lines, changed))
    text = effective_diff(old, old.changes_to(new), blobs.__getitem__)
    assert (text.count(b"\n@@"), text.count(b"\n+new"), text.count(b"\n-line")) == (1000, 1000, 1000)
    assert patched(old, text, blobs) == new.files
