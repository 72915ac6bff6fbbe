"""Writes changes as a diff that `git apply` takes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from patchgate.tree import SYMLINK, Changes, Entry, Tree
from patchgate_runner.patching import binary
from patchgate_runner.patching.edits import join_lines, split_lines
from patchgate_runner.patching.matching import find_differences

_CONTEXT = 3


def effective_diff(tree: Tree, changes: Changes, read: Callable[[str], bytes]) -> bytes:
    """`read` gives the content for a digest, old or new. A rename is written as a deletion and a new file."""
    return join_lines(_render_changes(tree, changes, read))


def _render_changes(tree: Tree, changes: Changes, read: Callable[[str], bytes]) -> Iterator[bytes]:
    for path, new in sorted(changes.items()):
        old = tree.files.get(path)
        if old and new and (old.mode == SYMLINK) != (new.mode == SYMLINK):
            yield from _file(path, old, None, read)
            yield from _file(path, None, new, read)
        elif old != new:
            yield from _file(path, old, new, read)


def _file(path: str, old: Entry | None, new: Entry | None, read: Callable[[str], bytes]) -> Iterator[bytes]:
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {a} {b}\n".encode()
    same_mode = ""
    if old and new:
        if old.mode == new.mode:
            same_mode = f" {old.mode}"
        else:
            yield f"old mode {old.mode}\nnew mode {new.mode}\n".encode()
        if old.digest == new.digest:
            return
    elif entry := old or new:
        yield f"{'new' if new else 'deleted'} file mode {entry.mode}\n".encode()
    before, after = (read(entry.digest) if entry else b"" for entry in (old, new))
    is_binary = b"\0" in before or b"\0" in after
    old_id, new_id = (
        (binary.blob_id(content) if entry else "0" * 40)[: 40 if is_binary else 10]
        for entry, content in ((old, before), (new, after))
    )
    yield f"index {old_id}..{new_id}{same_mode}\n".encode()
    if is_binary:
        yield b"GIT binary patch\n"
        yield from binary.encode(after)
    elif before != after:
        end = "\t" if " " in path else ""
        yield f"--- {a + end if old else '/dev/null'}\n+++ {b + end if new else '/dev/null'}\n".encode()
        yield from _hunks(split_lines(before), split_lines(after))


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    groups: list[list[tuple[range, range]]] = []
    for removed, added in find_differences(old, new):
        if not groups or removed.start - groups[-1][-1][0].stop > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append((removed, added))
    for group in groups:
        lead, trail = min(_CONTEXT, group[0][0].start), min(_CONTEXT, len(old) - group[-1][0].stop)
        spans = [
            range(first.start - lead, last.stop + trail)
            for first, last in zip(group[0], group[-1], strict=True)
        ]
        yield b"@@ -%b +%b @@\n" % tuple(b"%d,%d" % (span.start + bool(span), len(span)) for span in spans)
        done = spans[0].start
        for removed, added in group:
            yield from _marked(b" ", old[done : removed.start])
            yield from _marked(b"-", old[removed.start : removed.stop])
            yield from _marked(b"+", new[added.start : added.stop])
            done = removed.stop
        yield from _marked(b" ", old[done : spans[0].stop])


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _quoted(name: str) -> str:
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda match: f"\\{ord(match[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'
