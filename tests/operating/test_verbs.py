import json
import subprocess

import pytest

from support.gates import BROKEN_CALC, PROJECT, TEST_ADD, spec
from support.runner import PATCHGATE, environment


def test_an_ended_check_is_listed_shown_and_exported(cli, judge):
    result = judge(PROJECT, {"calc.py": BROKEN_CALC}, label="minus\x1b[2J\nsign")
    _, row = cli("history", "-n", 1).stdout.splitlines()
    assert row.split()[0::3] == [result.id, "fail", "minus\\x1b[2J\\nsign"]
    assert result.id not in cli("history", "--verdict", "pass").stdout
    exported = [
        json.loads(line)
        for line in cli("history", "--all", "--json", "--verdict", "fail").stdout.splitlines()
    ]
    assert exported[0] == json.loads(cli("show", result.id, "--json").stdout)
    assert exported[0]["result"]["reasons"][0]["tests"] == [TEST_ADD]

    shown = cli("show", result.id)
    assert (shown.returncode, shown.stdout[:4], TEST_ADD in shown.stdout) == (0, "FAIL", True)
    assert cli("show", result.id, "--diff").stdout.encode() == result.diff
    lines = cli("logs", result.id).stdout.splitlines()
    assert any(line.startswith("candidate ") and "1 failed" in line for line in lines)
    assert "already ended: fail" in cli("cancel", result.id).stdout


def test_a_running_check_is_followed_until_it_is_cancelled(cli, client, runner, make_repo):
    check = client.submit(make_repo(spec(r"printf 'one\033[2J\ntwo'; sleep 280")))
    command, variables = [*PATCHGATE, "logs", "-f", check.id], environment(runner.client_env)
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert follower.stdout.readline() == "baseline s1 | one\\x1b[2J\n"
            assert "Add -f" in cli("logs", check.id).stderr
            assert "is running" in cli("show", check.id).stdout
        finally:
            assert cli("cancel", check.id).stdout == f"Check {check.id} is cancelled.\n"
        assert follower.stdout.read() == "baseline s1 | two\n"
    assert follower.returncode == 0


@pytest.mark.parametrize("verb", ["show", "logs", "cancel"])
def test_an_unknown_id_is_a_usage_error(cli, verb):
    done = cli(verb, "nothing")
    assert (done.returncode, "no check with the id" in done.stderr) == (2, True)
