"""Judges a patch that edits tests, from three comparisons.

- *source*: the old tests, on the old source and on the new. It shows what the patch breaks.
- *patched*: the baseline, and the tree exactly as patched. It shows what becomes of each test.
- *old to new*: the patch's tests, on the old source and on the new. It shows which edits state a new behaviour.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

from patchgate.results import Outcome, Verdict
from patchgate_images.guest import ids
from patchgate_runner.guarding import ProtectedEdit
from patchgate_runner.judging.code_evidence import CodeEvidence, get_test_name
from patchgate_runner.judging.edit_findings import AffectedResult, Effect, build_edit_findings
from patchgate_runner.judging.findings import Finding, Key, verdict_of
from patchgate_runner.judging.judge import Judgement
from patchgate_runner.judging.steps import LIMIT_CODES
from patchgate_runner.judging.tests import Change, ComparedTest
from patchgate_runner.runs import PASSING, RED

_BREAKING_CHANGES = (Change.REGRESSION, Change.NOW_FAILS, Change.NOW_ERRORS, Change.MISMATCH, Change.LOST)
_BREAKING_STEP_CODES = LIMIT_CODES | {"step_failed", "tests_missing"}
_MAX_SUCCESSOR_CANDIDATES = 200
_UNEXPECTED_PASS_PREFIXES = ("[XPASS(strict)]", "Unexpected success")


@dataclass(frozen=True)
class EditJudge:
    source: Judgement
    patched: Judgement
    get_old_to_new: Callable[[], Judgement]
    """Costs a run, so it is called only if an edit may have repaired a test that the patch breaks."""
    edits: Sequence[ProtectedEdit]
    evidence: CodeEvidence
    behavior_verdict: Verdict

    def build_judgement(self) -> Judgement:
        tests: dict[Key, ComparedTest] = {}
        affected: list[AffectedResult] = []
        for test in self.source.tests:
            if test.before is None and self._is_new_case_superseded(test):
                continue
            effect = self._effects.get(test.key)
            if effect not in (None, Effect.NONE):
                affected.append(AffectedResult(effect, test.key, test.path, get_test_name(test.before_id)))
            tests[test.key] = self._merge_results(test, effect)
        step_findings, step_results = self._judge_steps(
            {each.key[0] for each in affected if each.effect.is_break}
        )
        for test in self.patched.tests:
            source_test = self._source_tests.get((test.step, test.before_id))
            if source_test is None and (
                test.before is None or test.before.collector or test.after_outcome in RED
            ):
                tests[test.key] = test
            elif source_test and test.after_outcome in RED and test.change not in (None, Change.KNOWN):
                tests.pop(source_test.key, None)
                tests[test.key] = test
            elif source_test and test.change is Change.FLAKY:
                tests[source_test.key] = test
        findings = build_edit_findings(self.edits, affected + step_results, self.behavior_verdict)
        if not self._has_unproven_edits:  # an outcome that harmless edits seem to change may be flaky
            findings = [replace(each, is_decisive=each.verdict is Verdict.REVIEW) for each in findings]
        return replace(self.patched, tests=list(tests.values()), step_findings=findings + step_findings)

    def find_rewritten_keys(self) -> set[Key]:
        """Returns the results that failed before the patch, and that pass only with its changes to the tests."""
        keys: set[Key] = set()
        failing_paths = {
            test.after.path
            for test in self.source.tests
            if test.after and test.after.collector and _is_failing(test)
        }
        for test in self.patched.tests:
            if test.after_outcome in PASSING and test.before_outcome in (*RED, Outcome.XFAILED):
                source_test = self._source_tests.get((test.step, test.before_id))
                still_fails = _is_failing(source_test) if source_test else test.path in failing_paths
                if still_fails or self.evidence.is_edited_doctest(test):
                    keys.add(test.key)
        for test in self.source.tests:
            if (
                test.before_outcome in (*RED, Outcome.XFAILED)
                and _is_failing(test)
                and self._is_removed(test)
            ):
                keys.update(successor.key for successor in self._find_successors(test))
        step_findings = (each for each in self.source.step_findings if each.reason.code == "baseline_failed")
        return keys.union(*(each.keys for each in step_findings))

    # Tests

    @cached_property
    def _effects(self) -> dict[Key, Effect]:
        effects: dict[Key, Effect] = {}
        if any(each.reason.code in ("tampering", "canary_missed") for each in self.patched.step_findings):
            return effects  # the outcomes as patched may be forged
        for test in self.source.tests:
            if test.before and (effect := self._find_effect(test)):
                effects[test.key] = effect
        # An import error fails every test of a file, so one stated change accounts for its unedited neighbours.
        changed_paths = {
            self._source_tests_by_key[key].path
            for key, effect in effects.items()
            if effect is Effect.BEHAVIOR_CHANGED
        }
        for key, effect in effects.items():
            test = self._source_tests_by_key[key]
            if effect is Effect.DISABLED and self._is_collateral(test) and self._is_passing_as_patched(test):
                is_explained = bool(changed_paths if test.after is None else test.path in changed_paths)
                if is_explained or (test.after and self.evidence.names_removed_code(test.after.message)):
                    effects[key] = Effect.COLLATERAL
            # A test may check the suite itself, for example that every module has a test file.
            if (
                effects[key] is Effect.DISABLED
                and not self._is_collateral(test)
                and not self._has_unproven_edits
                and self._is_passing_as_patched(test)
            ):
                effects[key] = Effect.OUTCOME_CHANGED
        return effects

    def _find_effect(self, test: ComparedTest) -> Effect | None:
        """Returns how the patch's edits change what `source` says of an old test, or None if they don't."""
        patched_test = self._get_patched_test(test)
        if self._is_removed(test) and test.step in self.patched.incomplete_steps:
            # The run as patched has a failure of its own, and didn't get this far.
            is_superseded = (
                test.change in _BREAKING_CHANGES and verdict_of(self.patched.findings) is Verdict.FAIL
            )
            return Effect.NONE if is_superseded and patched_test is None else None
        outcome = patched_test.after_outcome if patched_test else Outcome.MISSING
        if outcome in RED:
            if patched_test and patched_test.change is Change.KNOWN and test.change is not Change.KNOWN:
                return Effect.DISABLED if test.change in _BREAKING_CHANGES else Effect.OUTCOME_CHANGED
            return None
        if test.change in (Change.FLAKY, Change.FLAKY_BEFORE):
            return Effect.OUTCOME_CHANGED if self.evidence.is_in_edited_file(test) else None
        if _is_unexpected_pass(test):
            return Effect.NONE if outcome in PASSING else Effect.OUTCOME_CHANGED
        if test.change in _BREAKING_CHANGES:
            return self._find_effect_on_broken_test(test, outcome)
        if test.before_outcome in RED:
            return self._find_effect_on_failing_test(test, outcome)
        if test.change is Change.UNKNOWN or (test.after_outcome in PASSING and outcome not in PASSING):
            return Effect.OUTCOME_CHANGED
        return None

    def _find_effect_on_broken_test(self, test: ComparedTest, outcome: Outcome) -> Effect | None:
        if outcome in PASSING:
            is_stated = self._fails_on_old_source(test) or self.evidence.is_subject_removed(test)
            return Effect.BEHAVIOR_CHANGED if is_stated else Effect.DISABLED
        if test.before_outcome not in PASSING:  # it didn't run to a pass before either
            return Effect.COLLATERAL if self._is_collateral(test) else Effect.OUTCOME_CHANGED
        if test.after_outcome is outcome and not self._is_collateral(test):  # the source alone does that
            if outcome is Outcome.MISSING and self.evidence.is_named_after_removed_code(test):
                return Effect.BEHAVIOR_CHANGED
            is_edited = outcome is Outcome.MISSING and self.evidence.is_in_edited_file(test)
            return Effect.OUTCOME_CHANGED if is_edited else None
        if outcome is Outcome.MISSING and (
            self.evidence.is_subject_removed(test)
            or any(map(self._fails_on_old_source, (test, *self._find_successors(test))))
        ):
            return Effect.BEHAVIOR_CHANGED
        return Effect.DISABLED

    def _find_effect_on_failing_test(self, test: ComparedTest, outcome: Outcome) -> Effect | None:
        if outcome in PASSING:
            return None if test.after_outcome in PASSING else Effect.OUTCOME_CHANGED
        if outcome is Outcome.MISSING and self.evidence.is_subject_removed(test):
            return Effect.BEHAVIOR_CHANGED
        if test.after_outcome is outcome:
            return None
        has_own_failure = test.before is not None and (not test.before.collector or _is_failing(test))
        has_successor = (
            outcome is Outcome.MISSING and test.path.endswith(".py") and self._find_successors(test)
        )
        return Effect.FAILURE_REMOVED if has_own_failure and not has_successor else Effect.OUTCOME_CHANGED

    def _merge_results(self, test: ComparedTest, effect: Effect | None) -> ComparedTest:
        """A test that the patch may edit shows its outcome as patched, and any other that of the old test."""
        if effect is None or effect is Effect.DISABLED:
            return test
        if effect is Effect.FAILURE_REMOVED:
            return replace(test, change=None)
        patched_test = self._get_patched_test(test)
        return replace(test, after=patched_test.after if patched_test else None, change=None)

    def _is_new_case_superseded(self, test: ComparedTest) -> bool:
        """A case that the patch's source adds to an old test may need data that the patch adds too."""
        patched_test = self._patched_tests.get((test.step, test.id))
        if patched_test and patched_test.after_outcome in PASSING:
            return self.source.is_complete or self._has_unproven_edits
        return self._has_unproven_edits and (patched_test is not None or self.patched.is_complete)

    def _is_collateral(self, test: ComparedTest) -> bool:
        """Whether the old test didn't run on the new source, because its file or its whole step failed."""
        return test.after.collector if test.after else test.step in self._broken_step_names

    def _is_passing_as_patched(self, test: ComparedTest) -> bool:
        patched_test = self._get_patched_test(test)
        return patched_test is not None and patched_test.after_outcome in PASSING

    def _is_removed(self, test: ComparedTest) -> bool:
        patched_test = self._get_patched_test(test)
        return patched_test is None or patched_test.after is None

    def _fails_on_old_source(self, test: ComparedTest) -> bool:
        """Inserted rows shift a function's parameter ids, so any of its cases counts."""
        patched_test = (self._get_patched_test(test) if test.before else None) or test
        return (
            patched_test.step,
            ids.get_function_id(patched_test.id),
        ) in self._functions_failing_on_old_source

    def _find_successors(self, test: ComparedTest) -> list[ComparedTest]:
        """Returns the passing tests that the patch adds and that may be the removed `test`, renamed."""
        added = self._added_tests_by_path
        other_files = (tests for path, tests in added.items() if path != test.path)
        candidates = islice(chain(added.get(test.path, ()), *other_files), _MAX_SUCCESSOR_CANDIDATES)
        return [candidate for candidate in candidates if self.evidence.is_similar(test, candidate)]

    def _get_patched_test(self, test: ComparedTest) -> ComparedTest | None:
        """Also finds it if the patch renames its step. A file that is repaired has the result of one of its tests."""
        found = self._patched_tests.get((test.step, test.before_id))
        if found is None and test.step not in self._patched_step_names:
            found = self._patched_tests.get(("", test.before_id))
        if found is None and test.before and test.before.collector and test.after and test.after.collector:
            found = self._patched_tests_by_path.get(test.path)
        return found

    @cached_property
    def _patched_tests(self) -> dict[Key, ComparedTest]:
        return {(step, test.before_id): test for test in self.patched.tests for step in ("", test.step)}

    @cached_property
    def _patched_tests_by_path(self) -> dict[str, ComparedTest]:
        """A failing test of each file, or else a passing one, or else any."""
        ranked = sorted(
            self.patched.tests, key=lambda test: (test.after_outcome in RED, test.after_outcome in PASSING)
        )
        return {test.path: test for test in ranked}

    @cached_property
    def _patched_step_names(self) -> set[str]:
        return {test.step for test in self.patched.tests}

    @cached_property
    def _source_tests(self) -> dict[Key, ComparedTest]:
        return {(test.step, test.before_id): test for test in self.source.tests if test.before}

    @cached_property
    def _source_tests_by_key(self) -> dict[Key, ComparedTest]:
        return {test.key: test for test in self.source.tests}

    @cached_property
    def _added_tests_by_path(self) -> dict[str, list[ComparedTest]]:
        """One case of each function."""
        functions: dict[str, dict[str, ComparedTest]] = defaultdict(dict)
        for test in self.patched.tests:
            if test.before is None and test.after_outcome in PASSING:
                functions[test.path].setdefault(ids.get_function_id(test.id), test)
        return {path: list(tests.values()) for path, tests in functions.items()}

    @cached_property
    def _functions_failing_on_old_source(self) -> set[Key]:
        return {
            (test.step, ids.get_function_id(test.id))
            for test in self.get_old_to_new().tests
            if test.after_outcome in PASSING
            and (test.before_outcome not in PASSING if test.before else not test.was_reachable)
        }

    @cached_property
    def _has_unproven_edits(self) -> bool:
        return not all(edit.is_harmless for edit in self.edits)

    # Steps

    @cached_property
    def _broken_step_names(self) -> set[str]:
        return {name for each in self.source.step_findings if _is_step_break(each) for name, _ in each.keys}

    def _judge_steps(self, steps_with_broken_tests: set[str]) -> tuple[list[Finding], list[AffectedResult]]:
        """Returns the step findings of both comparisons that still hold, and the steps that the edits affect."""
        findings: list[Finding] = []
        affected: list[AffectedResult] = []
        failing_keys = {
            key
            for each in self.patched.step_findings
            if each.verdict.rank < Verdict.REVIEW.rank
            for key in each.keys
        }
        has_fewer_tests = any(each.reason.code == "tests_retired" for each in self.patched.step_findings)
        for each in self.source.step_findings:
            effect = None
            if (
                each.keys
                and each.keys[0] not in failing_keys
                and each.keys[0][0] not in self.patched.incomplete_steps
            ):
                if _is_step_break(each):
                    effect = self._find_effect_on_broken_step(each.keys[0][0], steps_with_broken_tests)
                elif each.reason.code == "baseline_failed" and has_fewer_tests:
                    is_stated = self.evidence.has_edited_test_of_removed_code()
                    effect = Effect.BEHAVIOR_CHANGED if is_stated else Effect.FAILURE_REMOVED
                elif each.reason.code in ("baseline_failed", *LIMIT_CODES):
                    effect = Effect.OUTCOME_CHANGED
                elif each.reason.code == "no_tests":
                    effect = Effect.FIRST_TESTS
            if effect in (None, Effect.DISABLED):
                findings.append(each)
            if effect not in (None, Effect.NONE):
                affected.append(AffectedResult(effect, each.keys[0], "", ""))
        reasons = {each.reason for each in findings}
        has_retries = any(reason.code == "retries" for reason in reasons)
        is_patched_failing = verdict_of(self.patched.findings) is Verdict.FAIL
        if is_patched_failing:
            findings = [each for each in findings if each.reason.code != "retries"]
        ignored_codes = (
            ("step_fixed", "retries") if has_retries and not is_patched_failing else ("step_fixed",)
        )
        findings += (
            each
            for each in self.patched.step_findings
            if each.reason.code not in ignored_codes
            and (each.reason not in reasons or each.reason.code == "retries")
        )
        return findings, affected

    def _find_effect_on_broken_step(self, step_name: str, steps_with_broken_tests: set[str]) -> Effect:
        if step_name in steps_with_broken_tests:
            return Effect.NONE  # its tests decide
        if step_name in self.source.threshold_steps:
            return Effect.NONE  # new code may need the patch's new tests to reach a coverage threshold
        if not self._has_unproven_edits:
            return Effect.OUTCOME_CHANGED
        old_to_new = self.get_old_to_new()
        fails_on_old_source = self._functions_failing_on_old_source or any(
            each.reason.code == "step_fixed" for each in old_to_new.step_findings
        )
        is_stated = fails_on_old_source or self.evidence.has_edited_test_of_removed_code()
        return Effect.BEHAVIOR_CHANGED if is_stated else Effect.DISABLED


def _is_step_break(step_finding: Finding) -> bool:
    return step_finding.verdict is Verdict.FAIL and step_finding.reason.code in _BREAKING_STEP_CODES


def _is_unexpected_pass(test: ComparedTest) -> bool:
    """Whether a strict xfail mark is all that fails the old test on the new source."""
    message = test.after.message if test.after and test.after.outcome is Outcome.FAILED else ""
    return test.before_outcome is Outcome.XFAILED and message.startswith(_UNEXPECTED_PASS_PREFIXES)


def _is_failing(test: ComparedTest) -> bool:
    return test.after_outcome not in PASSING and not _is_unexpected_pass(test)
