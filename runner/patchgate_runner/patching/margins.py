"""Brings a block that stands in a list, in a quotation or after a sentence to the left margin."""

from __future__ import annotations

import re

from patchgate_runner.patching.cursor import Cursor, closes

_OPENING = re.compile(rb"([^`]*+)(`{3,}+)([\w+-]*+\s*)")
_BULLET = re.compile(rb" *(?:[-*]|\d{1,3}[.)]) +")
_MARGIN = re.compile(rb"[ \t>]{1,16}")
_START = re.compile(rb"```[^`]*$|diff --git |--- \S|@@ |<{7} SEARCH|\*\*\* Begin Patch")


def free_fence(cursor: Cursor) -> bytes:
    """Takes the words before an opening fence off its line, and returns them."""
    opening = _OPENING.fullmatch(cursor.peek())
    if not opening or not opening[1].strip(b" \t>") or not opening[3].strip():
        return b""
    indent = len(opening[1]) if _BULLET.fullmatch(opening[1]) else 0
    cursor.lines[cursor.at] = b" " * indent + opening[2] + opening[3]
    return opening[1]


def unindent(cursor: Cursor) -> bool:
    """If an edit or a fence starts here behind a margin, takes that off all the lines that share it."""
    line = cursor.peek()
    if not (found := _MARGIN.match(line)) or not _START.match(line, found.end()):
        return False
    margin, index = found[0], cursor.at
    if line.startswith(b"--- ", found.end()) and not cursor.peek(1).startswith(margin + b"+++ "):
        return False
    while (line := cursor.line(index)).startswith(margin) or (line and line.strip() in (b"", margin.strip())):
        cursor.lines[index] = line.removeprefix(margin) if line.startswith(margin) else b"\n"
        index += 1
    return True


def unindent_block(cursor: Cursor, indent: int, fence: bytes) -> None:
    """A block in a list item is indented as a whole, unless the model indented only its fences."""
    lines, margin, end = cursor.lines, b" " * indent, cursor.at + 1
    while end < len(lines) and not closes(fence, lines[end].removeprefix(margin)):
        end += 1
    inside = [line for line in lines[cursor.at + 1 : end] if line.strip()]
    is_indented = all(line.startswith(margin) for line in inside[:1]) and not any(
        line.startswith((b"+", b"-")) for line in inside
    )
    for index in range(cursor.at + 1 if is_indented else end, min(end + 1, len(lines))):
        lines[index] = lines[index].removeprefix(margin)
