"""An OOM kill is the patch's doing only if the container reached its own memory limit."""

from contextlib import closing
from types import SimpleNamespace

import docker
import pytest

from patchgate_images.guest import cgroup, frames
from patchgate_runner.faults import EngineFault
from patchgate_runner.gate import MIB, Limits
from patchgate_runner.runs import Plan
from patchgate_runner.sandbox import container as container_module
from patchgate_runner.sandbox.channel import Closed
from patchgate_runner.sandbox.oom import require_own_memory_limit
from support.gates import PROJECT, eventually
from support.repos import write_files
from support.trees import tree_of

LIMIT_BYTES = 64 * MIB
ALLOCATE_200_MIB = "python -c 'data = b\"x\" * (200 << 20)'"


def render_v2_counters(oom=0, oom_kill=0, reclaim_count=0):
    events = f"low 0\nhigh 0\nmax {reclaim_count}\noom {oom}\noom_kill {oom_kill}\noom_group_kill 0\n"
    return {"cgroup.controllers": "cpu memory pids\n", "memory.events": events}


def render_v1_counters(oom_kill=0, peak_bytes=MIB, swap_peak_bytes=MIB):
    return {
        "memory/memory.oom_control": f"oom_kill_disable 0\nunder_oom 0\noom_kill {oom_kill}\n",
        "memory/memory.limit_in_bytes": f"{LIMIT_BYTES}\n",
        "memory/memory.max_usage_in_bytes": f"{peak_bytes}\n",
        "memory/memory.memsw.max_usage_in_bytes": f"{swap_peak_bytes}\n",
    }


@pytest.mark.parametrize(
    ("before", "after", "expected_cause"),
    [
        (render_v2_counters(), render_v2_counters(oom=1, oom_kill=1, reclaim_count=40), "container"),
        (render_v2_counters(), render_v2_counters(oom_kill=1), "host"),
        (render_v2_counters(), render_v2_counters(oom_kill=1, reclaim_count=40), "host"),
        (render_v2_counters(oom=1, oom_kill=1), render_v2_counters(oom=1, oom_kill=2), "host"),
        (render_v2_counters(), render_v2_counters(reclaim_count=40), None),
        (render_v2_counters(oom_kill=1), render_v2_counters(oom_kill=1), None),
        (render_v1_counters(), render_v1_counters(oom_kill=1, peak_bytes=LIMIT_BYTES // 2), "host"),
        (render_v1_counters(), render_v1_counters(oom_kill=1, peak_bytes=LIMIT_BYTES - 4096), "unknown"),
        (render_v1_counters(), render_v1_counters(oom_kill=1, swap_peak_bytes=LIMIT_BYTES), "unknown"),
        (render_v1_counters(), render_v1_counters(peak_bytes=LIMIT_BYTES), None),
    ],
)
def test_counter_files_give_the_cause_of_a_kill(tmp_path, monkeypatch, before, after, expected_cause):
    monkeypatch.setattr(cgroup, "ROOT", str(tmp_path))
    write_files(tmp_path, before)
    monitor = cgroup.LimitMonitor()
    write_files(tmp_path, after)

    cause = monitor.get_oom_cause() if monitor.get_exceeded_limit() == "memory" else None

    assert cause == expected_cause


@pytest.mark.parametrize(
    ("cgroup_version", "reported_cause", "has_engine_event", "tree_bytes", "is_own_limit"),
    [
        (2, "container", True, 0, True),
        (2, "host", True, 0, False),
        (2, None, True, 0, False),
        (2, None, True, LIMIT_BYTES, True),
        (1, "host", True, 0, False),
        (1, "unknown", True, 0, True),
        (1, "unknown", False, 0, False),
        (1, None, True, 0, True),
    ],
)
def test_a_kill_without_evidence_of_the_own_limit_is_an_engine_fault(
    cgroup_version, reported_cause, has_engine_event, tree_bytes, is_own_limit
):
    """A `reported_cause` of None means that the supervisor was killed."""

    def receive_frame(*_, **__):
        if reported_cause is None:
            raise Closed
        return frames.OOM_KILL, f'{{"cause": "{reported_cause}"}}'.encode()

    container = SimpleNamespace(
        id="0123456789abcdef",
        channel=SimpleNamespace(receive=receive_frame),
        get_cgroup_version=lambda: cgroup_version,
        ran_out_of_memory=lambda: has_engine_event,
    )
    plan = Plan(None, Limits(memory=LIMIT_BYTES), (), tree_of({"data": bytes(tree_bytes)}, {}), {}, ())

    if is_own_limit:
        require_own_memory_limit(container, plan)
    else:
        with pytest.raises(EngineFault, match="The host may be out of memory"):
            require_own_memory_limit(container, plan)


@pytest.fixture
def small_parent_cgroup(harness, monkeypatch):
    """Nest new containers in another's cgroup of 96 MiB, which stands for a host that runs out of memory."""
    with closing(docker.from_env()) as client:
        info = client.info()
        if (info["CgroupDriver"], info.get("CgroupVersion")) != ("cgroupfs", "1"):
            pytest.skip("only cgroup v1 with the cgroupfs driver can nest one container in another")
        image_id = harness.create_plan({}, {}, "true").image.id
        limits = {"mem_limit": 96 * MIB, "memswap_limit": 96 * MIB}
        parent = client.containers.run(
            image_id, "sleep 600", detach=True, network_mode="none", cgroup_parent="/docker", **limits
        )
        create_settings = container_module._settings

        def create_nested_settings(*args):
            settings = create_settings(*args)
            settings["host_config"]["CgroupParent"] = f"/docker/{parent.id}"
            return settings

        monkeypatch.setattr(container_module, "_settings", create_nested_settings)
        yield
        parent.remove(force=True)


@pytest.mark.parametrize("command", [ALLOCATE_200_MIB, f"{ALLOCATE_200_MIB}; true"])
def test_a_step_killed_below_its_limit_is_an_engine_fault(harness, small_parent_cgroup, command):
    plan = harness.create_plan({}, {}, command, memory=512 * MIB)
    with harness.open_sandbox(pool_size=0) as sandbox, pytest.raises(EngineFault, match="OOM killer"):
        harness.run_plan(sandbox, plan)


@pytest.mark.parametrize(
    ("file_bytes", "command"),
    [(0, ALLOCATE_200_MIB), (0, "cat /dev/zero > data"), (100 * MIB, "true"), (100 * MIB, "pytest")],
    ids=["heap", "written file", "tree", "tree with a preloaded command"],
)
def test_a_run_killed_at_its_limit_reports_the_memory_limit(harness, file_bytes, command):
    plan = harness.create_plan({"input": bytes(file_bytes)}, {}, command, memory=LIMIT_BYTES)
    with harness.open_sandbox(pool_size=0) as sandbox:
        step_run, _ = harness.run_plan(sandbox, plan)
    assert step_run.limit == "memory"


def test_a_preloaded_process_killed_while_idle_is_started_again(harness):
    plan = harness.create_plan(PROJECT, {}, "pytest")
    with harness.open_sandbox(pool_size=1) as sandbox, closing(docker.from_env()) as client:
        harness.run_plan(sandbox, plan)
        eventually(lambda: len(sandbox.pool))
        idle = client.containers.get(sandbox.pool._ready[0].container.id)
        kill_stopped = "kill -KILL $(grep -l '^State:.T' /proc/[0-9]*/status | cut -d/ -f3)"
        eventually(lambda: idle.exec_run(["sh", "-c", kill_stopped], user="1000").exit_code == 0)

        step_run, _ = harness.run_plan(sandbox, plan)

        assert (step_run.exit_code, step_run.limit, sandbox.pool.takes["hit"]) == (0, "", 1)
