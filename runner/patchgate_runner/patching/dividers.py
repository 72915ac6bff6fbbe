"""Selects the divider of a SEARCH/REPLACE block whose text has '=======' lines too.

Headings are underlined with such lines, and conflict markers include one. The file decides: a line that it has at
that position is text, so the divider is the one that ends the longest SEARCH text that matches.
"""

from __future__ import annotations

import re
from bisect import bisect_left

from patchgate_runner.patching.edits import Hunk, Rejected, SearchBlock, show
from patchgate_runner.patching.locating import File
from patchgate_runner.patching.matching import find_differences
from patchgate_runner.patching.prior_application import is_already_applied
from patchgate_runner.patching.whole_files import PROSE_SUFFIXES

_MAX_APPLIED_CANDIDATES = 8
_UNDERLINE = re.compile(rb"={3,}\s*$")
_TITLE = re.compile(rb"[^\W\d][\w ]*")


def build_hunk(old: list[bytes], new: list[bytes]) -> Hunk:
    """Lines that both sides have become context, so that the file's own bytes stay there."""
    marks, lines, old_index = bytearray(), [], 0
    for removed, added in find_differences(old, new):
        marks += b" " * (removed.start - old_index) + b"-" * len(removed) + b"+" * len(added)
        lines += old[old_index : removed.stop] + new[added.start : added.stop]
        old_index = removed.stop
    return Hunk(bytes(marks) + b" " * (len(old) - old_index), lines + old[old_index:])


def resolve_block(block: SearchBlock, file: File) -> Hunk:
    """Return the hunk that `block` means for `file`. If no SEARCH text matches, placing the hunk explains why."""
    # Only in an empty file can the SEARCH text be empty. Otherwise a first line of '=' overlines a title.
    indexes = [index for index in block.divider_indexes if index or not file.lines]
    # Each SEARCH text is a prefix of the next, so those that match come first.
    match_count = bisect_left(indexes, True, key=lambda i: i > 0 and not file.find(block.lines[:i]))
    unmatched = [index for index in indexes[match_count:] if block.has_marker_length(index)]
    index = indexes[match_count - 1] if match_count else None
    # A line of another length than the markers is text if a line of their length follows.
    if index is not None and unmatched and not block.has_marker_length(index):
        index = None
    if index is not None and not _may_be_text(block, index, file):
        check_replacement(block, index, file.path)
        return build_hunk(*block.split_at(index))
    candidates = [index, *unmatched] if index else unmatched or indexes[match_count:]
    for candidate in candidates[:_MAX_APPLIED_CANDIDATES]:
        hunk = build_hunk(*block.split_at(candidate))
        if is_already_applied(file, hunk, file.find(hunk.old)):
            return hunk
    if index is not None:
        raise _create_ambiguity_error(block, index, file.path)
    return build_hunk(*block.split_at(candidates[len(candidates) // 2]))


def check_replacement(block: SearchBlock, divider_index: int, path: str) -> None:
    """Reject a repeated divider, which would otherwise be written into source code."""
    if path.lower().endswith(PROSE_SUFFIXES) or any(line.startswith(b"<<<<<<<") for line in block.lines):
        return
    if block.divider_indexes[0] < divider_index:
        return  # The file is known to have such lines.
    for index in block.divider_indexes[1:]:
        title = block.lines[index - 1].strip() or b"".join(block.lines[index + 1 : index + 2]).strip()
        is_heading = _TITLE.fullmatch(title) and len(title) <= len(block.lines[index].rstrip())
        is_in_string = sum(line.count(b'"""') for line in block.lines[divider_index:index]) % 2
        if block.has_marker_length(index) and not (is_heading or is_in_string or "." not in path):
            raise _create_ambiguity_error(block, index, path)


def _may_be_text(block: SearchBlock, index: int, file: File) -> bool:
    """Whether `file` continues with a line of '=' after the text above `index`, so that SEARCH may go on."""
    has_rival = any(block.has_marker_length(other) for other in block.divider_indexes if other != index)
    for start in file.find(block.lines[:index]) if index else ():
        next_line = b"".join(file.lines[start + index : start + index + 1])
        if next_line.rstrip() == block.lines[index].rstrip() or (has_rival and _UNDERLINE.match(next_line)):
            return True
    return False


def _create_ambiguity_error(block: SearchBlock, index: int, path: str) -> Rejected:
    return Rejected(
        "ambiguous",
        f"a SEARCH/REPLACE block for {path!r} has {len(block.divider_indexes)} lines of '=', and the one after "
        f"{show(block.lines[index - 1])} could be either the divider or text. Send this change as a unified diff",
    )
