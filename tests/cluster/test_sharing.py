"""What workers get from the server, and what Temporal never sees."""

import base64
import json
import os
import re
import uuid

import patchgate
from environment.conftest import default_image, engine, image_for, index, serve, unique  # noqa: F401
from patchgate_runner.host import this_host
from support.gates import HARMLESS, eventually, spec
from support.serving import call, new_token, scrape

RANDOM = "cat /proc/sys/kernel/random/uuid"


def baseline_log(result):
    return next(step.log_tail for step in result.steps if step.side == "baseline")


def test_workers_run_a_baseline_once_for_each_owner(cluster, make_repo, diff):
    workers = [cluster.add_worker("--slots", "2") for _ in range(2)]
    repo = make_repo(spec(f"{RANDOM}; test -e patched || sleep 2"))
    patches = [diff(repo, {"patched": f"{number}\n"}) for number in range(8)]
    with cluster.client() as client:
        together = [client.wait(check.id) for check in [client.submit(repo, patch) for patch in patches[:6]]]
        assert all("began attempt" in worker.log for worker in workers)
        assert {result.verdict for result in together} == {"pass"}
        (first,) = set(map(baseline_log, together))

        renewed = baseline_log(client.check(repo, patches[6], no_cache=True))
        again = [client.wait(check.id) for check in [client.submit(repo, patch) for patch in patches[:6]]]
        assert all(result.cached for result in again)
        assert set(map(baseline_log, again)) == {renewed} != {first}
    with patchgate.Client(cluster.address, token=new_token(cluster, "other")) as other:
        assert baseline_log(other.check(repo, patches[7])) not in (first, renewed)


def test_workers_install_the_same_versions_of_unlocked_dependencies(cluster, make_repo, index):  # noqa: F811
    name = index.unique
    index.publish(name, "1.0")
    index.tools()
    repo = make_repo({"requirements.txt": name} | spec(f"python -c 'import {name}; print({name}.VERSION)'"))
    cluster.add_worker()
    with cluster.client() as client:
        first = client.check(repo)
        cluster.workers[0].stop()
        index.publish(name, "2.0")
        successor = cluster.add_worker()
        second = client.check(repo, no_cache=True)
        successor.stop()  # its containers hold the image, which `index` removes
    assert (first.verdict, second.verdict) == ("pass", "pass"), (first.reasons, second.reasons)
    assert baseline_log(first).strip() == baseline_log(second).strip() == "1.0"
    assert first.manifest.image == second.manifest.image


def test_a_workers_copies_are_verified_and_bounded(cluster, make_repo):
    worker = cluster.add_worker()
    fetches = ("patchgate_grpc_calls_total", "OK", "FetchBlobs")
    before = scrape(cluster).get(fetches, 0)
    files = {"large": os.urandom(5 << 20), "empty": ""} | {f"small/{n}": f"{n:01000}" for n in range(1500)}
    repo = make_repo(files | spec("sha256sum large empty; cat small/* | sha256sum"), git=False)
    large = worker.home / "data/blobs/large"
    with cluster.client() as client:
        first = client.check(repo)
        (copy,) = large.iterdir()
        assert copy.read_bytes() == files["large"] and copy.name in baseline_log(first)
        assert scrape(cluster)[fetches] == before + 2

        copy.write_bytes(bytes(5 << 20))
        cold = (
            repo / "patchgate.toml"
        ).read_bytes() + b"[limits]\npids = 78\n"  # no container is ready for it
        assert baseline_log(client.check(repo, gate=cold)) == baseline_log(first)
        assert copy.read_bytes() == files["large"]

        worker.stop()
        worker.command += ["--disk-budget", "2MiB"]
        worker.start()
        eventually(lambda: not any(large.iterdir()))
        assert baseline_log(client.check(repo, no_cache=True)) == baseline_log(first)


def test_a_result_of_many_pieces_arrives_whole(judge):
    text = "".join(f"{number:099}\n" for number in range(30_000))
    result = judge(spec("true"), {"added.txt": text})
    assert result.steps and result.diff.count(b"\n+0") == 30_000


def test_temporal_sees_only_the_id(runner, client, judge, temporal):
    secret = uuid.uuid4().hex
    files = {f"{secret}.txt": secret} | spec(f"echo {secret}", environment={"env": {"NAME": secret}})
    result = judge(files, {"new": secret}, label=secret)
    assert result.verdict == "pass"
    eventually(lambda: "WORKFLOW_EXECUTION_COMPLETED" in str(temporal.history(result.id)))
    history = json.dumps(temporal.history(result.id))
    payloads = {base64.b64decode(data).decode() for data in re.findall(r'"data": "([^"]*)"', history)}
    assert payloads == {f'"{result.id}"', "20.0", "true"}
    assert not any(secret.encode() in file.read_bytes() for file in temporal.folder.iterdir())


def test_metrics_and_the_web_page_show_a_workers_check(runner, judge):
    passes = ("patchgate_checks_total", "pass")
    before = {side: scrape(side).get(passes, 0) for side in (runner, *runner.workers)}
    result = judge(spec(f"echo {uuid.uuid4()}"), HARMLESS)
    assert "NOTES.md" in call(runner, f"/checks/{result.id}", runner.token).text
    for side, count in before.items():
        eventually(lambda side=side, count=count: scrape(side).get(passes, 0) > count)
        eventually(lambda side=side: call(side, "/healthz").status_code == 200)
    assert scrape(runner.workers[0])["patchgate_run_cache_lookups_total", "miss"] >= 2


def test_an_owner_never_gets_a_container_that_was_made_ready_for_another(runner, client, submit):
    def takes(outcome):
        return scrape(runner.workers[0]).get(("patchgate_pool_takes_total", outcome), 0)

    def hits_with(caller):
        before = takes("hit")
        assert caller.wait(submit(caller, "true", pids=77)).verdict == "pass"
        return takes("hit") - before

    eventually(lambda: hits_with(client))
    with patchgate.Client(runner.address, token=new_token(runner, "stranger")) as stranger:
        eventually(lambda: scrape(runner.workers[0])["patchgate_pool_containers",] == this_host().pool_size)
        assert not hits_with(stranger)
