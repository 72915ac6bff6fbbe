"""Parses a SEARCH/REPLACE block. If several lines look like its divider, `dividers` selects one later."""

from __future__ import annotations

import re

from patchgate_runner.patching.cursor import SEARCH, Cursor
from patchgate_runner.patching.dividers import build_hunk, check_replacement
from patchgate_runner.patching.edits import Edit, SearchBlock

_DIVIDER = re.compile(rb"={5,9}\s*$")
REPLACE = re.compile(rb"(?:>{5,9}|\+{7}) ?(?:REPLACE|UPDATED)\s*$")


def read_block(cursor: Cursor, path: str) -> Edit:
    first = end = cursor.at + 1
    while not REPLACE.match(line := cursor.line(end)):
        if not line or SEARCH.match(line):
            raise cursor.malformed("no '>>>>>>> REPLACE' line ends this block. Was it cut off?")
        end += 1
    lines, marker = cursor.lines[first:end], cursor.peek()
    divider_indexes = [index for index, line in enumerate(lines) if _DIVIDER.match(line)]
    if not divider_indexes:
        raise cursor.malformed("this block needs a '=======' line between its SEARCH and REPLACE text")
    cursor.at = end + 1
    block = SearchBlock(lines, divider_indexes, marker_length=len(marker) - len(marker.lstrip(b"<-")))
    old, new = block.split_at(divider_indexes[0])
    if not b"".join(old).strip() and path not in cursor.tree.files:
        check_replacement(block, divider_indexes[0], path)
        return Edit(None, path, hunks=[build_hunk([], new)])
    search_block = block if len(divider_indexes) > 1 else None
    return Edit(path, path, hunks=[build_hunk(old, new)], search_block=search_block)
