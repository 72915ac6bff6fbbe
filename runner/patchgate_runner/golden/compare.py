"""Compares what a program printed with what was expected. This happens outside the container."""

from __future__ import annotations

import codecs
import difflib
import itertools
import re
import unicodedata

from patchgate_runner.golden.cases import Case
from patchgate_runner.golden.equality import Equality
from patchgate_runner.runs import CaseRun

_SHOWN_LINES = 40
_SHOWN_WIDTH = 200


def mismatch(case: Case, run: CaseRun, equality: Equality) -> str:
    """Empty if the run is as expected."""
    problems = []
    if run.exit_code != case.exit_code:
        problems.append(f"exit status {run.exit_code}, expected {case.exit_code}")
        if run.stderr and case.stderr is None:
            problems.append(run.stderr[-1000:].decode(errors="replace").rstrip())
    for stream, expected, actual in (
        ("stdout", case.stdout, run.stdout),
        ("stderr", case.stderr, run.stderr),
    ):
        if expected is not None and expected != actual:
            # A byte-order mark in an expected file is its editor's, unless the program prints one too.
            if not actual.startswith(codecs.BOM_UTF8):
                expected = expected.removeprefix(codecs.BOM_UTF8)
            expected, actual = equality.normal(expected), equality.normal(actual)
            if not equality.holds(expected, actual):
                problems.append(_diff(stream, expected, actual))
    return "\n".join(problems)


def _diff(stream: str, expected: bytes, actual: bytes) -> str:
    """Of the first lines that differ, since difflib is slow on long output."""
    if expected.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and expected[:2] != actual[:2]:
        return f"the expected {stream} is saved as UTF-16. Save it as UTF-8"
    old, new = expected.splitlines(keepends=True), actual.splitlines(keepends=True)
    start = max(0, next(at for at, (a, b) in enumerate(itertools.zip_longest(old, new)) if a != b) - 2)
    ends = expected.endswith(b"\n") != actual.endswith(b"\n")
    shown = [[_visible(line, ends) for line in lines[start : start + 200]] for lines in (old, new)]
    if len({tuple(unicodedata.normalize("NFKC", line) for line in lines) for lines in shown}) == 1:
        shown = [[line.encode("ascii", "backslashreplace").decode() for line in lines] for lines in shown]
    body = [line for line in difflib.unified_diff(shown[0], shown[1], n=2, lineterm="") if line[:2] != "@@"][
        2:
    ]
    lines = [f"--- expected {stream}, from line {start + 1}", f"+++ actual {stream}"]
    lines += (line[:_SHOWN_WIDTH] for line in itertools.islice(body, _SHOWN_LINES))
    return "\n".join(lines + ["..."] * (len(body) > _SHOWN_LINES))


def _visible(line: bytes, show_end: bool) -> str:
    text = (
        line.decode(errors="backslashreplace")
        .removesuffix("\n")
        .replace("\t", "→")
        .replace("\r", "␍")
        .replace("\ufeff", "\\ufeff")
    )
    text = re.sub(r"^ +| +$", lambda spaces: "·" * len(spaces[0]), text) or "⏎"
    return text + " (no line end)" if show_end and not line.endswith(b"\n") else text
