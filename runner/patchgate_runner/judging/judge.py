"""Judges a candidate's steps against the baseline's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from patchgate.results import Verdict
from patchgate_runner.gate import Gate, Step
from patchgate_runner.judging.findings import Finding, Key, finding, is_passing
from patchgate_runner.judging.steps import LIMIT_CODES, judge_ending, judge_limit, went_wrong
from patchgate_runner.judging.tampering import judge_tampering
from patchgate_runner.judging.terms import Terms
from patchgate_runner.judging.tests import ComparedTest, compare_tests, summarize_changes
from patchgate_runner.runs import StepRun

_LEADING_CODES = LIMIT_CODES | {"tampering", "canary_missed", "tests_changed", "behavior_changed"}
"""These explain the tests' outcomes, and are listed before them."""


@dataclass(frozen=True)
class Judgement:
    tests: list[ComparedTest]
    step_findings: list[Finding]
    """The findings that aren't a change in one test's outcome."""
    incomplete_steps: frozenset[str] = frozenset()
    """The steps that the later run didn't reach, or in which it didn't reach every test."""
    threshold_steps: frozenset[str] = frozenset()
    """The steps in which pytest failed although no test did, as it does below a coverage threshold."""
    interrupted_keys: frozenset[Key] = frozenset()
    """The tests that were running when the later run hit a limit."""

    @cached_property
    def findings(self) -> list[Finding]:
        leading = [each for each in self.step_findings if each.reason.code in _LEADING_CODES]
        trailing = [each for each in self.step_findings if each.reason.code not in _LEADING_CODES]
        return [*leading, *summarize_changes(self.tests), *trailing]

    @property
    def is_complete(self) -> bool:
        return not self.incomplete_steps

    @property
    def is_passing(self) -> bool:
        return is_passing(self.findings)


def judge_runs(
    gate: Gate, baseline: dict[str, StepRun], candidate: dict[str, StepRun], terms: Terms
) -> Judgement:
    findings: list[Finding] = []
    tests: list[ComparedTest] = []
    interrupted_keys: set[Key] = set()
    known_failures = frozenset(gate.policy.known_failures)
    has_failing_tests = False
    for step in gate.steps:
        if (after := candidate.get(step.name)) is None:
            continue
        before = baseline.get(step.name)
        step_tests = compare_tests(before, after, known_failures, terms)
        step_findings = [
            *judge_tampering(before, after, terms),
            *_judge_step(gate, step, baseline, after, terms),
        ]
        if any(test.change and test.change.verdict.rank < Verdict.REVIEW.rank for test in step_tests):
            has_failing_tests = True
            # Tests that can't be imported are no sign of an empty suite.
            step_findings = [each for each in step_findings if each.reason.code != "no_tests"]
        findings += (replace(each, keys=((step.name, ""),)) for each in step_findings)
        tests += step_tests
        if after.limit and after.report:
            interrupted_keys.update((step.name, test_id) for test_id in after.report.interrupted)
    incomplete_steps = frozenset(
        step.name
        for step in gate.steps
        if not _is_complete(baseline.get(step.name), candidate.get(step.name))
    )
    threshold_steps = frozenset(
        name
        for name, step in candidate.items()
        if step.report and step.report.unexplained_exit_code == 1 and name not in incomplete_steps
    )
    if incomplete_steps and not has_failing_tests and is_passing(findings):
        findings.append(finding(Verdict.INCONCLUSIVE, "incomplete", "the gate didn't run to its end"))
    if not any(step.report for step in candidate.values()):
        message = "only exit statuses were checked: no step reports tests"
        findings.append(finding(Verdict.PASS, "exit_status_only", message))
    return Judgement(tests, findings, incomplete_steps, threshold_steps, frozenset(interrupted_keys))


def _judge_step(
    gate: Gate, step: Step, baseline: dict[str, StepRun], after: StepRun, terms: Terms
) -> Iterator[Finding]:
    before, key = baseline.get(step.name), (step.name, "")
    if key in terms.flaky_after or (key in terms.flaky_before and went_wrong(after)):
        message = f"step {step.name!r} fails or hangs in some runs of the same tree and not in others"
        yield finding(Verdict.INCONCLUSIVE, "flaky", message)
    elif after.limit:
        yield from judge_limit(after, gate.limits, any(each.limit for each in baseline.values()))
    else:
        yield from judge_ending(step, before, after, lenient=terms.lenient)
        if key in terms.flaky_before:
            yield finding(
                Verdict.PASS, "flaky", f"step {step.name!r} fails or hangs at random without the patch"
            )
        elif before and went_wrong(before) and not went_wrong(after) and not _has_tests(before):
            message = f"step {step.name!r} failed before the patch and passes with it"
            yield finding(Verdict.PASS, "step_fixed", message)


def _has_tests(step: StepRun) -> bool:
    return bool(step.report and step.report.tests)


def _is_complete(before: StepRun | None, after: StepRun | None) -> bool:
    if after is None or after.limit:
        return False
    report, old_report = after.report, before.report if before else None
    if report is None:
        return True
    has_lost_sessions = (
        report.exit_code in (1, 2) and old_report and report.session_count < old_report.session_count
    )
    return not (report.unreached or report.broken or has_lost_sessions)
