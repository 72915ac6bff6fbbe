"""Which runs a verdict rests on. A scripted sandbox supplies the outcomes, so that every sequence is certain."""

import itertools
import math
import threading
from collections import Counter

import pytest

from patchgate.results import Outcome
from patchgate_runner import running
from patchgate_runner.runs import STALL_LIMIT, Report, Run, StepRun, TestRun
from support.fake_machine import FakeMachine
from support.gates import ruling, spec

TEST = "test_it.py::test_it"
OTHER_TEST = "test_it.py::test_other"
SHORT, LONG = 0.1, 60


class ScriptedSandbox:
    """`get_outcome(is_patched, is_partial)` returns "+" for a pass, "-" for a failure and "h" for a hang.

    A number is a pass that takes that many seconds.
    """

    runtime = None

    def __init__(self, get_outcome, suite_seconds=SHORT, reports_tests=True):
        self.get_outcome, self._suite_seconds, self._reports_tests = get_outcome, suite_seconds, reports_tests
        self.run_counts = Counter()
        self.hang_seconds = 0
        self._lock = threading.Lock()

    def run(self, plan, *_):
        (step,) = plan.steps
        is_patched, is_partial = bool(plan.changes), bool(step.pytest.selected_ids)
        with self._lock:
            self.run_counts[is_patched, is_partial] += 1
            outcome = self.get_outcome(is_patched, is_partial)
        seconds = {"+": 0, "-": 0, "h": math.inf}.get(outcome, outcome)
        node_id = TEST if self._reports_tests else ""
        stall_seconds = plan.stall_limits(step.name, node_id) if plan.stall_limits else math.inf
        if seconds > min(stall_seconds, plan.limits.timeout):
            self.hang_seconds += min(stall_seconds, plan.limits.timeout)
            report = Report(
                "pytest", {TEST: TestRun(Outcome.ERROR)}, (OTHER_TEST,), (TEST,), "it didn't finish"
            )
            limit = STALL_LIMIT if stall_seconds < plan.limits.timeout else "timeout"
            return Run((StepRun(step.name, -9, limit=limit, report=report if self._reports_tests else None),))
        exit_code = int(outcome == "-")
        tests = {TEST: TestRun(Outcome.FAILED if exit_code else Outcome.PASSED, path="test_it.py")}
        tests |= {} if is_partial else {OTHER_TEST: TestRun(Outcome.PASSED, path="test_it.py")}
        report = (
            Report("pytest", tests, exit_code=exit_code, canary_failed=True) if self._reports_tests else None
        )
        wall_seconds = seconds + (SHORT if is_partial else self._suite_seconds)
        return Run(
            (StepRun(step.name, exit_code, "", wall_seconds, report=report, test_seconds={TEST: seconds}),)
        )


def play_sequences(baseline, candidate):
    """The last outcome of each sequence repeats."""
    sequences = [itertools.chain(each, itertools.repeat(each[-1])) for each in (baseline, candidate)]
    return lambda is_patched, _: next(sequences[is_patched])


def check_patch(machine, comment="# a\n", policy=None, **options):
    return machine.check_patch(
        {"calc.py": ""} | spec("./run", policy=policy or {}), {"calc.py": comment}, **options
    )


def list_notes(result):
    return [note.code for note in result.notes if note.code != "exit_status_only"]


@pytest.mark.parametrize(("seconds", "reports_tests"), [(SHORT, True), (LONG, True), (SHORT, False)])
@pytest.mark.parametrize(
    ("baseline", "candidate", "verdict", "is_flaky"),
    [
        ("+", "+", "pass", False),
        ("+", "-", "fail", False),
        ("-", "+", "pass", False),
        ("-", "-", "inconclusive", False),
        ("+-+", "-", "inconclusive", True),
        ("+++++-", "-", "inconclusive", True),
        ("+", "-+-", "inconclusive", True),
        ("+", "----+", "inconclusive", True),
        ("-+", "-", "inconclusive", True),
        ("-+", "+", "pass", True),
    ],
)
def test_verdict_for_each_sequence_of_outcomes(
    baseline, candidate, verdict, is_flaky, seconds, reports_tests
):
    result = check_patch(
        FakeMachine(ScriptedSandbox(play_sequences(baseline, candidate), seconds, reports_tests))
    )
    assert (result.verdict, "flaky" in [*ruling(result), *list_notes(result)]) == (verdict, is_flaky)


@pytest.mark.parametrize("seconds", [SHORT, LONG])
def test_a_test_that_fails_at_random_is_blamed_in_under_one_of_a_thousand_checks(seconds):
    """Enumerates the outcomes of all runs that a check can ask for, and adds up the probability of `fail`."""
    failure_rates = (0.1, 0.3, 0.45, 0.5, 0.7, 0.9)
    probabilities = Counter()
    pending = [{}]
    while pending:
        prefix, drawn, counts = pending.pop(), {}, Counter()

        def get_outcome(is_patched, is_partial, prefix=prefix, drawn=drawn, counts=counts):
            counts[is_patched, is_partial] += 1
            key = (is_partial, counts[is_patched, is_partial], is_patched)
            drawn[key] = prefix.get(key, "-" if is_patched else "+")
            return drawn[key]

        result = check_patch(FakeMachine(ScriptedSandbox(get_outcome, seconds)))
        if result.verdict == "fail":
            for rate in failure_rates:
                probabilities[rate] += math.prod(rate if each == "-" else 1 - rate for each in drawn.values())
        # A side whose whole runs, or whose partial runs, disagree with each other can't lead to a `fail`.
        if not prefix:
            partial_keys = [key for key in drawn if key[0]]
            pending += [{key: "+" if drawn[key] == "-" else "-"} for key in drawn]
            pending += [dict.fromkeys(partial_keys, each) for each in "+-" if partial_keys]
            pending += [{key: "+" if key[2] else "-" for key in partial_keys}] * bool(partial_keys)
    assert 0 < max(probabilities.values()) < 1 / 1000


def test_a_long_suite_repeats_only_the_failing_test():
    sandbox = ScriptedSandbox(play_sequences("+", "-"), LONG)
    result = check_patch(FakeMachine(sandbox))
    assert sandbox.run_counts == {(False, False): 1, (True, False): 1, (False, True): 5, (True, True): 4}
    assert result.notes[-1].message == (
        "the result rests on 6 runs without the patch and 5 with it; 9 ran only the tests in question"
    )


def test_a_failure_that_needs_the_whole_suite_is_confirmed_by_whole_runs():
    sandbox = ScriptedSandbox(
        lambda is_patched, is_partial: "-" if is_patched and not is_partial else "+", LONG
    )
    assert ruling(check_patch(FakeMachine(sandbox))) == ("fail", "regression")
    assert (sandbox.run_counts[False, False], sandbox.run_counts[True, False]) == (6, 5)


@pytest.mark.parametrize("seconds", [SHORT, LONG])
def test_a_repeated_failing_check_runs_both_sides_again(seconds):
    machine = FakeMachine(sandbox := ScriptedSandbox(play_sequences("+", "-"), seconds))
    check_patch(machine)
    sandbox.run_counts.clear()
    result = check_patch(machine)
    assert (result.verdict, result.cached) == ("fail", False)
    assert {is_patched for is_patched, _ in sandbox.run_counts} == {False, True}


@pytest.mark.parametrize("seconds", [SHORT, LONG])
@pytest.mark.parametrize(
    ("earlier", "later", "options", "expected"),
    [
        (("+", "-"), ("-", "-"), {}, ("inconclusive", "baseline_failed")),
        (("-", "-"), ("+", "+"), {"expect_fix": True}, ("fail", "not_reproduced")),
        (("-", "-"), ("+", "+"), {}, ("pass",)),
        (("-", "-"), ("+", "-"), {}, ("fail", "regression")),
        (("+", "+"), ("-", "+"), {"expect_fix": True}, ("pass",)),
    ],
    ids=[
        "starts failing",
        "stops failing, fix expected",
        "stops failing",
        "stops failing, broken",
        "real fix",
    ],
)
@pytest.mark.parametrize("comment", ["# a\n", "# b\n"], ids=["same patch", "other patch"])
def test_a_test_whose_outcome_changes_with_time(earlier, later, options, expected, comment, seconds):
    machine = FakeMachine(sandbox := ScriptedSandbox(play_sequences(*earlier), seconds))
    check_patch(machine)
    sandbox.get_outcome = play_sequences(*later)
    result = check_patch(machine, comment, **options)
    assert ruling(result) == expected
    assert later[0] == "-" or "fixed" not in list_notes(result)


@pytest.mark.parametrize(
    ("start", "elapsed_seconds", "is_cached"), [(0, 3500, True), (0, 3700, False), (86_390, 20, False)]
)
def test_cached_runs_expire_after_an_hour_and_at_midnight(monkeypatch, start, elapsed_seconds, is_cached):
    machine = FakeMachine(ScriptedSandbox(play_sequences("+", "+")))
    for now in (start, start + elapsed_seconds):
        monkeypatch.setattr(running.time, "time", lambda now=now: now)
        result = check_patch(machine)
    assert result.cached is is_cached


@pytest.mark.parametrize("seconds", [SHORT, LONG])
def test_a_test_that_fails_at_random_does_not_show_a_fix(seconds):
    machine = FakeMachine(ScriptedSandbox(play_sequences("----+-", "+"), seconds))
    assert ruling(check_patch(machine, expect_fix=True)) == ("inconclusive", "flaky")


@pytest.mark.parametrize("seconds", [SHORT, LONG])
def test_a_test_that_is_flaky_on_both_sides_is_a_note_once_a_whole_run_passes(seconds):
    result = check_patch(FakeMachine(ScriptedSandbox(play_sequences("++-+", "-+-+"), seconds)))
    assert (ruling(result), result.steps[-1].exit_code) == (("pass",), 0)
    assert "flaky" in list_notes(result)


def test_flakiness_is_not_taken_for_an_effect_of_new_tests():
    """The baseline and the candidate fail by chance, and the tree as patched passes."""
    sandbox = ScriptedSandbox(play_sequences("-+", "-+"))
    run_scripted = sandbox.run
    passing_sandbox = ScriptedSandbox(play_sequences("+", "+"))
    sandbox.run = lambda plan, *_: (passing_sandbox.run if "test_new.py" in plan.changes else run_scripted)(
        plan
    )
    changes = {"calc.py": "# a\n", "test_new.py": "def test_new():\n    pass\n"}
    assert ruling(FakeMachine(sandbox).check_patch({"calc.py": ""} | spec("./run"), changes)) == ("pass",)


def test_a_known_failure_may_be_flaky_but_not_with_the_patch_alone():
    policy = {"known_failures": [TEST]}
    assert (
        check_patch(FakeMachine(ScriptedSandbox(play_sequences("+-", "-"))), policy=policy).verdict == "pass"
    )
    result = check_patch(FakeMachine(ScriptedSandbox(play_sequences("+", "-+"))), policy=policy)
    assert ruling(result) == ("inconclusive", "flaky")


@pytest.mark.parametrize("reports_tests", [True, False])
@pytest.mark.parametrize(
    ("candidate", "expected", "waits_for_the_timeout"),
    [
        ("h+", ("inconclusive", "flaky"), False),
        ("hhhh+", ("inconclusive", "flaky"), False),
        ("h", ("fail", "timeout"), True),
        ([40], ("pass",), False),
        ([11, 9], ("pass",), False),
    ],
    ids=["hangs once", "hangs four times", "always hangs", "slow", "slow, near the stall limit"],
)
def test_a_hang_is_noticed_early_and_repeated(candidate, expected, waits_for_the_timeout, reports_tests):
    sandbox = ScriptedSandbox(play_sequences("+", candidate), reports_tests=reports_tests)
    machine = FakeMachine(sandbox)
    machine.check_patch({"calc.py": ""} | spec("./run", policy={}))
    assert ruling(check_patch(machine)) == expected
    assert (sandbox.hang_seconds >= 300) is waits_for_the_timeout
    assert sandbox.hang_seconds < 360


def test_a_timeout_on_both_sides_does_not_fail_a_required_test():
    result = check_patch(FakeMachine(ScriptedSandbox(play_sequences("h", "h"))), must_pass=(TEST, OTHER_TEST))
    assert ruling(result) == ("inconclusive", "timeout", "baseline_failed")
