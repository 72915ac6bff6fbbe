"""Finds what must be undone in a working tree to get a past revision.

Files that git calls unchanged stay as they are on disk, and the others come back as a checkout would write
them. So line-end conversion, filters and submodules show no change that the user didn't make.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from patchgate.errors import SnapshotError
from patchgate.snapshots.content import read_entry
from patchgate.snapshots.git import git
from patchgate.snapshots.snapshot import Scratch
from patchgate.snapshots.working_tree import WorkingTree
from patchgate.tree import SYMLINK, Entry

_ABSENT = "000000"
_SUBMODULE = "160000"
_QUOTED = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


class _Difference(NamedTuple):
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str
    """All zeros where git hasn't looked at the file's content."""


def undo_changes(
    work: WorkingTree, revision: str, scratch: Scratch, under: str = ""
) -> dict[str, Entry | None]:
    """The changes that turn `work` into `revision`. Their paths start with `under`."""
    prefix, tree_id = _resolve(work.folder, revision)
    top = str(Path(work.folder, *[".."] * prefix.count("/")).resolve())
    files, differences = work.tree.files, _differences(work.folder, tree_id)
    differences = _unwatched(work, tree_id) | differences
    untracked = set(work.untracked or ())
    changes: dict[str, Entry | None] = dict.fromkeys(under + path for path in untracked if path in files)

    for path, inner in work.nested.items():
        difference = differences.get(path)
        if difference and difference.old_mode == _SUBMODULE:
            changes |= undo_changes(inner, difference.old_id, scratch, f"{under}{path}/")
        elif difference or path in untracked:
            changes |= dict.fromkeys(f"{under}{path}/{name}" for name in inner.tree.files)
        else:
            changes |= undo_changes(inner, "HEAD", scratch, f"{under}{path}/")

    wanted = {}
    for path, difference in differences.items():
        if difference.old_mode in (_ABSENT, _SUBMODULE):
            if path in files:
                changes[under + path] = None
            if difference.old_mode == _SUBMODULE and path not in work.nested:
                raise SnapshotError(
                    f"The submodule {under}{path} has changed since {revision} and isn't checked out, so the "
                    "change can't be judged. Run `git submodule update --init`, or choose a later base."
                )
        elif path in files or difference.new_mode in (_ABSENT, _SUBMODULE):
            wanted[path] = difference
        # What remains lies outside a sparse checkout, and is on neither side.

    for path in _only_touched(top, prefix, wanted):
        del wanted[path]
    if wanted:
        folder = _check_out(top, prefix, wanted, scratch)
        for path, difference in wanted.items():
            entry, _ = read_entry(folder, path, os.lstat(f"{folder}/{path}"))
            if difference.old_mode == difference.new_mode and SYMLINK not in (entry.mode, files[path].mode):
                # With core.fileMode off, the executable bit on disk is no change.
                entry = entry._replace(mode=files[path].mode)
            changes[under + path], scratch.files[under + path] = entry, f"{folder}/{path}"
    return changes


def is_dirty(work: WorkingTree) -> bool:
    if any(path in work.tree.files or path in work.nested for path in work.untracked or ()):
        return True
    if work.unwatched:
        return work.tree.with_changes(undo_changes(work, "HEAD", Scratch())).files != work.tree.files
    options = ("--porcelain", "--untracked-files=no", "--no-renames", "--ignore-submodules=none")
    return bool(git(work.folder, "status", *options, "--", "."))


def _resolve(folder: str, revision: str) -> tuple[str, str]:
    """The folder's path within its repo, and the id of the revision's tree."""
    asked = ("--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}")
    answer = git(folder, "rev-parse", "--show-prefix", *asked, may_fail=True)
    prefix, separator, tree_id = answer.removesuffix("\n").rpartition("\n")
    if not separator or not tree_id.isalnum():
        raise SnapshotError(
            f"The git repo at {folder} has no revision {revision!r}. Check the name, or fetch it "
            "(a shallow clone lacks old commits)."
        )
    return prefix, tree_id


def _differences(folder: str, tree_id: str) -> dict[str, _Difference]:
    # `git diff` would refresh the index, which is a write.
    options = ("--raw", "-z", "--no-renames", "--no-abbrev", "--relative", "--ignore-submodules=dirty")
    fields = git(folder, "diff-index", *options, tree_id, "--").split("\0")
    return {
        path: _Difference(*record[1:].split()[:4])
        for record, path in zip(fields[::2], fields[1::2], strict=False)
    }


def _unwatched(work: WorkingTree, tree_id: str) -> dict[str, _Difference]:
    """Files that git was told not to look at, as possible differences."""
    paths = {path for path in work.unwatched if path in work.tree.files}
    records = git(work.folder, "ls-tree", "-r", "-z", tree_id).split("\0")[:-1] if paths else []
    listed = ((facts.split(), path) for facts, _, path in (record.partition("\t") for record in records))
    return {path: _Difference(mode, mode, blob, "0") for (mode, _, blob), path in listed if path in paths}


def _only_touched(top: str, prefix: str, differences: dict[str, _Difference]) -> list[str]:
    """Files that differ from the index in their times alone."""
    unsure = [
        path
        for path, difference in differences.items()
        if difference.old_mode == difference.new_mode != SYMLINK and not difference.new_id.strip("0")
    ]
    if not unsure:
        return []
    names = "".join(f'"{(prefix + path).translate(_QUOTED)}"\n' for path in unsure)
    ids = git(top, "hash-object", "--stdin-paths", stdin=names).split()
    return [path for path, found in zip(unsure, ids, strict=True) if found == differences[path].old_id]


def _check_out(top: str, prefix: str, differences: dict[str, _Difference], scratch: Scratch) -> str:
    """Writes the old files to a new folder, by way of an index of their own."""
    folder = scratch.new_folder()
    index = f"{folder}/index"
    records = "".join(f"{old.old_mode} {old.old_id}\t{prefix}{path}\0" for path, old in differences.items())
    git(top, "update-index", "-z", "--index-info", stdin=records, index=index)
    git(top, "checkout-index", "--all", f"--prefix={folder}/files/", index=index)
    return f"{folder}/files/{prefix}"
