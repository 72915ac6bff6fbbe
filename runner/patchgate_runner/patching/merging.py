"""Carries the changes made to an older tree over to the present one."""

from __future__ import annotations

import re
from collections.abc import Callable

from patchgate.tree import SYMLINK, Entry, Tree
from patchgate_runner.patching.draft import Applied, Draft, Read
from patchgate_runner.patching.edits import Rejected

MergeFile = Callable[[bytes, bytes, bytes], tuple[bytes, bool]]
"""Takes ours, the base and theirs. Gives the text with git's conflict marks, and whether it has none."""

_SHOWN_LINES = 60


def merge(base: Tree, applied: Applied, tree: Tree, read: Read, merge_file: MergeFile) -> Applied:
    """`applied` is what the patch did to `base`. Raises Rejected."""
    draft = Draft(tree, applied.reader(read))
    draft.contents.update(applied.contents)
    draft.repairs += applied.repairs
    for path, theirs in applied.changes.items():
        old, ours = base.files.get(path), tree.files.get(path)
        if ours in (old, theirs):
            draft.changes[path] = theirs
        elif old and ours and theirs:
            draft.changes[path] = _merged(draft, path, (ours, old, theirs), merge_file)
            draft.repairs.append(f"{path!r} has changed since the patch's base, and was merged three ways")
        else:
            did = "creates" if not old else "changes" if theirs else "deletes"
            since = "created" if not old else "changed" if ours else "deleted or moved"
            raise Rejected("conflict", f"the patch {did} {path!r}, which has been {since} since its base")
    if all(new == tree.files.get(path) for path, new in draft.changes.items()):
        raise Rejected("already_applied", "the patch's change has been made since its base")
    return draft.finish()


def _merged(draft: Draft, path: str, versions: tuple[Entry, Entry, Entry], merge_file: MergeFile) -> Entry:
    ours, old, theirs = versions
    both = f"{path!r} has changed since the patch's base, and the patch changes it too"
    if SYMLINK in (entry.mode for entry in versions):
        raise Rejected("conflict", f"{both}. A symlink can't be merged")
    mode = ours.mode if theirs.mode == old.mode else theirs.mode
    if theirs.digest in (old.digest, ours.digest):
        return ours._replace(mode=mode)
    if ours.digest == old.digest:
        return theirs._replace(mode=mode)
    contents = [draft.content(entry) for entry in versions]
    if any(b"\0" in content for content in contents):
        raise Rejected("conflict", f"{both}. A binary file can't be merged")
    merged, is_clean = merge_file(*contents)
    if not is_clean:
        raise Rejected("conflict", f"{both}. {_first_conflict(merged)}")
    return draft.store(mode, merged)


def _first_conflict(merged: bytes) -> str:
    mark = re.search(rb"^<{7} snapshot", merged, re.MULTILINE)
    start = mark.start() if mark else 0
    lines = []
    for line in merged[start:].split(b"\n", _SHOWN_LINES)[:-1]:
        lines.append(line[:200].removesuffix(b"\r").decode(errors="replace"))
        if line.startswith(b">>>>>>> patch"):
            break
    number = merged.count(b"\n", 0, start) + 1
    return "\n".join([f"The first conflict is near line {number}:", *lines])
