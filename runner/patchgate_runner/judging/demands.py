"""What a caller may require beyond a passing gate: that the patch fixes something, or that named tests pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from patchgate.results import Outcome, Verdict
from patchgate_images.guest import ids
from patchgate_runner.judging.findings import Finding, Key, finding, format_test_ids
from patchgate_runner.judging.judge import Judgement
from patchgate_runner.judging.tests import Change, ComparedTest
from patchgate_runner.runs import PASSING, RED

_FLAKY = (Change.FLAKY, Change.FLAKY_BEFORE)


def judge_fix(
    old_to_new: Judgement, patched: Judgement, rewritten_keys: Collection[Key]
) -> Iterator[Finding]:
    """`old_to_new` compares the old source with the new, both under the patch's tests.

    `patched` compares the baseline with the tree as patched. `rewritten_keys` are the tests and steps that failed
    before the patch and pass only as the patch edits them, which shows no fix.
    """
    added_keys = {
        test.key
        for test in (patched.tests if patched is not old_to_new else ())
        if test.before is None and test.after and test.was_reachable and ids.get_parent_id(test.id) == test.id
    }
    extendable_keys = {
        (test.step, ids.get_function_id(test.id))
        for test in patched.tests
        if test.before_outcome not in (*RED, Outcome.MISSING)
    }
    # If the patch adds tests, the evidence must be in those, or in a test that didn't fail before.
    candidates = [
        test
        for test in old_to_new.tests
        if test.after_outcome in PASSING
        and test.change is not Change.REPLACED
        and test.key not in rewritten_keys
        and (
            not added_keys
            or test.key in added_keys
            or (test.step, ids.get_function_id(test.id)) in extendable_keys
        )
    ]
    flaky_tests = [test for test in candidates if test.change in _FLAKY]
    failed_tests = [test for test in candidates if test.before_outcome in (*RED, Outcome.XFAILED)]
    step_keys = [
        key
        for each in old_to_new.step_findings
        if each.reason.code == "step_fixed"
        for key in each.keys
        if key not in rewritten_keys
    ]
    if fixed_tests := [test for test in failed_tests if test.change not in _FLAKY]:
        has_only_errors = all(test.before_outcome is Outcome.ERROR for test in fixed_tests)
        how = "couldn't be imported or set up" if has_only_errors else "failed"
        message = f"{how} on the old code, and passed on the new"
        yield replace(_name_tests(Verdict.PASS, "reproduced", message, fixed_tests), is_decisive=True)
    elif step_keys:
        message = f"step {step_keys[0][0]!r} failed on the old code, and passed on the new"
        yield replace(finding(Verdict.PASS, "reproduced", message, keys=step_keys), is_decisive=True)
    elif flaky_tests:
        message = "outcomes differ between runs of the same tree, so they can't show a fix"
        yield _name_tests(Verdict.INCONCLUSIVE, "flaky", message, flaky_tests)
    elif flaky_steps := [each for each in old_to_new.step_findings if each.reason.code == "flaky"]:
        yield finding(Verdict.INCONCLUSIVE, "flaky", flaky_steps[0].reason.message)
    elif added_keys:
        test_ids = [test.id for test in patched.tests if test.key in added_keys]
        message = "no test that the patch adds fails on the old code, so none shows a fix"
        yield finding(Verdict.FAIL, "not_reproduced", f"{message}: {format_test_ids(test_ids)}", test_ids)
    else:
        message = "nothing fails on the old code and passes on the new. "
        message += "Add a test that shows the fault. A doctest can't, since it never runs on the old code"
        if rewritten_keys:
            message = (
                "a test that failed before the patch passes only as the patch edits it, which shows no fix"
            )
        yield finding(Verdict.FAIL, "not_reproduced", message)


def judge_required(patched: Judgement, required_names: Sequence[str]) -> Iterator[Finding]:
    """A name may also be that of a function, class, file or directory, all of whose tests must then pass."""
    if not required_names:
        return
    required = frozenset(required_names)
    results: dict[str, list[ComparedTest]] = defaultdict(list)
    for test in patched.tests:
        for name in required.intersection(ids.list_names(test.id)):
            results[name].append(test)
    unmet_names, keys = [], []
    for name in required_names:
        unmet_tests = list(_find_unmet_tests(results[name], patched))
        # A run that was cut short has another reason, and says nothing about the tests that it didn't reach.
        if unmet_tests or (not results[name] and patched.is_complete):
            unmet_names.append(name)
            keys += [test.key for test in unmet_tests if test.after]
    if unmet_names:
        message = f"required to pass, but failed, skipped or not found: {format_test_ids(unmet_names)}"
        yield finding(Verdict.FAIL, "required_not_passed", message, unmet_names, keys)
    elif flaky_tests := [
        test
        for tests in results.values()
        for test in tests
        if test.change in _FLAKY and test.after_outcome not in PASSING
    ]:
        yield _name_tests(Verdict.INCONCLUSIVE, "flaky", "required to pass, but flaky", flaky_tests)


def judge_rewritten_required(
    rewritten_keys: Collection[Key], required_names: Sequence[str]
) -> Iterator[Finding]:
    rewritten_names = {name for _, test_id in rewritten_keys for name in ids.list_names(test_id)}
    if names := [name for name in required_names if name in rewritten_names]:
        message = "required to pass, but failed before the patch and passes only as the patch edits it"
        yield finding(Verdict.FAIL, "required_not_passed", f"{message}: {format_test_ids(names)}", names)


def _find_unmet_tests(tests: list[ComparedTest], patched: Judgement) -> Iterator[ComparedTest]:
    """A test passes if none of its results fails and it passes in some session, whichever subtests it skips."""
    passed_ids = {
        ids.get_node_id(test.id)
        for test in tests
        if test.after_outcome in PASSING and ids.get_parent_id(test.id) == test.id
    }
    for test in tests:
        is_undecided = test.change in _FLAKY or test.key in patched.interrupted_keys
        if not is_undecided and (test.after_outcome in RED or ids.get_node_id(test.id) not in passed_ids):
            yield test


def _name_tests(verdict: Verdict, code: str, message: str, tests: list[ComparedTest]) -> Finding:
    test_ids = [test.id for test in tests]
    return finding(
        verdict, code, f"{message}: {format_test_ids(test_ids)}", test_ids, (test.key for test in tests)
    )
