import json
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from support.cluster import Cluster, Temporal
from support.gates import containers, eventually, spec

CHECKS = 100
HEARTBEAT_SECONDS = 4
VERDICTS = ("pass", "fail", "rejected", "pass", "rejected") + ("pass", "rejected") * 2 + ("rejected",)


def patch(number):
    old, new = {"pass": ("good", "good"), "fail": ("good", "bad"), "rejected": ("absent", "good")}[
        VERDICTS[number % 10]
    ]
    return f"--- a/state\n+++ b/state\n@@ -1 +1 @@\n-{old}\n+{new} {number}\n"


def test_every_check_gets_one_right_verdict_while_everything_fails(tmp_path, make_repo):
    repo = make_repo({"state": "good\n"} | spec("sleep 0.2; cat state; grep -q good state"))
    with (
        Temporal(tmp_path) as temporal,
        Cluster(
            temporal, tmp_path / "home", "--heartbeat-timeout", f"{HEARTBEAT_SECONDS}s", workers=0
        ) as cluster,
        cluster.client() as client,
        ThreadPoolExecutor(CHECKS) as watchers,
    ):
        killed, frozen = (cluster.add_worker("--slots", "3") for _ in range(2))
        ids = [client.submit(repo, patch(number)).id for number in range(CHECKS)]
        watched = [watchers.submit(client.wait, check_id) for check_id in ids]

        def after(count):
            eventually(lambda: sum(future.done() for future in watched) >= count, 300)
            assert not all(future.done() for future in watched)

        try:
            after(15)
            killed.kill()
            after(30)
            held = eventually(lambda: freeze_in_mid_check(frozen))
            time.sleep(HEARTBEAT_SECONDS)
            eventually(lambda: timed_out(temporal, held))
            frozen.signal(signal.SIGCONT)
            after(50)
            cluster.kill()
            cluster.start()
            after(70)
            temporal.kill()
            temporal.start()
            results = [future.result(300) for future in watched]
            killed.start()  # it sweeps the containers that it had made and not yet started
        finally:
            stored = [client.cancel(check_id).result for check_id in ids]  # leaves an ended check as it is

    assert [result.verdict for result in results] == [VERDICTS[number % 10] for number in range(CHECKS)]
    assert stored == results
    for number, result in enumerate(results):
        assert result.verdict == "rejected" or result.steps[-1].log_tail.endswith(f" {number}\n")
    ends = Counter(line["check"] for line in lines(cluster) if line["message"] == "done")
    assert set(ends.values()) == {1}
    assert "began attempt 2" in frozen.log
    eventually(lambda: not containers(killed) + containers(frozen))


def lines(process):
    return [json.loads(line) for line in process.log.splitlines()]


def freeze_in_mid_check(worker):
    """Gives the check's id. A worker that is between checks is let go."""
    worker.signal(signal.SIGSTOP)
    last_words = {line["check"]: line["message"] for line in lines(worker) if "check" in line}
    held = [check for check, message in last_words.items() if message.startswith("began")]
    if not held:
        worker.signal(signal.SIGCONT)
    return next(iter(held), None)


def timed_out(temporal, check):
    return "TIMEOUT_TYPE_HEARTBEAT" in temporal.cli(
        "workflow", "describe", "-w", f"check-{check}", "-o", "json"
    )
