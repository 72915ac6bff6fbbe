"""`patchgate watch`, tick by tick, with a scripted endpoint, a webhook on loopback and real containers."""

import json
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from patchgate.loop.disk import holding
from patchgate.loop.jobs import Job
from patchgate.loop.journal import Round
from patchgate.loop.models.model import Reply
from patchgate.loop.referee import Ruling
from patchgate.loop.rounds import Ending
from patchgate.loop.watch.changes import job_changes, model_changes
from patchgate.loop.watch.history import Memory
from support import repos
from support.gates import eventually, spec
from support.models import BREAKING, GOOD, GOOD_CALC, INAPPLICABLE, completion, refusal
from support.runner import PATCHGATE, environment

TAKEN = (200, {}, {})


def metric(work, name):
    families = text_string_to_metric_families((work.out / "metrics.prom").read_text())
    return next(sample.value for family in families for sample in family.samples if sample.name == name)


def reports(work):
    return [json.loads(path.read_bytes()) for path in sorted(work.out.glob("*/report.json"))]


def test_a_history_with_a_flip_raises_exactly_one_alert(bench, scripted, client):
    work, hook = bench(), scripted(TAKEN, TAKEN)
    model = scripted(
        completion(GOOD), refusal(401), completion(BREAKING), completion(INAPPLICABLE), completion(GOOD)
    )
    ticks = []
    for _ in range(5):
        done = work.watch(model.settings(), "--once", "--webhook", hook.url)
        ticks.append((done.returncode, metric(work, "patchgate_watch_alert"), len(hook.requests)))
    assert ticks == [(0, 0, 0), (6, 0, 0), (1, 1, 1), (0, 0, 1), (0, 0, 1)]
    assert hook.requests[0].body["changes"] == ["job swap was green and is now fail (step_failed)"]
    assert metric(work, "patchgate_watch_alerts_total") == 1
    assert [row["round"] for row in work.rows()] == [1] * 4
    assert not any(client.get(row["check_id"]).result.cached for row in work.rows())
    shown = work.watch({}, "--show").stdout.splitlines()
    assert shown[2:5] == ["(baseline)  .....  pass", "swap        ._FR.  pass", "(alerts)      !"]


def test_a_golden_case_that_breaks_alerts_once_even_if_the_webhook_was_down(bench, scripted):
    cases = {"golden/hi.input.txt": "", "golden/hi.expected.txt": "hi\n", "greeting": "hi\n"}
    work = bench({"target": "notes"}, files=cases | spec({"run": "cat greeting", "cases": "golden"}))
    hook = scripted(refusal(503), TAKEN, TAKEN)
    env = {"MODEL_COMMAND": "echo noted", "PATCHGATE_WEBHOOK": hook.url}
    assert work.watch(env, "--once").returncode == 0
    (work.repo / "greeting").write_text("ho\n")
    assert [work.watch(env, "--once").returncode for _ in range(3)] == [1, 5, 5]
    refused, taken = hook.requests
    assert refused.body == taken.body
    assert taken.body["changes"] == ["the repo itself passed and now fails s1: hi"]


def test_a_job_that_is_applied_is_obsolete_and_costs_nothing(bench, scripted):
    work, model = bench(), scripted(completion(GOOD))
    assert work.watch(model.settings(), "--once").returncode == 0
    repos.write_files(work.repo, {"calc.py": GOOD_CALC})
    assert work.watch(model.settings(), "--once").returncode == 0
    assert [report["jobs"]["swap"]["outcome"] for report in reports(work)] == ["pass", "obsolete"]
    assert len(model.requests) == 1


def test_ticks_never_overlap(bench, scripted):
    work, model = bench(), scripted()
    with holding(work.out):
        done = work.watch(model.settings(), "--once")
    assert (done.returncode, model.requests, reports(work)) == (0, [], [])
    assert "skipped" in done.stderr


def test_cron_ticks_and_another_model_alerts(bench, scripted, runner):
    work, model = bench(), scripted(completion(INAPPLICABLE), completion(INAPPLICABLE, model="coder-2"))
    command = [*PATCHGATE, "watch", *work.arguments, "--history", work.out, "--cron", "* * * * * *"]
    with subprocess.Popen(command, env=environment(runner.client_env, model.settings())) as process:
        try:
            eventually(lambda: len(reports(work)) >= 2)
        finally:
            process.terminate()
    first, second, *_ = reports(work)
    assert first["changes"] == []
    assert second["changes"][0].endswith("returned coder-1 and now returns coder-2")
    assert work.watch(model.settings(), "--cron", "hourly").returncode == 2


def ending(outcome, source="main", model="m", prompt="p", cases=None, code="regression", **job):
    played = Round(Reply("", source, model), 1, ruling=Ruling(outcome, [code], "", cases=cases))
    return Ending(Job("a", prompt, **job), outcome, last=played)


@pytest.mark.parametrize(
    ("ticks", "alerts"),
    [
        (
            [ending("pass"), ending("rejected"), ending("fail"), ending("pass"), ending("fail")],
            [0, 1, 0, 0, 1],
        ),
        ([ending("fail"), ending("review"), ending("fail")], [0, 0, 1]),
        ([ending("pass"), ending("error"), ending("inconclusive"), ending("fail")], [0, 0, 0, 1]),
        ([ending("pass"), ending("fail", "spare", "other"), ending("pass")], [0, 0, 0]),
        ([ending("pass"), ending("fail", prompt="harder")], [0, 0]),
        ([ending("pass", model=name) for name in "abba"], [0, 1, 0, 1]),
        ([ending("fail", cases={"x": passed, "y": False}) for passed in (True, False, False)], [0, 1, 0]),
        ([ending("pass", cases={"x": True}), ending("fail", cases={"x": False})], [0, 1]),
        ([ending(it, code="baseline_failed", expect_fix=True) for it in ("pass", "inconclusive")], [0, 1]),
    ],
)
def test_what_is_news(ticks, alerts):
    memory = Memory()
    assert [len([*job_changes(memory, it), *model_changes(memory, [it])]) for it in ticks] == alerts
