"""Workers, servers and Temporal that fail, one at a time."""

import signal
import sys
import time

import psutil

from support.cluster import NO_ENGINE
from support.gates import eventually, ruling, spec
from support.serving import call


def attempts(cluster, check_id):
    lines = "".join(worker.log for worker in cluster.workers).splitlines()
    return sum("began attempt" in line and check_id in line for line in lines)


def test_cancel_ends_the_step_and_the_workflow(runner, client, submit):
    seconds = f"280.{time.time_ns()}"

    def sleeping():
        return any(each.info["cmdline"] == ["sleep", seconds] for each in psutil.process_iter(["cmdline"]))

    check_id = submit(client, f"sleep {seconds}")
    eventually(sleeping)
    client.cancel(check_id)
    eventually(lambda: not sleeping())
    eventually(lambda: "WORKFLOW_EXECUTION_COMPLETED" in str(runner.temporal.history(check_id)))


def test_only_an_error_is_tried_again(runner, client, submit, judge):
    red = client.wait(submit(client, "false"))
    assert (red.verdict, attempts(runner, red.id)) == ("inconclusive", 1)
    broken = judge(spec("true", environment={"lock": "needs.txt"}) | {"needs.txt": "-e ./classified\n"})
    assert (ruling(broken), attempts(runner, broken.id)) == (("error", "environment"), 3)
    assert "needs.txt" in broken.reasons[0].message
    assert "needs.txt" not in str(runner.temporal.history(broken.id))


def test_a_check_outwaits_a_worker_without_an_engine_and_the_loss_of_its_workflow(cluster, submit, temporal):
    idle = cluster.add_worker(env=NO_ENGINE)
    with cluster.client() as client:
        check_id = submit(client, "true")
        eventually(lambda: "until a Docker engine answers" in idle.log)
        assert call(idle, "/healthz").status_code == 503
        eventually(lambda: check_id in temporal.cli("workflow", "list"))
        temporal.cli("workflow", "terminate", "-w", f"check-{check_id}")
        cluster.add_worker()
        assert client.wait(check_id).verdict == "pass"
    assert check_id not in idle.log


def test_a_frozen_workers_check_goes_to_another(start_runner, submit, await_output, holder):
    cluster = start_runner("--heartbeat-timeout", "3s", workers=2)
    with cluster.client() as client:
        check_id = submit(client, "echo begun; sleep 1; cat /proc/sys/kernel/random/uuid")
        await_output(client, check_id, b"begun")
        frozen = holder(cluster, check_id)
        frozen.signal(signal.SIGSTOP)
        result = client.wait(check_id)
        frozen.signal(signal.SIGCONT)
        eventually(lambda: "its attempt" in frozen.log)
        assert result.verdict == "pass" and client.get(check_id).result == result


def test_a_timeout_during_a_short_freeze_is_not_believed(cluster, submit, await_output):
    worker = cluster.add_worker()
    with cluster.client() as client:
        check_id = submit(client, "echo begun; sleep 280", timeout="3s")
        await_output(client, check_id, b"begun")
        worker.signal(signal.SIGSTOP)
        time.sleep(2.5)
        worker.signal(signal.SIGCONT)
        eventually(lambda: attempts(cluster, check_id) > 1)
    assert "stood still" in worker.log


def test_a_check_goes_on_while_the_server_restarts(cluster, submit, await_output):
    cluster.add_worker()
    with cluster.client() as client:
        check_id = submit(client, "echo begun; sleep 2")
        await_output(client, check_id, b"begun")
        cluster.restart()
        assert (client.wait(check_id).verdict, attempts(cluster, check_id)) == ("pass", 1)


def test_a_stopping_worker_finishes_or_hands_back(cluster, submit, await_output):
    first = cluster.add_worker("--slots", "2", "--drain", "10m")
    with cluster.client() as client:
        short, long = (submit(client, f"echo begun; sleep {seconds}") for seconds in (2, 280))
        for check_id in (long, short):
            await_output(client, check_id, b"begun")
        first.signal(signal.SIGTERM)
        assert client.wait(short).verdict == "pass"
        first.signal(signal.SIGTERM)
        assert first.process.wait(60) == 0
        second = cluster.add_worker()
        eventually(lambda: long in second.log)
        assert client.cancel(long).state == "cancelled" and short not in second.log


def test_a_check_that_no_worker_survives_ends_as_an_error(cluster, submit):
    failing = (
        "import patchgate.cli, patchgate_runner.cluster.attempts as attempts;"
        "attempts.evaluate = None; patchgate.cli.main()"
    )
    cluster.add_worker(program=(sys.executable, "-c", failing))
    with cluster.client() as client:
        result = client.wait(submit(client, "true"))
    assert (ruling(result), attempts(cluster, result.id)) == (("error", "internal"), 5)


def test_a_gate_too_large_for_the_worker_is_named(cluster, submit):
    cluster.add_worker("--memory", "1GiB")
    with cluster.client() as client:
        result = client.wait(submit(client, "true", memory="8GiB"))
    assert ruling(result) == ("error", "environment") and "memory" in result.reasons[0].message
