"""Compares two sides, and repeats their runs before a verdict rests on a difference between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import IntEnum

from patchgate.results import Verdict
from patchgate_images.guest import ids
from patchgate_runner.judging.findings import Finding, Key, finding
from patchgate_runner.judging.flakiness import find_flaky_keys
from patchgate_runner.judging.judge import Judgement, judge_runs
from patchgate_runner.judging.terms import Terms
from patchgate_runner.judging.tests import Change, ComparedTest
from patchgate_runner.planning import Side, Steps
from patchgate_runner.running import Attempt, Running
from patchgate_runner.runs import PASSING, Run

_DECISIVE_RUN_COUNTS = (6, 5)
"""The runs before and after the patch that must agree. A test that fails at random does so in under 1 of 1,000
checks, whatever its failure rate."""
_MIN_PARTIAL_RERUN_SECONDS = 1.5
"""A gate that takes less is repeated whole, because the baseline's whole runs also serve later checks."""
_MAX_RERUN_TESTS = 20
_RECHECKED_CODES = frozenset(("fixed", "step_fixed", "baseline_failed", "behavior_changed"))


class _Level(IntEnum):
    NONE = 0
    RECHECK = 1
    """The earlier side runs twice, and each side at least once for this check."""
    DECISIVE = 2


class Comparison:
    def __init__(self, before: Side, after: Side, running: Running, terms: Terms) -> None:
        self._before, self._after, self._running, self._terms = before, after, running, terms
        self._whole_level = self._partial_level = _Level.NONE
        self._replicated_keys: dict[_Level, set[Key]] = {level: set() for level in _Level}
        self._partial_run_counts = (0, 0)
        self._has_promoted_run = False
        self._judged: tuple[list[Run], Judgement] | None = None
        running.get((before, 0), (after, 0))

    @property
    def judgement(self) -> Judgement:
        """Takes in all runs of both sides so far, also those that another comparison asked for."""
        attempts = [self._running.list_attempts(side) for side in (self._before, self._after)]
        runs = [run for side_attempts in attempts for attempt in side_attempts for run in attempt.runs]
        if self._judged is None or list(map(id, runs)) != list(map(id, self._judged[0])):
            self._judged = runs, self._judge_attempts(*attempts)
        return self._judged[1]

    def confirm_findings(self, get_findings: Callable[[Judgement], Iterable[Finding]]) -> list[Finding]:
        """Repeats runs until the findings that `get_findings` derives have enough support, and returns them.

        One confirmed result is enough for a `fail`, or for another decisive finding.
        """
        while True:
            findings = list(get_findings(self.judgement))
            decisive = [each for each in findings if each.verdict is Verdict.FAIL]
            decisive = decisive or [each for each in findings if each.is_decisive]
            if decisive:
                level, keys = _Level.DECISIVE, [key for each in decisive for key in each.keys]
                if not keys and self._running.discard_cached(self._before, self._after):
                    self._running.get((self._before, 0), (self._after, 0))
                    continue
            else:
                level = _Level.RECHECK
                keys = [key for each in findings if each.reason.code in _RECHECKED_CODES for key in each.keys]
                keys = [] if self._has_limit_on_both_sides() else keys
            if not keys or self._whole_level >= level or not self._replicated_keys[level].isdisjoint(keys):
                has_flaky_tests = any(
                    each.reason.code == "flaky" and each.verdict is Verdict.INCONCLUSIVE for each in findings
                )
                if has_flaky_tests and not decisive and self._seek_passing_run():
                    continue
                return findings
            if self._partial_level < level and (tests := self._select_rerun_tests(keys)):
                self._rerun_tests(tests, level)
            else:
                self._rerun_gate(level)

    def _judge_attempts(self, before_attempts: list[Attempt], after_attempts: list[Attempt]) -> Judgement:
        old = [self._build_steps(self._before, attempt.runs) for attempt in before_attempts]
        new = [self._build_steps(self._after, attempt.runs) for attempt in after_attempts]
        terms = replace(
            self._terms,
            flaky_before=self._terms.flaky_before | find_flaky_keys(old),
            flaky_after=self._terms.flaky_after | find_flaky_keys(new),
        )
        if terms.flaky_before or terms.flaky_after:
            self._running.uncache()
        judgement = judge_runs(self._after.gate, old[0], new[0], terms)
        findings = list(judgement.step_findings)
        for name, golden in self._after.golden.items():
            if name in new[0] and (report := new[0][name].report):
                findings += golden.findings(report)
        if len(old) + len(new) + sum(self._partial_run_counts) > 2:
            findings.append(self._describe_retries(before_attempts, after_attempts))
        return replace(judgement, step_findings=findings)

    def _describe_retries(self, before_attempts: list[Attempt], after_attempts: list[Attempt]) -> Finding:
        before_count = len(before_attempts) + self._partial_run_counts[0]
        message = f"the result rests on {before_count} run{'s' * (before_count > 1)} without the patch"
        attempts = before_attempts
        if self._after is not self._before:
            message += f" and {len(after_attempts) + self._partial_run_counts[1]} with it"
            attempts = before_attempts + after_attempts
        if partial_count := sum(self._partial_run_counts):
            message += f"; {partial_count} ran only the tests in question"
        if cached_count := sum(attempt.is_cached for attempt in attempts):
            message += f"; {cached_count} came from the cache"
        return finding(Verdict.PASS, "retries", message)

    def _build_steps(self, side: Side, runs: list[Run]) -> Steps:
        return side.steps(runs, self._before.outputs(self._running.get((self._before, 0))[0]))

    def _get_first_steps(self, side: Side) -> Steps:
        return self._build_steps(side, self._running.get((side, 0))[0])

    def _has_limit_on_both_sides(self) -> bool:
        sides = (self._before, self._after)
        return all(any(step.limit for step in self._get_first_steps(side).values()) for side in sides)

    def _get_run_counts(self, level: _Level) -> tuple[int, int]:
        if level is _Level.DECISIVE:
            return _DECISIVE_RUN_COUNTS
        return 2, 2 if self._running.list_attempts(self._after)[0].is_cached else 1

    def _rerun_gate(self, level: _Level) -> None:
        """Raises the level by one step at a time, since the second runs often settle the matter."""
        before_count, after_count = self._get_run_counts(level)
        has_second_runs = all(
            len(self._running.list_attempts(each)) > 1 for each in (self._before, self._after)
        )
        if level is _Level.DECISIVE and not has_second_runs:
            level, before_count, after_count = _Level.RECHECK, 2, 2
        requests = [(self._after, index) for index in range(after_count)]
        requests += [(self._before, index) for index in range(before_count)]
        self._running.get(*requests)
        for side in (self._before, self._after):
            # What differs between a cached run and a new one has changed with time, and isn't flaky.
            attempts = self._running.list_attempts(side)
            ordered = [each for each in attempts if not each.is_cached][:1]
            ordered += [each for each in attempts if each.is_cached]
            if find_flaky_keys([self._build_steps(side, attempt.runs) for attempt in ordered]):
                self._running.discard_cached(side)
                self._running.get(*requests)
        self._whole_level = level

    def _seek_passing_run(self) -> bool:
        """Tries to clear the patch of flaky failures. Returns whether it made or chose another run.

        That takes a whole run with the patch in which the flaky tests pass, since a failure can hide what follows
        it in the step, and a failure of each of those tests without the patch.
        """
        tests = [test for test in self.judgement.tests if test.change is Change.FLAKY]
        old_attempts, new_attempts = (
            self._running.list_attempts(side) for side in (self._before, self._after)
        )
        old = [self._build_steps(self._before, attempt.runs) for attempt in old_attempts]
        flaky_before = self._terms.flaky_before | find_flaky_keys(old)
        if not tests:
            return False
        if any((test.step, test.before_id) not in flaky_before for test in tests):
            # Partial runs that show flakiness with the patch have also given the baseline its chance.
            is_exhausted = len(old) >= _DECISIVE_RUN_COUNTS[0] or self._terms.flaky_after
            return not is_exhausted and bool(self._running.get((self._before, len(old))))
        for index, attempt in enumerate(new_attempts):
            steps = self._build_steps(self._after, attempt.runs)
            if all(_has_passed(steps, test) for test in tests):
                if index == 0 or self._has_promoted_run:
                    return False
                self._running.promote_attempt(self._after, index)
                self._has_promoted_run = True
                return True
        run_count = len(new_attempts)
        return run_count < _DECISIVE_RUN_COUNTS[1] and bool(self._running.get((self._after, run_count)))

    def _select_rerun_tests(self, keys: list[Key]) -> list[ComparedTest]:
        """Returns the quickest of the tests with these keys that pytest can run alone, if that saves time."""
        sides = [self._get_first_steps(side) for side in (self._before, self._after)]
        steps = [step for side in sides for step in side.values()]
        total_seconds = max(sum(step.wall_seconds for step in side.values()) for side in sides)
        if (
            total_seconds < _MIN_PARTIAL_RERUN_SECONDS
            or self._after.pytest.only
            or any(s.limit for s in steps)
        ):
            return []

        def get_seconds(test: ComparedTest) -> float:
            return max(step.test_seconds.get(ids.get_node_id(test.id), 0) for step in steps)

        requested_keys = set(keys)
        tests = [test for test in self.judgement.tests if test.key in requested_keys and test.path]
        return sorted(tests, key=get_seconds)[:_MAX_RERUN_TESTS]

    def _rerun_tests(self, tests: list[ComparedTest], level: _Level) -> None:
        """Runs only `tests`, on both sides. One that comes out otherwise in all these runs needs the whole gate."""
        before, after = (_restrict_side(side, tests) for side in (self._before, self._after))
        before_count, after_count = (count - 1 for count in self._get_run_counts(level))
        requests = [(after, index + 1) for index in range(after_count)]
        requests += [(before, index + 1) for index in range(before_count)]
        samples = [before.steps(runs, {}) for runs in self._running.get(*requests)]
        self._running.forget(before, after)
        self._partial_level = level
        self._partial_run_counts = (
            self._partial_run_counts[0] + before_count,
            self._partial_run_counts[1] + after_count,
        )
        self._judged = None
        if any(step.limit for steps in samples for step in steps.values()):
            return
        before_differences = self._count_differences(self._before, samples[after_count:], tests)
        after_differences = self._count_differences(self._after, samples[:after_count], tests)
        flaky_before, flaky_after = set(self._terms.flaky_before), set(self._terms.flaky_after)
        for test in tests:
            before_key = (test.step, test.before_id)
            if 0 < before_differences[before_key] < before_count:
                flaky_before.add(before_key)
            if 0 < after_differences[test.key] < after_count:
                flaky_after.add(test.key)
            if not before_differences[before_key] and not after_differences[test.key]:
                self._replicated_keys[level].add(test.key)
                self._replicated_keys[_Level.RECHECK].add(test.key)
        self._terms = replace(
            self._terms, flaky_before=frozenset(flaky_before), flaky_after=frozenset(flaky_after)
        )

    def _count_differences(self, side: Side, samples: list[Steps], tests: list[ComparedTest]) -> Counter[Key]:
        """Counts, for each result, the `samples` in which it differs from the side's first run."""
        first = self._get_first_steps(side)
        differences: Counter[Key] = Counter()
        for steps in samples:
            unreached_tests = [test for test in tests if test.step in first and test.step not in steps]
            unreached_keys = {
                (test.step, each) for test in unreached_tests for each in (test.id, test.before_id)
            }
            differences.update(find_flaky_keys([first, steps]) | unreached_keys)
        return differences


def _has_passed(steps: Steps, test: ComparedTest) -> bool:
    report = steps[test.step].report if test.step in steps else None
    return report is not None and test.id in report.tests and report.tests[test.id].outcome in PASSING


def _restrict_side(side: Side, tests: list[ComparedTest]) -> Side:
    """Returns the side with only `tests` selected. Where an id differs between the sides, its function is."""
    selected_ids: set[str] = set()
    for test in tests:
        has_stable_id = test.before and test.after and test.id == test.before_id
        selected_ids.update(
            map(ids.get_node_id if has_stable_id else ids.get_function_id, (test.id, test.before_id))
        )
    paths = {result.path for test in tests for result in (test.before, test.after) if result}
    steps = [step for step in side.gate.steps if not step.cases]
    step_names = {test.step for test in tests}
    while len(steps) > 1 and steps[-1].name not in step_names:
        steps.pop()
    options = replace(
        side.pytest,
        whole=True,
        fail_fast=False,
        selected_ids=tuple(sorted(selected_ids)),
        selected_paths=tuple(sorted(paths)),
    )
    return replace(side, gate=replace(side.gate, steps=tuple(steps)), golden={}, pytest=options)
