"""The contract of a sandbox, which both the real one and the fake one for unit tests must meet."""

import math

import pytest

from patchgate.tree import EXECUTABLE, SYMLINK
from patchgate_runner.faults import Cancelled
from patchgate_runner.gate import Environment, Limits
from patchgate_runner.machine import Machine
from patchgate_runner.progress import Unwatched
from patchgate_runner.runs import STALL_LIMIT, CaseInput, CaseRun, Plan, PytestOptions, StepPlan
from support.fake_machine import MemoryRunStore
from support.fake_sandbox import FakeSandbox
from support.trees import MemoryBlobs

TESTS = {
    "test_a.py": "def test_fails():\n    assert 1 == 2\n\ndef test_passes():\n    pass\n",
    "test_b.py": "import pytest\n\ndef test_skips():\n    pytest.skip('later')\n",
}
FAILS, PASSES, SKIPS = "test_a.py::test_fails", "test_a.py::test_passes", "test_b.py::test_skips"


@pytest.fixture(scope="module", params=["fake", "docker"])
def run_plan(request, tmp_path_factory):
    """run_plan(files, *steps, ...) returns the StepRuns. A step is a StepPlan or a command."""
    blobs = MemoryBlobs()

    def bind_sandbox(sandbox, image):
        def run_steps(files, *steps, changes=None, env=(), stall_limits=None, progress=None, **limits):
            snapshot = blobs.add_files(files)
            patched_files = {
                path: text for path, text in (files | (changes or {})).items() if text is not None
            }
            planned = tuple(StepPlan("s", step) if isinstance(step, str) else step for step in steps)
            differences = snapshot.changes_to(blobs.add_files(patched_files))
            plan = Plan(image, Limits(**limits), env, snapshot, differences, planned, stall_limits)
            return sandbox.run(plan, blobs, progress or Unwatched(), "baseline", "").steps

        return run_steps

    if request.param == "fake":
        yield bind_sandbox(FakeSandbox(), None)
        return
    with Machine(tmp_path_factory.mktemp("home"), MemoryRunStore(), slots=2) as machine:
        image = machine.environments.image_for(Environment(), blobs.add_files({}), blobs, Unwatched())
        yield bind_sandbox(machine.sandbox, image)


def get_outcomes(step):
    return {test_id: test.outcome for test_id, test in step.report.tests.items()}


def test_a_step_reports_its_exit_code_and_both_outputs(run_plan):
    (step,) = run_plan({}, "echo out; echo $NAME >&2; exit 3", env=(("NAME", "err"),))
    assert (step.exit_code, step.log_tail, step.limit, step.report) == (3, "out\nerr\n", "", None)
    assert step.wall_seconds > 0


def test_the_tree_is_the_snapshot_with_its_changes(run_plan):
    files = {"kept": "1", "edited": "2", "removed": "3", "link": (SYMLINK, b"kept")}
    files["run"] = (EXECUTABLE, b"#!/bin/sh\ncat link edited new/added; test ! -e removed\n")
    (step,) = run_plan(files, "./run", changes={"edited": "4", "removed": None, "new/added": "5"})
    assert (step.exit_code, step.log_tail) == (0, "145")


def test_steps_share_files_and_runs_do_not(run_plan):
    assert [step.exit_code for step in run_plan({}, "touch mark", "test -e mark")] == [0, 0]
    assert [step.exit_code for step in run_plan({}, "test -e mark")] == [1]


def test_a_failing_step_ends_the_run_unless_it_reports_tests_or_runs_for_its_effect(run_plan):
    assert len(run_plan({}, "false", "true")) == 1
    assert len(run_plan(TESTS, "pytest", "true")) == 2
    assert len(run_plan({}, StepPlan("s", "false", for_effect=True), "true")) == 2


def test_pytest_reports_each_test_and_the_canary(run_plan):
    (step,) = run_plan(TESTS, "pytest -q")
    assert get_outcomes(step) == {FAILS: "failed", PASSES: "passed", SKIPS: "skipped"}
    assert "assert 1 == 2" in step.report.tests[FAILS].message
    assert step.report.tests[SKIPS].declared
    assert (step.exit_code, step.report.canary_failed, step.report.test_paths) == (1, True, tuple(TESTS))


@pytest.mark.parametrize(
    ("command", "options", "test_ids", "exit_code"),
    [
        ("pytest", PytestOptions(fail_fast=True), [FAILS], 1),
        ("pytest -x", PytestOptions(whole=True), [FAILS, PASSES, SKIPS], 1),
        ("pytest", PytestOptions(known=(FAILS,)), [FAILS, PASSES, SKIPS], 0),
        ("pytest", PytestOptions(selected_ids=(FAILS,), selected_paths=("test_a.py",)), [FAILS], 0),
    ],
)
def test_pytest_options(run_plan, command, options, test_ids, exit_code):
    (step,) = run_plan(TESTS, StepPlan("s", command, pytest=options))
    assert (list(step.report.tests), step.exit_code) == (test_ids, exit_code)


def test_a_process_that_exits_in_a_test_leaves_an_incomplete_report(run_plan):
    (step,) = run_plan(TESTS | {"test_0.py": "import os\n\ndef test_exits():\n    os._exit(0)\n"}, "pytest")
    assert (step.report.interrupted, step.report.unreached) == (
        ("test_0.py::test_exits",),
        (FAILS, PASSES, SKIPS),
    )
    assert step.report.broken


def test_a_junit_report_counts_only_if_the_step_wrote_it(run_plan):
    files = dict.fromkeys(["in.xml", "out.xml"], '<testsuite><testcase classname="c" name="t"/></testsuite>')
    (written,) = run_plan(files, StepPlan("s", "cp in.xml out.xml", junit="out.xml"))
    (stale,) = run_plan(files, StepPlan("s", "true", junit="out.xml"))
    assert (get_outcomes(written), get_outcomes(stale)) == ({"c::t": "passed"}, {})


def test_golden_cases_get_their_arguments_and_input(run_plan):
    cases = (CaseInput("a", ("x y",), b"in"), CaseInput("b"))
    (step,) = run_plan({"run.sh": 'cat; echo "$1" >&2; exit $#\n'}, StepPlan("s", "sh run.sh", cases=cases))
    assert step.cases == (CaseRun(1, b"in", b"x y\n"), CaseRun(0, b"", b"\n"))


def test_modified_and_created_watched_files_are_reported(run_plan):
    step_plan = StepPlan("s", "echo 2 > modified; touch created", watched=("kept", "modified", "created"))
    (step,) = run_plan({"kept": "1", "modified": "1"}, step_plan)
    assert step.altered == ("modified", "created")


def test_timeouts_end_the_run(run_plan):
    (step,) = run_plan({}, "sleep 60", "true", timeout=0.5)
    (case_step,) = run_plan({}, StepPlan("s", "sleep 60", cases=(CaseInput("a"),)), case_timeout=0.5)
    assert (step.limit, case_step.limit) == ("timeout", "case_timeout")


@pytest.mark.parametrize("body", ["time.sleep(600)", "while True: print('.', flush=True); time.sleep(0.01)"])
def test_a_test_that_exceeds_its_stall_limit_ends_the_run(run_plan, body):
    files = {
        "test_it.py": f"import time\n\ndef test_slow():\n    time.sleep(1)\n\ndef test_hangs():\n    {body}\n"
    }
    hanging_id = "test_it.py::test_hangs"
    (step,) = run_plan(
        files, "pytest -s", stall_limits=lambda _, node_id: 0.5 if node_id == hanging_id else math.inf
    )
    assert (step.limit, step.report.interrupted) == (STALL_LIMIT, (hanging_id,))
    assert "test_it.py::test_slow" in step.test_seconds


def test_cancellation_ends_the_run(run_plan):
    class CancelledProgress(Unwatched):
        cancelled = True

    with pytest.raises(Cancelled):
        run_plan({}, "sleep 600", progress=CancelledProgress())
