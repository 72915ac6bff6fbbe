import json

from patchgate.results import Result, StepResult, Verdict
from patchgate.trials import TRIALS, conclude


def test_doctor_proves_each_limit(cli):
    done = cli("doctor", "--json")
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert [finding for finding in findings if not finding["ok"]] == []
    assert {"memory", "cpus", "pids", "disk", "output", "timeout"} < {finding["name"] for finding in findings}
    assert done.returncode == 0


def test_doctor_says_how_to_get_an_engine(cli, start_runner, tmp_path):
    runner = start_runner(env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    done = cli("doctor", env=runner.client_env)
    assert done.returncode == 6
    assert done.stdout.startswith("FAILED engine") and "systemctl" in done.stdout


def test_doctor_is_not_content_with_a_limit_that_let_its_trial_through():
    unhindered = Result("", Verdict.PASS, steps=(StepResult("trial", "baseline", 0, "", 1, 1, 1),))
    for trial in TRIALS:
        finding = conclude(trial, unhindered)
        assert (finding.ok, bool(finding.advice)) == (not trial.stopped, trial.stopped)
