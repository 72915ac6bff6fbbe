"""Reads the form that runs from '*** Begin Patch' to '*** End Patch'."""

from __future__ import annotations

import re

from patchgate_runner.patching import names
from patchgate_runner.patching.cursor import Cursor
from patchgate_runner.patching.edits import Edit, Hunk
from patchgate_runner.patching.hunks import anchors_in, body

_ACTION = re.compile(rb"\*\*\* (Add|Delete|Update) File:(.+)")


def read_envelope(cursor: Cursor) -> list[Edit]:
    edits: list[Edit] = []
    cursor.at += 1
    while True:
        cursor.at = cursor.skip_blank(cursor.at)
        if cursor.peek().startswith(b"*** End Patch"):
            cursor.at += 1
            return edits
        if not cursor.peek():
            raise cursor.malformed("no '*** End Patch' line ends the patch. Was it cut off?")
        action = _ACTION.match(cursor.peek())
        if not action or not (path := names.decoded(action[2].strip())):
            raise cursor.malformed("'*** Add File:', '*** Update File:' or '*** Delete File:' must come here")
        cursor.at += 1
        if action[1] == b"Delete":
            edits.append(Edit(path, None, is_blind=True))
        else:
            edits.append(_added(cursor, path) if action[1] == b"Add" else _updated(cursor, path))


def _added(cursor: Cursor, path: str) -> Edit:
    lines, end = [], _end(cursor)
    while cursor.at < end:
        if not (cursor.peek().startswith(b"+") or cursor.peek().isspace()):
            raise cursor.malformed("each line of a new file must start with '+'")
        lines.append(cursor.take().removeprefix(b"+"))
    cursor.at += cursor.peek().startswith(b"*** End of File")
    return Edit(None, path, hunks=[Hunk(b"+" * len(lines), lines)])


def _updated(cursor: Cursor, path: str) -> Edit:
    edit = Edit(path, path)
    if cursor.peek().startswith(b"*** Move to:"):
        edit.target = names.decoded(cursor.take().partition(b":")[2].strip())
    if cursor.has_names(cursor.at) and cursor.peek(2).startswith(b"@@") and path.encode() in cursor.peek():
        cursor.at += 2
    while cursor.peek() and not cursor.peek().startswith(b"*** "):
        anchors: list[bytes] = []
        while cursor.peek().startswith(b"@@"):
            anchors += anchors_in(cursor.take())
        hunk = body(cursor, _end(cursor))
        hunk.anchors = tuple(anchors)
        while cursor.peek() in (b"\n", b"\r\n"):
            cursor.at += 1
        if cursor.peek().startswith(b"*** End of File"):
            hunk.at_end = True
            cursor.at += 1
        edit.hunks += [hunk] * bool(hunk.lines)
    if not edit.hunks and edit.target == path:
        raise cursor.malformed(f"the change to {path!r} is missing. Was it cut off?")
    return edit


def _end(cursor: Cursor) -> int:
    end = cursor.at
    while cursor.line(end) and not cursor.line(end).startswith((b"*** ", b"@@")):
        end += 1
    while end > cursor.at and cursor.line(end - 1) in (b"\n", b"\r\n"):
        end -= 1
    return end
