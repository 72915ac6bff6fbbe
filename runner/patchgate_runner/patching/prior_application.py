"""Decides whether a file already has a hunk's change, as opposed to the same lines for another reason."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches

from patchgate_runner.patching.edits import CONTEXT, REMOVED, Hunk
from patchgate_runner.patching.locating import File

_MIN_SIMILARITY = 0.7
_TYPO_SIMILARITY = 0.85
_MIN_DISTINCTIVE_LINES = 3
_MAX_COMPARED_LINES = 40
_MAX_COMPARED_BYTES = 600
_MAX_RIVAL_LINES = 5
_MAX_RIVALS_PER_LINE = 3
_WORD = re.compile(rb"\w")


def is_already_applied(file: File, hunk: Hunk, starts: list[int]) -> bool:
    """`starts` has the indexes at which `file` has the hunk's old lines."""
    if not hunk.new or hunk.old == hunk.new:
        return False
    if not hunk.old:
        if len(starts) != 1:
            return len(file.lines) == len(hunk.new) and file.holds(hunk.new, 0)
        return file.holds(hunk.new, starts[0] - len(hunk.new) * hunk.at_end)
    has_evidence = (hunk.lead and hunk.trail) or set(hunk.new) - set(hunk.old)
    if not starts:
        return bool(has_evidence) and _is_result_at_target(file, hunk)
    start, growth = starts[0], len(hunk.new) - len(hunk.old)
    # The old lines may have a twin, which is all that is left of them once the change is made.
    if has_evidence and not file.is_at_stated_line(hunk):
        if hunk.start is not None and file.holds(hunk.new, hunk.start):
            return True
        if not any(file.is_under_anchors(hunk, start) for start in starts):
            return any(file.is_under_anchors(hunk, start) for start in file.find(hunk.new))
    # Lines added beside their only context: that still fits once they are there.
    return growth > 0 and (
        (not hunk.trail and file.holds(hunk.new, start))
        or (not hunk.lead and file.holds(hunk.new, start - growth))
    )


def _is_result_at_target(file: File, hunk: Hunk) -> bool:
    """Whether the new lines occur where the hunk is aimed, given that its old lines occur nowhere."""
    starts = file.find(hunk.new)
    if has_anchor := bool(hunk.anchors and file.anchored(hunk.anchors[-1])):
        starts = [start for start in starts if file.is_under_anchors(hunk, start)]
    if not starts:
        return False
    marked_lines = zip(hunk.marks, hunk.lines, strict=True)
    context = [line for mark, line in marked_lines if mark == CONTEXT and _WORD.search(line)]
    if has_anchor or hunk.start in starts or any(len(file.find_line(line)) == 1 for line in context):
        return True
    if len(starts) > 1 or (not context and hunk.start is not None):
        return False
    # With nothing to identify the target, the new lines must be the best match for the old ones.
    similarity = _compute_similarity(hunk.old, hunk.new)
    is_long = sum(bool(_WORD.search(line)) for line in hunk.new) >= _MIN_DISTINCTIVE_LINES
    if similarity < _MIN_SIMILARITY and REMOVED in hunk.marks and not is_long:
        return False
    threshold = max(similarity, _TYPO_SIMILARITY if is_long else _MIN_SIMILARITY)
    return not any(
        _compute_similarity(hunk.old, file.lines[start : start + len(hunk.old)]) >= threshold
        for start in _find_near_matches(file, hunk.old)
        if not starts[0] - len(hunk.old) < start < starts[0] + len(hunk.new)
    )


def _find_near_matches(file: File, lines: list[bytes]) -> set[int]:
    """Return the indexes at which `lines` may have been meant to match, despite a typo or wrong indentation."""
    offset, longest = max(enumerate(map(bytes.strip, lines)), key=lambda item: len(item[1]))
    starts = {file.nearest(lines, 0)}
    if len(longest) <= _MAX_COMPARED_BYTES:
        for line in get_close_matches(longest, file.get_lexical_neighbors(longest), _MAX_RIVAL_LINES):
            starts.update(max(0, index - offset) for index in file.find_line(line)[:_MAX_RIVALS_PER_LINE])
    return starts


def _compute_similarity(first: Sequence[bytes], second: Sequence[bytes]) -> float:
    """Return a ratio from 0 to 1 that ignores indentation."""
    first_text, second_text = (
        b"\n".join(map(bytes.strip, lines[:_MAX_COMPARED_LINES]))[:_MAX_COMPARED_BYTES]
        for lines in (first, second)
    )
    return SequenceMatcher(None, first_text, second_text, autojunk=False).ratio()
