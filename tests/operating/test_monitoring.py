import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
import requests

import patchgate
from patchgate.errors import NotFound, Unauthenticated
from support.gates import HARMLESS, eventually, spec
from support.runner import environment
from support.serving import call, port_of, scrape

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def program(name):
    found = shutil.which(name, path=f"{ROOT}/.tools/prometheus/usr/bin:{os.environ['PATH']}")
    assert found, f"`make test` installs {name}"
    return found


def promtool(*arguments, stdin=""):
    done = subprocess.run([program("promtool"), *arguments], input=stdin, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_metrics_follow_what_happens(start_runner, make_repo, diff):
    runner = start_runner()
    repo = make_repo({"run.sh": ""} | spec("sh run.sh", limits={"output": "1MiB"}))
    with runner.client() as client:
        for _ in range(2):
            client.check(repo, diff(repo, HARMLESS), label="unbounded")
        eventually(lambda: scrape(runner)["patchgate_pool_containers",])
        client.check(repo, diff(repo, {"run.sh": "yes\n"}))
        with pytest.raises(NotFound):
            client.get("unbounded")
        with patchgate.Client(runner.address, token="wrong") as stranger, pytest.raises(Unauthenticated):
            stranger.list()
        with grpc.insecure_channel(runner.address) as channel, pytest.raises(grpc.RpcError):
            channel.unary_unary("/patchgate.v1.CheckService/unbounded")(b"")
        client.submit(make_repo(spec("sleep 280")), label="unbounded")
        eventually(lambda: scrape(runner)["patchgate_checks_running",] == 1)
        found = scrape(runner)
        client.cancel(client.list()[0].id)

    expected = {
        ("patchgate_checks_total", "pass"): 2,
        ("patchgate_reasons_total", "output_limit", "fail"): 1,
        ("patchgate_limit_hits_total", "output"): 1,
        ("patchgate_phase_seconds_count", "queued"): 3,
        ("patchgate_grpc_calls_total", "NOT_FOUND", "GetCheck"): 1,
        ("patchgate_grpc_calls_total", "UNAUTHENTICATED", "ListChecks"): 1,
        ("patchgate_grpc_calls_total", "OK", "SubmitCheck"): 4,
        ("patchgate_checks_queued",): 0,
        ("patchgate_healthy",): 1,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["patchgate_run_cache_lookups_total", "hit"] >= 3
    assert min(found["patchgate_pool_takes_total", outcome] for outcome in ("hit", "miss")) >= 1
    assert 0 < found["patchgate_host_disk_free_bytes",] < found["patchgate_host_disk_bytes",]
    assert "unbounded" not in str(found)
    text = call(runner, "/metrics").text
    promtool("check", "metrics", stdin=text)

    offered = set(re.findall(r"^# TYPE (patchgate_\w+)", text, re.MULTILINE))
    assert {name for name in offered if name not in (ROOT / "docs/monitoring.md").read_text()} == set()
    used = (DEPLOY / "grafana/dashboard.json").read_text() + (DEPLOY / "prometheus/alerts.yml").read_text()
    assert {name.removesuffix("_bucket") for name in re.findall(r"patchgate_\w+", used)} <= offered


def test_each_alert_fires_when_it_should():
    promtool("test", "rules", Path(__file__).with_name("alerts.yml"))


@contextmanager
def prometheus(folder):
    """Gives a function that calls its API."""
    log = folder / "log"
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=samples"]
    with log.open("w") as output, requests.Session() as session:
        process = subprocess.Popen([*command, "--web.listen-address=127.0.0.1:0"], cwd=folder, stderr=output)
        try:
            eventually(lambda: "ready to receive" in log.read_text() or process.poll() is not None)
            address = eventually(lambda: re.search(r'"Listening on".* address=(\S+)', log.read_text()), 10)[1]
            session.trust_env = False

            def ask(path, **query):
                answer = session.get(f"http://{address}/api/v1/{path}", params=query).json()
                assert answer["status"] == "success", (query, answer)
                return answer["data"]

            yield ask
        finally:
            process.terminate()
            process.wait()


def test_prometheus_scrapes_over_tls_with_the_shipped_files(start_runner, make_repo, tmp_path):
    runner = start_runner("--http", "0.0.0.0:0")
    with runner.client() as client:
        client.check(make_repo(spec("true")))
    folder = Path(shutil.copytree(DEPLOY / "prometheus", tmp_path / "prometheus"))
    (folder / "patchgate").mkdir()
    variables = {"PATCHGATE_HOME": runner.home, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for _ in range(2):  # as after a second `compose up`
        share = [DEPLOY / "compose/share-credentials", folder / "patchgate", str(os.getuid())]
        subprocess.run(share, env=environment(variables), check=True)
    config = folder / "prometheus.yml"
    text = config.read_text().replace("runner:7601", f"127.0.0.1:{port_of(runner.http)}")
    config.write_text(text.replace("15s", "1s"))
    promtool("check", "config", config)

    with prometheus(folder) as ask:
        (passes,) = eventually(lambda: ask("query", query='patchgate_checks_total{verdict="pass"}')["result"])
        assert passes["value"][1] == "1"
        eventually(lambda: {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"})
        # Nothing has happened that these two would count.
        quiet = ("Reasons", "gRPC calls")
        for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                query = re.sub(r"\$__\w+", "1m", target["expr"]).replace("$instance", ".+")
                eventually(lambda: ask("query", query=query)["result"] or panel["title"] in quiet)  # noqa: B023
