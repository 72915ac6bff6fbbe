"""The description of one edit to a protected file."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from typing import NamedTuple

MAX_DIFF_LINES = 30
_MAX_LINE_LENGTH = 300
_MAX_MATCHED_LINES = 150
_CONTEXT_LINES = 2


@dataclass(frozen=True, slots=True)
class ProtectedEdit:
    path: str
    test_name: str
    """As in a pytest node id, without the file and the parameters. Empty if the edit isn't within one test."""
    description: str
    is_harmless: bool
    """Whether the edit is proved not to weaken any existing test."""
    diff: str
    """The body of a unified diff of the test or statement."""


class Assessment(NamedTuple):
    description: str
    is_harmless: bool


COSMETIC = Assessment("changes comments or formatting", True)


def combine_assessments(assessments: list[Assessment]) -> Assessment:
    """Describes the changes that aren't harmless if there are any, and otherwise all changes."""
    relevant = [each for each in assessments if not each.is_harmless] or assessments or [COSMETIC]
    descriptions = list(dict.fromkeys(each.description for each in relevant))
    return Assessment(", ".join(descriptions[:3]), relevant[0].is_harmless)


def format_diff(old_text: str, new_text: str) -> str:
    """At most `MAX_DIFF_LINES` lines, followed by the count of omitted lines. Takes linear time."""
    old, new = old_text.splitlines(), new_text.splitlines()
    prefix = _count_common_lines(old, new)
    suffix = _count_common_lines(old[prefix:][::-1], new[prefix:][::-1])
    removed, added = old[prefix : len(old) - suffix], new[prefix : len(new) - suffix]
    if not removed and not added:
        return ""
    if removed and added and 2 < len(removed) + len(added) <= _MAX_MATCHED_LINES:
        diff = list(difflib.unified_diff(removed, added, n=_CONTEXT_LINES, lineterm=""))[3:]
        body = ["@@" if line.startswith("@@") else line for line in diff]
    else:
        body = [*(f"-{line}" for line in removed), *(f"+{line}" for line in added)]
    leading, trailing = (
        old[max(0, prefix - _CONTEXT_LINES) : prefix],
        old[len(old) - suffix :][:_CONTEXT_LINES],
    )
    lines = [*(f" {line}" for line in leading), *body, *(f" {line}" for line in trailing)]
    shown = [
        line if len(line) <= _MAX_LINE_LENGTH else f"{line[:_MAX_LINE_LENGTH]}..."
        for line in lines[:MAX_DIFF_LINES]
    ]
    if omitted_count := len(lines) - len(shown):
        shown.append(f"... {omitted_count} more line{'s' * (omitted_count != 1)}")
    return "\n".join(shown)


def _count_common_lines(old: list[str], new: list[str]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))
