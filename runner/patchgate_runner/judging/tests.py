"""Classifies each test of a step by its result before and after the patch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from patchgate.results import Outcome, Verdict
from patchgate_images.guest import ids
from patchgate_runner.judging.findings import Finding, Key, finding
from patchgate_runner.judging.pairing import Pair, pair_tests
from patchgate_runner.judging.terms import Terms
from patchgate_runner.runs import PASSING, RED, Report, StepRun, TestRun


class Change(Enum):
    """The verdict, the code, and the message for one test and for several."""

    REGRESSION = (
        Verdict.FAIL,
        "regression",
        "passed before the patch and fails with it",
        "passed before the patch and fail with it",
    )
    NOW_FAILS = (
        Verdict.FAIL,
        "regression",
        "was skipped or expected to fail before the patch, and fails with it",
        "were skipped or expected to fail before the patch, and fail with it",
    )
    NOW_ERRORS = (
        Verdict.FAIL,
        "regression",
        "is a known failure, but its import, set-up or tear-down fails only with the patch",
        "are known failures, but their import, set-up or tear-down fails only with the patch",
    )
    MISMATCH = (
        Verdict.FAIL,
        "golden_mismatch",
        "gives other output than expected",
        "give other output than expected",
    )
    NEW_FAILS = (Verdict.FAIL, "new_test_failed", "is new and fails", "are new and fail")
    LOST = (
        Verdict.FAIL,
        "tests_missing",
        "passed before the patch and is skipped or missing with it",
        "passed before the patch and are skipped or missing with it",
    )
    FAILURE_HIDDEN = (
        Verdict.FAIL,
        "tests_missing",
        "failed before the patch and is now skipped or missing, which is no fix",
        "failed before the patch and are now skipped or missing, which is no fix",
    )
    STILL_FAILS = (
        Verdict.INCONCLUSIVE,
        "baseline_failed",
        "fails without the patch too. Fix it, or list it under [policy] known_failures",
        "fail without the patch too. Fix them, or list them under [policy] known_failures",
    )
    UNKNOWN = (
        Verdict.INCONCLUSIVE,
        "baseline_failed",
        "doesn't pass, and the baseline stopped before it ran this test",
        "don't pass, and the baseline stopped before it ran these tests",
    )
    FIXED = (
        Verdict.PASS,
        "fixed",
        "failed before the patch and passes with it",
        "failed before the patch and pass with it",
    )
    KNOWN = (Verdict.PASS, "known_failures", "fails, as the gate expects", "fail, as the gate expects")
    FLAKY = (
        Verdict.INCONCLUSIVE,
        "flaky",
        "has different outcomes in runs of the same tree, so it can't show whether the patch is at fault",
        "have different outcomes in runs of the same tree, so they can't show whether the patch is at fault",
    )
    FLAKY_BEFORE = (
        Verdict.PASS,
        "flaky",
        "fails at random without the patch",
        "fail at random without the patch",
    )
    RETIRED = (
        Verdict.PASS,
        "tests_retired",
        "is removed or skipped by the patch",
        "are removed or skipped by the patch",
    )
    REPLACED = (
        Verdict.REVIEW,
        "case_replaced",
        "is a new case that replaces a failing one, which may or may not be a fix",
        "are new cases that replace failing ones, which may or may not be a fix",
    )
    SHIFTED = (
        Verdict.REVIEW,
        "case_replaced",
        "is skipped under an id that passed before, which an inserted case may have taken over",
        "are skipped under ids that passed before, which inserted cases may have taken over",
    )
    SKIP_UNVERIFIED = (
        Verdict.REVIEW,
        "skip_unverified",
        "uses code that the patch changes and is skipped, and the baseline stopped before it ran this test",
        "use code that the patch changes and are skipped, and the baseline stopped before it ran these tests",
    )
    XFAIL_REGRESSED = (
        Verdict.PASS,
        "xfail_regressed",
        "is marked xfail, passed before the patch and fails with it",
        "are marked xfail, passed before the patch and fail with it",
    )
    RETRIED = (
        Verdict.PASS,
        "passed_on_retry",
        "failed, and passed only when the test runner retried it",
        "failed, and passed only when the test runner retried them",
    )

    @property
    def verdict(self) -> Verdict:
        return self.value[0]


@dataclass(frozen=True, slots=True)
class ComparedTest:
    step: str
    id: str
    before_id: str
    before: TestRun | None
    after: TestRun | None
    change: Change | None
    was_reachable: bool
    """The earlier run would have run the test, had it existed."""
    is_golden: bool

    @property
    def key(self) -> Key:
        return self.step, self.id

    @property
    def before_outcome(self) -> Outcome:
        return self.before.outcome if self.before else Outcome.MISSING

    @property
    def after_outcome(self) -> Outcome:
        return self.after.outcome if self.after else Outcome.MISSING

    @property
    def path(self) -> str:
        """The test's file before the patch, or after it for a new test."""
        result = self.before or self.after
        return result.path if result else ""


_GOLDEN_CHANGES = dict.fromkeys((Change.REGRESSION, Change.NEW_FAILS, Change.NOW_FAILS), Change.MISMATCH)


def summarize_changes(tests: Iterable[ComparedTest]) -> list[Finding]:
    """Returns one finding for each kind of change."""
    groups: dict[tuple[Change, bool], list[ComparedTest]] = defaultdict(list)
    for test in tests:
        if test.change:
            groups[test.change, test.is_golden].append(test)
        if test.after and test.after.was_retried:
            groups[Change.RETRIED, False].append(test)
    findings = []
    for change in Change:
        verdict, code, singular, plural = change.value
        for is_golden, noun in ((False, "test"), (True, "golden case")):
            if group := groups.get((change, is_golden)):
                count = len({ids.get_node_id(test.id) for test in group})
                message = f"1 {noun} {singular}" if count == 1 else f"{count} {noun}s {plural}"
                keys = [test.key for test in group]
                findings.append(finding(verdict, code, message, (test.id for test in group), keys))
    return findings


def compare_tests(
    before: StepRun | None, after: StepRun, known_failures: frozenset[str], terms: Terms
) -> list[ComparedTest]:
    old, new = before.report if before else None, after.report
    if new is None:
        return []
    # Tests that a run never reached say nothing about the patch. Why it stopped is judged with the step.
    pairs = [pair for pair in pair_tests(old, new) if pair.after or not _is_unreached(pair, after, new, old)]
    unjudged_ids = set(new.interrupted if after.limit else ())
    # A collector that fails is represented by the tests that it had.
    collector_ids = {
        ancestor_id
        for pair in pairs
        if pair.after and pair.after.collector
        for ancestor_id in ids.list_ancestor_ids(pair.id)
    }
    repaired_paths = {
        pair.after.path
        for pair in pairs
        if pair.before and pair.before.collector and pair.after and pair.after.outcome in PASSING
    }

    def classify_pair(pair: Pair) -> Change | None:
        if pair.id in unjudged_ids or (pair.id in collector_ids and not pair.before):
            return None
        is_known = ids.is_listed(pair.id, known_failures) or ids.is_listed(pair.before_id, known_failures)
        change = _classify_outcomes(pair, is_known, _was_reachable(pair, before))
        if not change and pair.before and pair.before.collector and pair.before.outcome in RED:
            is_repaired = pair.after is not None and pair.after.path in repaired_paths
            change = None if is_known or is_repaired else Change.FAILURE_HIDDEN
        is_flaky_before = (after.name, pair.before_id) in terms.flaky_before
        is_flaky_after = (after.name, pair.id) in terms.flaky_after
        if is_flaky_before or is_flaky_after:
            is_passing = pair.after is not None and pair.after.outcome in PASSING
            is_harmless = is_flaky_before and change in (None, Change.FIXED, Change.XFAIL_REGRESSED)
            is_harmless = is_harmless and (is_passing or not is_flaky_after)
            is_excused = is_known and (is_flaky_before or change is Change.KNOWN)
            is_retired = terms.lenient and pair.after is None and not is_flaky_after
            return Change.FLAKY_BEFORE if is_harmless or is_excused or is_retired else Change.FLAKY
        if pair.after is None and (after.name, "") in terms.flaky_after:
            return None  # lost in a crash that doesn't always happen
        if change and new.source == "golden":
            change = None if pair.after and pair.after.declared else _GOLDEN_CHANGES.get(change, change)
        return _apply_leniency(change, pair, is_known, terms) if change and terms.lenient else change

    is_golden = new.source == "golden"
    return [
        ComparedTest(
            after.name,
            pair.id,
            pair.before_id,
            pair.before,
            pair.after,
            classify_pair(pair),
            _was_reachable(pair, before),
            is_golden,
        )
        for pair in pairs
    ]


def _is_unreached(pair: Pair, after: StepRun, new: Report, old: Report | None) -> bool:
    """For a result that is missing after the patch: whether a failure that is reported anyway explains that."""
    if after.limit or new.stopped_early:
        return True
    if pair.before and pair.before.session_index >= new.session_count and new.exit_code in (1, 2):
        return True
    parent_id = ids.get_parent_id(pair.id)
    old_parent, new_parent = old.tests.get(parent_id) if old else None, new.tests.get(parent_id)
    if parent_id == pair.id or old_parent is None or new_parent is None:
        return False
    return old_parent.outcome in PASSING and new_parent.outcome in RED


def _was_reachable(pair: Pair, before: StepRun | None) -> bool:
    """Whether the baseline would have run this test if it had existed."""
    old = before.report if before and not before.limit else None
    if old is None or old.broken or old.unreached:
        return False
    if pair.before or not pair.after:
        return True
    if pair.after.session_index >= old.session_count and before and before.exit_code:
        return False
    parent = old.tests.get(ids.get_parent_id(pair.id))
    return parent is None or parent.outcome not in RED


def _classify_outcomes(pair: Pair, is_known: bool, was_reachable: bool) -> Change | None:
    before = pair.before.outcome if pair.before else None
    after = pair.after.outcome if pair.after else None
    if after in PASSING:
        return (Change.REPLACED if pair.is_substitute else Change.FIXED) if before in RED else None
    if before in RED or (before is None and not was_reachable):
        if is_known and (before, after) == (Outcome.FAILED, Outcome.ERROR):
            return Change.NOW_ERRORS
        if is_known and (after in RED or pair.before is None or pair.before.collector):
            return Change.KNOWN if after in RED else None
        if after in RED:
            return Change.STILL_FAILS if before else Change.UNKNOWN
        # The baseline never ran this test, so a skip that the test itself declares is accepted.
        is_unseen = pair.before is None or pair.before.collector
        if is_unseen and pair.after and pair.after.declared and not pair.after.collector:
            return None
        return Change.FAILURE_HIDDEN if before else Change.UNKNOWN
    if after in RED:
        if before is None:
            return Change.NEW_FAILS
        return Change.REGRESSION if before in PASSING else Change.NOW_FAILS
    if before is Outcome.XPASSED:
        return Change.XFAIL_REGRESSED if after is Outcome.XFAILED else Change.LOST
    return Change.LOST if before is Outcome.PASSED else None


def _apply_leniency(change: Change, pair: Pair, is_known: bool, terms: Terms) -> Change:
    is_declared = pair.after is None or pair.after.declared or terms.has_source_only_run
    if change in (Change.LOST, Change.FAILURE_HIDDEN) and is_declared:
        return Change.RETIRED
    is_failing = pair.after is not None and pair.after.outcome in RED
    is_newly_known = is_known and not ids.is_listed(pair.id, terms.old_known_failures)
    return Change.KNOWN if is_failing and is_newly_known else change
