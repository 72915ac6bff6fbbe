"""Reads a unified diff's hunks. The counts in an '@@' line are only a hint of where its body ends."""

from __future__ import annotations

import re

from patchgate_runner.patching.cursor import FENCE, Cursor, closes
from patchgate_runner.patching.edits import ADDED, REMOVED, Hunk

_HEADER = re.compile(rb"@@ ?-(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? ?@@(.*)")
_BLANK = (b"\n", b"\r\n")
_MARKS = (b" ", b"-", b"+")
_BULLET = re.compile(rb"- \S|-{3,}\s*$")
_OTHER_HEADERS = (b"@@", b"diff -", b"Index: ", b"Only in ", b"Binary files ", b"*** End Patch")


def read_hunks(cursor: Cursor, path: str, is_git: bool) -> list[Hunk]:
    hunks: list[Hunk] = []
    if is_headless(cursor, first := cursor.skip_blank(cursor.at)):
        cursor.at = first
        hunks.append(_hunk(cursor, b"@@", f"hunk 1 of {path!r}", is_git))
    while True:
        cursor.at = cursor.skip_blank(cursor.at)
        if not cursor.peek().startswith(b"@@"):
            break
        hunks.append(_hunk(cursor, cursor.take(), f"hunk {len(hunks) + 1} of {path!r}", is_git))
    if not hunks:
        raise cursor.malformed("a hunk must start here, with a line like '@@ -1,3 +1,4 @@'. Was it cut off?")
    return hunks


def is_headless(cursor: Cursor, index: int) -> bool:
    """Whether changes start here with no '@@' line. Only a fence can show where such a hunk ends."""
    lines = cursor.lines[index : _boundary(cursor, index)] if cursor.fence else []
    return any(line.startswith((b"+", b"-")) and line.strip(b"-\r\n") for line in lines)


def anchors_in(header: bytes) -> tuple[bytes, ...]:
    """What follows '@@ ... @@', or '@@' alone."""
    before, _, after = header[2:].partition(b"@@")
    text = after.strip() or before.strip()
    return (text,) if text.strip(b".-+,0123456789 ") else ()


def body(cursor: Cursor, end: int) -> Hunk:
    """Takes the lines up to `end`. One with no mark is context, so it must still be found in the file."""
    marks, lines = bytearray(), []
    ended: set[int] = set()
    while cursor.at < end:
        line = cursor.peek()
        mark, line = (line[0], line[1:]) if line.startswith(_MARKS) else (ord(" "), line)
        sides = {ADDED, REMOVED} - {mark}
        if ended & sides:
            raise cursor.malformed("this line follows one that is marked as the file's last")
        cursor.at += 1
        if cursor.at < end and cursor.peek().startswith(b"\\ "):
            line, ended = line[:-1], ended | sides
            cursor.at += 1
        marks.append(mark)
        lines.append(line)
    return Hunk(bytes(marks), lines, at_end=bool(ended))


def _hunk(cursor: Cursor, title: bytes, name: str, is_git: bool) -> Hunk:
    header, first = _HEADER.match(title), cursor.at
    counts = (int(header[2] or 1), int(header[3] or 1)) if header else None
    counted = _counted_end(cursor, counts, is_git) if counts else None
    end = counted if counted is not None and _is_whole(cursor, counted) else _evident_end(cursor, counts)
    hunk = body(cursor, end)
    if not hunk.lines:
        raise cursor.malformed(f"{name} has no lines. Was it cut off?")
    hunk.anchors = anchors_in(title)
    if stated := re.match(rb"@@ ?-(\d{1,9})", title):
        hunk.start = max(0, int(stated[1]) - bool(hunk.old))
    found = len(hunk.old), len(hunk.new)
    if counts != found:
        stated_counts = f"counted {counts[0]} and {counts[1]}" if counts else "had no counts"
        cursor.repairs.append(
            f"{name} has {found[0]} old and {found[1]} new lines; its '@@' line {stated_counts}"
        )
    if not all(line.startswith((*_MARKS, b"\\ ")) for line in cursor.lines[first:end]):
        cursor.repairs.append(f"{name} had context that lacked its leading space")
    if counts and not cursor.line(cursor.skip_blank(end)):
        due = counts[0] - found[0], counts[1] - found[1]
        if (min(due) >= 0 and any(due)) or (cursor.lacks_newline and not any(due)):
            hunk.shortfall = due
        if hunk.shortfall and any(due) and cursor.lacks_newline and not hunk.trail:
            raise cursor.malformed(f"{name} stops in mid-line, short of its counts. Was it cut off?")
    elif not counts and cursor.lacks_newline and end == len(cursor.lines) and not hunk.trail:
        hunk.shortfall = 1, 1
    return hunk


def _counted_end(cursor: Cursor, counts: tuple[int, int], is_git: bool) -> int | None:
    (old, new), index = counts, cursor.at
    while old > 0 or new > 0:
        line = cursor.line(index)
        if not (line.startswith(_MARKS) or line in _BLANK):
            return None
        # Removing '-- x' and adding '++ y' looks like a file's header. Git's own headers have a title.
        if _starts_file(cursor, index) and (not is_git or line.startswith((b"--- a/", b"--- /dev/null"))):
            return None
        old, new = old - (line[0] != ADDED), new - (line[0] != REMOVED)
        index += 1 + cursor.line(index + 1).startswith(b"\\ ")
    return index if old == new == 0 else None


def _is_whole(cursor: Cursor, end: int) -> bool:
    """Whether what follows can't be more of the hunk. Git would drop such lines without a word."""
    following = cursor.skip_blank(end)
    if _is_boundary(cursor, following):
        return True
    rest = cursor.lines[following : _boundary(cursor, following)]
    if cursor.fence:
        return False
    if following > end and _BULLET.match(rest[0]):
        return not any(line.startswith(b"+") for line in rest)
    return (
        not rest[0].startswith(_MARKS)
        and not any(line.startswith(b"+") for line in rest)
        and not any(
            _is_change(line)
            for line in rest[: next((i for i, line in enumerate(rest) if line in _BLANK), None)]
        )
    )


def _evident_end(cursor: Cursor, counts: tuple[int, int] | None) -> int:
    end = _boundary(cursor, cursor.at)
    if not cursor.fence:
        changes = (index for index in range(cursor.at, end) if _is_change(cursor.lines[index]))
        limit, end = end, max(changes, default=cursor.at)
        # Whatever follows a new file's lines without a gap has lost its '+'.
        starts = (b"",) if counts and not counts[0] and end - cursor.at + 1 < counts[1] else (*_MARKS, b"\\ ")
        while end < limit and (cursor.lines[end].startswith(starts) or cursor.lines[end] in _BLANK):
            end += 1
    while end > cursor.at and cursor.lines[end - 1] in _BLANK:
        end -= 1
    return end


def _is_change(line: bytes) -> bool:
    return line.startswith((b"+", b"-")) and not _BULLET.match(line)


def _starts_file(cursor: Cursor, index: int) -> bool:
    return cursor.has_names(index) and cursor.line(index + 2)[:2] in (b"@@", b"")


def _boundary(cursor: Cursor, index: int) -> int:
    while not _is_boundary(cursor, index):
        index += 1
    return index


def _is_boundary(cursor: Cursor, index: int) -> bool:
    line = cursor.line(index)
    if line.startswith(b"-"):
        is_signature = line.rstrip(b"\r\n") == b"-- " and cursor.line(index + 1)[:1].isalnum()
        return is_signature or _starts_file(cursor, index)
    if line.startswith((b" ", b"+")):
        return False
    is_fence = closes(cursor.fence, line) if cursor.fence else FENCE.match(line)
    is_last = not line or (cursor.terminator and line.rstrip() == cursor.terminator)
    return bool(is_last or is_fence or line.startswith(_OTHER_HEADERS) or cursor.starts_edit(index))
