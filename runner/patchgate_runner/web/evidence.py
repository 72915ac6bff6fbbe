"""Picks from a result what its page shows. A page stays small, and links to the whole."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from patchgate.json_form import to_json
from patchgate.results import Outcome, Result, TestResult

_TESTS = 200
_DIFF_LINES = 3000
_RED = (Outcome.FAILED, Outcome.ERROR)
# These have places of their own. Any other field is listed as it is, so a new one needs no work here.
_PLACED = {"id", "label", "verdict", "reasons", "notes", "repairs", "tests", "steps", "phases", "diff"}


def evidence_of(result: Result) -> dict[str, Any]:
    notable = _notable(result)
    lines = result.diff.decode(errors="replace").removesuffix("\n").split("\n") if result.diff else []
    names = (field.name for field in dataclasses.fields(result) if field.name not in _PLACED)
    facts = json.loads(to_json({name: getattr(result, name) for name in names}))
    return {
        "outcomes": Counter(_outcome(result, test) for test in result.tests).most_common(),
        "tests": notable[:_TESTS],
        "more_tests": max(0, len(notable) - _TESTS),
        "diff": list(islice(_kinds(lines), _DIFF_LINES)),
        "more_lines": max(0, len(lines) - _DIFF_LINES),
        "manifest": facts.pop("manifest"),
        "facts": {name: value for name, value in facts.items() if value and not isinstance(value, bool)},
    }


def _outcome(result: Result, test: TestResult) -> Outcome:
    return test.baseline if result.baseline_only and test.candidate is Outcome.MISSING else test.candidate


def _notable(result: Result) -> list[TestResult]:
    blamed = {name for reason in result.reasons for name in reason.tests}
    tests = [
        test
        for test in result.tests
        if test.id in blamed or test.baseline in _RED or test.baseline != _outcome(result, test)
    ]
    return sorted(tests, key=lambda test: (test.id not in blamed, test.candidate not in _RED))


def _kinds(lines: list[str]) -> Iterator[tuple[str, str]]:
    in_hunk = False
    for line in lines:
        if line.startswith("diff --git "):
            in_hunk, kind = False, "file"
        elif line.startswith("@@"):
            in_hunk, kind = True, "hunk"
        else:
            kind = {"+": "added", "-": "removed"}.get(line[:1], "kept") if in_hunk else "header"
        yield kind, line.removesuffix("\r")
