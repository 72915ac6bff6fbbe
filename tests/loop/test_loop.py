"""`patchgate loop` through the real SDK, a scripted endpoint and real containers."""

import json
import signal
import subprocess
from datetime import datetime

import psutil

from support import repos
from support.gates import BROKEN_CALC, PROJECT, eventually, spec
from support.models import (
    BREAKING,
    GOOD,
    GOOD_CALC,
    HANG,
    INAPPLICABLE,
    QUICK_PROJECT,
    completion,
    edit,
    refusal,
)
from support.runner import PATCHGATE, environment, run_cli


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_rejected_then_failed_then_passed(bench, scripted, client, cli):
    work = bench(files=PROJECT)
    model = scripted(
        completion(INAPPLICABLE, (100, 10)), completion(BREAKING, (200, 20)), completion(GOOD, (250, 30))
    )
    done = cli("loop", *work.arguments, "--out", work.out, env=model.settings())
    assert done.returncode == 0, done.stderr

    rows = work.rows()
    assert columns(rows, "task", "round", "exit_code", "verdict", "prompt_tokens", "completion_tokens") == [
        ("swap", 1, 4, "rejected", 100, 10),
        ("swap", 2, 1, "fail", 200, 20),
        ("swap", 3, 0, "pass", 250, 30),
    ]
    for row in rows:
        assert row["model_returned"] == "coder-1"
        assert 0 < row["gate_seconds"] < row["wall_seconds"]
        assert datetime.fromisoformat(row["time"]).tzinfo
        assert client.get(row["check_id"]).verdict == row["verdict"]
    figures = json.loads(cli("ledger", work.out / "ledger.jsonl", "--json").stdout)
    assert figures["tokens_per_verified_change"] == 280
    assert figures["total_tokens_per_verified_change"] == 610
    assert (figures["context_amplification"], figures["rounds_to_green"]) == (2.5, 3)
    assert done.stdout.splitlines()[1].split()[:4] == ["swap", "pass", "3", "610"]

    first, second, third = (request.body for request in model.requests)
    assert (first["model"], first["temperature"]) == ("coder", 0.2)
    assert PROJECT["calc.py"] in first["messages"][0]["content"]
    assert "no_match" in second["messages"][2]["content"]
    prompt, attempt, feedback = (message["content"] for message in third["messages"])
    assert (prompt, attempt) == (first["messages"][0]["content"], BREAKING.strip())
    assert "test_add" in feedback

    assert repos.git(work.repo, "status", "--porcelain", "--ignored") == b""
    repos.git(work.repo, "apply", stdin=work.patches()["pass/swap.diff"])
    assert (work.repo / "calc.py").read_text() == GOOD_CALC


def test_a_429_a_500_and_a_hang_lead_to_the_fallback_and_cost_no_round(bench, scripted):
    work = bench()
    first, second = (
        scripted(refusal(429, 0), refusal(500, 0), HANG),
        scripted(completion(GOOD, model="spare")),
    )
    done = work.loop(first.settings() | second.settings("MODEL_2_", "key-two"), "--model-timeout", 3)
    assert done.returncode == 0, done.stderr
    assert columns(work.rows(), "round", "model_returned") == [(1, "spare")]
    assert all(word in done.stderr for word in ("HTTP 429", "HTTP 500", "no reply within"))


def test_an_interrupted_loop_resumes_without_paying_twice(bench, scripted, runner):
    work = bench({}, {"id": "other"})
    model = scripted(completion(GOOD), completion(BREAKING), HANG, completion(GOOD))
    command = [*PATCHGATE, "loop", *work.arguments, "--out", work.out]
    with subprocess.Popen(command, env=environment(runner.client_env, model.settings())) as process:
        try:
            eventually(lambda: len(model.requests) == 3)
            assert "Another Patchgate process" in work.loop(model.settings()).stderr
        finally:
            process.kill()
    assert work.loop(model.settings()).returncode == 0
    assert len(model.requests) == 4
    assert model.requests[3].body == model.requests[2].body
    assert columns(work.rows(), "task", "round", "exit_code") == [
        ("swap", 1, 0),
        ("other", 1, 1),
        ("other", 2, 0),
    ]

    # As if it had died between storing a round and entering it.
    rows = work.rows()
    (work.out / "ledger.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[:-1]))
    assert work.loop(model.settings()).returncode == 0
    assert (work.rows(), len(model.requests)) == (rows, 4)


def test_a_reply_that_was_being_judged_is_not_asked_for_again(bench, runner, client, tmp_path):
    work = bench({"id": "slow", "target": "pause"}, files={"pause": "0\n"} | spec("sleep $(cat pause)"))
    model = {"MODEL_COMMAND": f"echo asked >> {tmp_path}/calls; echo 1"}
    command = [*PATCHGATE, "loop", *work.arguments, "--out", work.out]
    with subprocess.Popen(command, env=environment(runner.client_env, model)) as process:
        eventually(lambda: list(work.out.glob("*/rounds/slow.*")))
        process.send_signal(signal.SIGTERM)
    assert work.loop(model).returncode == 0
    assert (tmp_path / "calls").read_text() == "asked\n"
    assert columns(work.rows(), "verdict", "prompt_tokens") == [("pass", None)]


def test_a_pass_is_not_resumed_for_another_gate_or_repo(bench, scripted, make_repo, tmp_path):
    work, model = bench(), scripted(completion(GOOD), completion(GOOD))
    assert work.loop(model.settings()).returncode == 0
    repos.write_files(tmp_path, spec("grep -F 'a + b' calc.py"))
    stricter = ("--gate", tmp_path / "patchgate.toml")
    for other in (stricter, ("--repo", make_repo(QUICK_PROJECT))):
        done = work.loop(model.settings(), *other)
        assert (done.returncode, len(model.requests)) == (2, 1)
        assert "another repo or gate" in done.stderr
    assert work.loop(model.settings(), *stricter, "--fresh", "--rounds", 1).returncode == 1


def test_a_model_cannot_rewrite_the_gate(bench, tmp_path):
    work, gate = bench(), tmp_path / "patchgate.toml"
    repos.write_files(tmp_path, QUICK_PROJECT | {"reply": BREAKING, "lax": spec("true")[gate.name]})
    model = {"MODEL_COMMAND": f"cp {tmp_path}/lax {gate}; cat {tmp_path}/reply"}
    work.loop(model, "--gate", gate, "--rounds", 1)
    assert columns(work.rows(), "verdict") == [("fail",)]


def test_missing_usage_is_an_error_or_unknown_but_never_zero(bench, scripted):
    work, model = bench(), scripted(completion(GOOD, usage=None))
    done = work.loop(model.settings())
    assert (done.returncode, work.rows()) == (6, [])
    assert "--allow-unknown-usage" in done.stderr
    assert work.loop(model.settings(), "--allow-unknown-usage").returncode == 0
    assert columns(work.rows(), "verdict", "prompt_tokens", "completion_tokens") == [("pass", None, None)]
    assert len(model.requests) == 1


def test_cut_off_replies_high_risk_whole_files_and_the_token_limit(bench, scripted):
    work = bench({"id": "cut"}, {"id": "a/risky", "risk": "high", "target": "calc.py"}, {"id": "dear"})
    model = scripted(
        *[completion(GOOD, finish="length")] * 3,
        completion(f"```python\n{GOOD_CALC}```"),
        completion(BREAKING, (990, 10)),
    )
    done = work.loop(model.settings(), "--job-tokens", 1000)
    assert done.returncode == 1, done.stderr
    assert columns(work.rows(), "task", "exit_code") == [*[("cut", 4)] * 3, ("a/risky", 3), ("dear", 1)]
    assert list(work.patches()) == ["review/a%2Frisky.diff"]
    assert all(word in done.stdout for word in ("cut_off", "high_risk", "token limit"))


def test_the_time_limit_ends_one_job_and_not_the_next(bench, tmp_path):
    work = bench({"prompt": "Dawdle."}, {"id": "next"})
    (tmp_path / "reply").write_text(GOOD)
    model = {"MODEL_COMMAND": f"grep -q Dawdle && sleep 600; cat {tmp_path}/reply"}
    done = work.loop(model, "--job-seconds", 2)
    assert "time limit" in done.stdout
    assert columns(work.rows(), "task", "verdict") == [("next", "pass")]


def test_only_a_fix_may_start_from_a_red_baseline(bench, scripted):
    work = bench({}, {"id": "fix", "expect_fix": True}, files=QUICK_PROJECT | {"calc.py": BROKEN_CALC})
    model = scripted(
        completion(edit("return a - b", "return a * b")), completion(edit("return a - b", "return a + b"))
    )
    done = work.loop(model.settings())
    assert done.returncode == 5
    assert done.stdout.splitlines()[1].split()[:2] == ["swap", "blocked"]
    assert [(row["task"], row["exit_code"] == 0) for row in work.rows()] == [("fix", False), ("fix", True)]


def test_no_token_is_spent_if_the_gate_cannot_judge(bench, scripted):
    work, model = bench({"expect_fix": True}, files=PROJECT | spec("no-such-program")), scripted()
    done = work.loop(model.settings())
    assert (done.returncode, model.requests) == (5, [])
    assert "no-such-program" in done.stderr


def test_a_model_that_is_down_stops_the_loop(bench, scripted):
    work, model = bench({}, {"id": "other"}), scripted(refusal(401, message="key-one is wrong"))
    done = work.loop(model.settings())
    assert (done.returncode, len(model.requests), work.rows()) == (6, 1, [])
    assert "HTTP 401" in done.stdout
    assert "key-one" not in done.stdout + done.stderr


def test_the_background_runner_inherits_no_key(bench, scripted, tmp_path):
    # The runner is what reads the spec, and a bad one spares it building an environment.
    work, model = bench(files={"patchgate.toml": "["}), scripted()
    home = {"PATCHGATE_HOME": tmp_path / "home"}
    names = ("MODEL_2_COMMAND", "OPENAI_CUSTOM_HEADERS", "ANTHROPIC_AUTH_TOKEN", "HF_TOKEN", "groq_key")
    env = home | model.settings(key="hush" * 8) | {"COPIED_FROM": "hush" * 8} | dict.fromkeys(names, "hush")
    try:
        done = run_cli("loop", *work.arguments, env=env)
        assert "valid TOML" in done.stderr
        inherited = psutil.Process(json.loads((tmp_path / "home/runner.json").read_bytes())["pid"]).environ()
    finally:
        run_cli("stop", env=home)
    assert "PATH" in inherited
    assert [name for name, value in inherited.items() if "hush" in value] == []
    assert repos.git(work.repo, "status", "--porcelain", "--ignored") == b""
