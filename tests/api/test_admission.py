"""What a runner takes on, in what order, and what it refuses."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import pytest

from patchgate.checks import CheckRequest
from patchgate.errors import InvalidRequest
from patchgate.results import Result, Verdict
from patchgate.tree import FILE, Entry, Tree
from patchgate_runner.callers import Caller
from patchgate_runner.host import Host, this_host
from patchgate_runner.jobs.places import QueueFull
from patchgate_runner.jobs.record import Record
from patchgate_runner.jobs.workers import Workers
from patchgate_runner.storage.checks import CheckTable
from support.gates import HARMLESS, containers, eventually, ruling, spec
from support.runner import Runner

MIB = 1 << 20


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    options = ("--memory", "1GiB", "--slots", "2", "--queue", "4", "--pool-idle", "2s")
    with Runner(tmp_path_factory.mktemp("small"), *options) as runner:
        yield runner


@pytest.mark.parametrize(
    ("cpus", "mib", "slots", "pool"), [(1, 960, 1, 1), (4, 2048, 3, 3), (8, 32768, 8, 8), (2, 512, 1, 1)]
)
def test_slots_and_pool_follow_the_host(cpus, mib, slots, pool):
    host = Host(cpus, mib * MIB)
    assert (host.slots, host.pool_size) == (slots, pool)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/a/b",
            {
                "a/memory.max": 64 * MIB,
                "a/b/memory.max": "max",
                "a/b/cpu.max": "50000 100000",
                "cpu.max": "max 1",
            },
        ),
        (
            "4:memory:/seen/from/outside\n3:cpu,cpuacct:/a",
            {
                "memory/memory.limit_in_bytes": 64 * MIB,
                "cpu,cpuacct/a/cpu.cfs_quota_us": 100000,
                "cpu,cpuacct/a/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
        ),
    ],
)
def test_a_cgroups_limits_bind_like_the_hosts(make_repo, groups, files):
    root = make_repo({path: f"{text}\n" for path, text in (files | {"own": groups}).items()}, git=False)
    assert this_host(root / "own", root) == Host(1, 64 * MIB)


def test_tokens_take_turns_and_none_fills_the_queue(tmp_path):
    order, all_done = [], threading.Semaphore(0)

    def evaluate(_id, owner, *_):
        order.append(owner)
        return Result("", Verdict.PASS)

    workers = Workers(evaluate, slots=1)
    with closing(CheckTable(tmp_path / "checks.sqlite")) as table:
        record = Record(table, workers.dispatch, lambda _: all_done.release(), bound=8)
        for name, places in (("a", 4), ("b", 2), ("c", 1)):
            requests = [CheckRequest("0" * 64, request_id=str(number)) for number in range(places + 1)]
            ids = [record.submit(Caller(name), request).id for request in requests[:-1]]
            with pytest.raises(QueueFull):
                record.submit(Caller(name), requests[-1])
            assert record.submit(Caller(name), requests[0]).id == ids[0]
        with workers.running(record):
            assert all(all_done.acquire(timeout=60) for _ in range(7))
    assert "".join(order) == "abcabaa"


def test_a_full_queue_gives_a_hint_that_the_client_follows(small, connect, make_repo):
    api = connect(small)
    held = [api.submit_command(f"sleep 600 # {number}").id for number in range(2)]
    with pytest.raises(grpc.RpcError) as raised:
        api.submit_command("true")
    assert raised.value.code().name == "RESOURCE_EXHAUSTED"
    assert dict(raised.value.trailing_metadata())["grpc-retry-pushback-ms"] == "1000"
    with small.client() as client, ThreadPoolExecutor() as threads:
        waiting = threads.submit(client.check, make_repo(spec("true")))
        with pytest.raises(TimeoutError):
            waiting.result(2)
        for check_id in held:
            api.cancel(check_id)
        assert ruling(waiting.result()) == ("pass",)


def test_runs_that_dont_fit_in_memory_together_wait_at_no_cost(small, judge_on):
    gate = spec("date +%s.%N; sleep 3; date +%s.%N", limits={"memory": "700MiB", "timeout": "5500ms"})
    result = judge_on(small, gate, HARMLESS)
    first, second = sorted([float(time) for time in step.log_tail.split()] for step in result.steps)
    assert ruling(result) == ("pass",) and first[1] < second[0]
    eventually(lambda: not containers(small))  # the pool empties when it isn't used


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (
            spec("true", limits={"memory": "2GiB"}),
            "line 2: 'limits.memory' is over this runner's ceiling of 768MiB",
        ),
        (spec("true", limits={"timeout": "3h"}), "ceiling of 7200s"),
        (spec("true", limits={"pids": 100_000}), "ceiling of 4096"),
        (spec(*["true"] * 201), "more than 200"),
    ],
)
def test_a_gate_over_a_ceiling_is_refused(small, judge_on, gate, message):
    with pytest.raises(InvalidRequest, match=message):
        judge_on(small, gate)


def test_a_patch_cant_raise_a_limit_over_its_ceiling(small, judge_on):
    result = judge_on(small, spec("true"), spec("true", limits={"memory": "64GiB"}), accept="needs more")
    assert result.verdict != "pass" and "ceiling" in result.reasons[0].message


def test_a_snapshot_that_cant_fit_is_refused_by_its_listing_alone(small, connect, refusal):
    api, tree = connect(small), Tree({"data.bin": Entry(FILE, "0" * 64, 800 * MIB)})
    api.upload(tree.listing)
    assert "'data.bin'" in refusal("INVALID_ARGUMENT", api.submit, snapshot=tree.digest)


def test_a_request_over_the_message_limit_is_refused_and_not_retried(small, make_repo):
    with small.client() as client, pytest.raises(InvalidRequest, match="too large"):
        client.check(make_repo(spec("true")), gate=bytes(65 * MIB))
