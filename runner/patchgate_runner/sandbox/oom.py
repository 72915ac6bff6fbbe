"""Tells an OOM kill at the container's own memory limit from one that the host's memory pressure caused."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import msgspec

from patchgate_images.guest import frames
from patchgate_runner.faults import EngineFault
from patchgate_runner.runs import Plan
from patchgate_runner.sandbox.channel import Closed
from patchgate_runner.sandbox.container import Container

_REPORT_TIMEOUT_SECONDS = 10
_PAGE_BYTES = 4096
_SUPERVISOR_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class _OomReport:
    cause: Literal["container", "host", "unknown"]


def require_own_memory_limit(container: Container, plan: Plan) -> None:
    """After an OOM kill in `container`, raise EngineFault unless `plan.limits.memory` is shown to be the cause."""
    cause = _receive_oom_cause(container)
    if cause != "unknown":
        is_own_limit = cause == "container"
    elif container.get_cgroup_version() == 1:
        # The engine's event comes from the cgroup's OOM notification, which the host's OOM killer doesn't send.
        is_own_limit = container.ran_out_of_memory()
    else:
        # The engine's event comes from `oom_kill`, and the cgroup's counters went with the supervisor.
        is_own_limit = _estimate_tree_bytes(plan) + _SUPERVISOR_BYTES > plan.limits.memory
    if not is_own_limit:
        raise EngineFault(
            f"the OOM killer ended a process in container {container.id[:12]}, and nothing shows that the "
            f"container had reached its limit of {plan.limits.memory >> 20} MiB. The host may be out of memory"
        )


def _receive_oom_cause(container: Container) -> str:
    try:
        frame = container.channel.receive(_REPORT_TIMEOUT_SECONDS, most=4096)
    except Closed:  # the supervisor was killed too
        return "unknown"
    if frame is None or frame[0] != frames.OOM_KILL:
        return "unknown"
    return msgspec.json.decode(frame[1], type=_OomReport).cause


def _estimate_tree_bytes(plan: Plan) -> int:
    """The memory that the tree's files take in a tmpfs."""
    entries = plan.snapshot.with_changes(plan.changes).files.values()
    return sum(-(-entry.size // _PAGE_BYTES) * _PAGE_BYTES for entry in entries)
