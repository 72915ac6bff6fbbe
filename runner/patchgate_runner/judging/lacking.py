"""Points out tests that seem to want something that the image lacks. It never bears on the verdict."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from patchgate.results import Outcome, TestResult, Verdict
from patchgate_runner.judging.findings import Finding, finding
from patchgate_runner.runs import RED

_SKIPPED_FOR = re.compile(
    r"(?i)^(?!.*(windows|mac ?os|darwin|pypy|python ?[\d<>]|network|root)).*"
    r"\b(requires?|needs?|not (installed|found|available)|could not import)\b.*"
)
_FAILED_FOR = re.compile(r"(?m)^E +(FileNotFoundError: .{0,60}: '[\w+-]+'|ModuleNotFoundError: .*)$")


def judge_lacking(tests: Iterable[TestResult]) -> Iterator[Finding]:
    said = {}
    for test in tests:
        if test.baseline is test.candidate is Outcome.SKIPPED:
            found = _SKIPPED_FOR.search(test.message)
        else:
            found = (
                _FAILED_FOR.search(test.message) if test.baseline in RED and test.candidate in RED else None
            )
        if found:
            said[test.id] = found[0].removeprefix("E ").strip()[:120]
    if said:
        message = (
            f"some tests seem to want what the image lacks ({next(iter(said.values()))}). Name a program's Debian "
            "package in `apt` under [environment], or a Python package in the repo's test requirements"
        )
        yield finding(Verdict.PASS, "image_lacks", message, said)
