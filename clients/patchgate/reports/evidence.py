"""Picks the parts of a result that explain its verdict, for every kind of report."""

from __future__ import annotations

from collections import Counter

from patchgate.printable import printable
from patchgate.results import Outcome, Result, StepResult, TestResult, Verdict

RED = (Outcome.FAILED, Outcome.ERROR)
_LONGEST_LINE = 400
_PASSED_TWICE = (Outcome.PASSED, Outcome.PASSED)


def outcome_of(result: Result, test: TestResult) -> Outcome:
    return test.baseline if result.baseline_only and test.candidate is Outcome.MISSING else test.candidate


def change_of(result: Result, test: TestResult) -> str:
    outcome = outcome_of(result, test)
    return str(outcome) if result.baseline_only else f"{test.baseline} -> {outcome}"


def counts_of(result: Result) -> list[str]:
    counts = Counter(outcome_of(result, test) for test in result.tests)
    return [f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome]]


def blamed_ids(result: Result) -> set[str]:
    return {name for reason in result.reasons for name in reason.tests}


def notable_tests(result: Result) -> list[TestResult]:
    """Those that a reason names or that the patch changed, the most telling first."""
    blamed = blamed_ids(result)
    notable = [
        test
        for test in result.tests
        if _flipped(result, test) or (test.id in blamed and (test.baseline, test.candidate) != _PASSED_TWICE)
    ]
    return sorted(notable, key=lambda t: (t.id not in blamed, t.baseline in RED, t.candidate not in RED))


def _flipped(result: Result, test: TestResult) -> bool:
    is_new_and_fine = test.baseline is Outcome.MISSING and test.candidate not in RED
    return not result.baseline_only and test.baseline != test.candidate and not is_new_and_fine


def red_steps(result: Result) -> list[StepResult]:
    """Steps whose failure no test explains. Where both sides are red, the patched one stands for both."""
    if result.verdict in (Verdict.PASS, Verdict.REVIEW):
        return []
    explained = {test.step for test in result.tests if test.message and outcome_of(result, test) in RED}
    latest = {step.name: step for step in sorted(result.steps, key=lambda step: step.side == "candidate")}
    return [step for step in latest.values() if step.limit or (step.exit_code and step.name not in explained)]


def ending_of(step: StepResult) -> str:
    if step.limit:
        ending = f"hit the {step.limit} limit"
    elif step.exit_code < 0:
        ending = f"was ended by signal {-step.exit_code}"
    else:
        ending = f"exited with status {step.exit_code}"
    return f"Step {step.name} ({step.side}) {ending}"


def excerpt(text: str, *, head: int, tail: int, width: int = _LONGEST_LINE) -> list[str]:
    """The first and last lines, with no control characters."""
    lines = text.replace("\r\n", "\n").rstrip("\n").split("\n") if text else []
    if (cut := len(lines) - head - tail) > 1:
        lines[head : head + cut] = [f"... {cut} lines left out"]
    return [short(line, width) for line in lines]


def short(text: str, width: int = _LONGEST_LINE) -> str:
    line = printable(text[: width + 1], one_line=True)
    return line if len(line) <= width else line[:width] + "..."


def risk_of(result: Result) -> str:
    return f"{result.risk.level} ({result.risk.reason})" if result.risk else ""
