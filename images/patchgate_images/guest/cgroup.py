"""The container's own limits and counters, under cgroup v1 or v2."""

from __future__ import annotations

import os

ROOT = "/sys/fs/cgroup"
_WATERMARK_TOLERANCE_BYTES = 1 << 20
"""The allocation that fails may be of several pages, so the peak usage can stay just below the limit."""


def _is_v2() -> bool:
    return os.path.exists(f"{ROOT}/cgroup.controllers")


def _read_words(v1_path: str, v2_path: str = "") -> list[bytes]:
    try:
        with open(f"{ROOT}/{v2_path if _is_v2() else v1_path}", "rb", buffering=0) as file:
            return file.read().split()
    except OSError:
        return []


def _read_number(v1_path: str, v2_path: str = "") -> int | None:
    words = _read_words(v1_path, v2_path)
    return int(words[0]) if words and words[0].isdigit() else None


def _read_counter(v1_path: str, v2_path: str, name: bytes) -> int:
    words = _read_words(v1_path, v2_path)
    return int(words[words.index(name) + 1]) if name in words else 0


def read_limits() -> dict[str, int | None]:
    """None where there is no limit: some engines accept one and then don't apply it."""
    return {
        "memory": _read_number("memory/memory.limit_in_bytes", "memory.max"),
        "pids": _read_number("pids/pids.max", "pids.max"),
        "cpu_quota": _read_number("cpu/cpu.cfs_quota_us", "cpu.max"),
    }


def count_oom_kills() -> int:
    """Processes killed by any OOM killer: this cgroup's, an ancestor's or the host's."""
    return _read_counter("memory/memory.oom_control", "memory.events", b"oom_kill")


def _count_own_oom_events() -> int:
    """Allocations that were about to fail at this cgroup's own limit. Only v2 counts them."""
    return _read_counter("memory/memory.oom_control", "memory.events", b"oom")


class LimitMonitor:
    """Watches the counters during one step. An OOM kill from before the step, in an idle container, is ignored."""

    def __init__(self) -> None:
        self._initial_oom_kills = count_oom_kills()
        self._initial_own_oom_events = _count_own_oom_events()

    def get_exceeded_limit(self) -> str:
        if count_oom_kills() > self._initial_oom_kills:
            return "memory"
        if _read_counter("pids/pids.events", "pids.events", b"max"):
            return "pids"
        return ""

    def get_oom_cause(self) -> str:
        """Return "container" for the cgroup's own limit, "host" for any other cause, or "unknown".

        v1 can only rule the limit out, since reclaimable page cache also takes the usage up to it. Its `failcnt`
        has that flaw too, and stays 0 when the equal memory+swap limit is the one that fails the charge.
        """
        if _is_v2():
            return "container" if _count_own_oom_events() > self._initial_own_oom_events else "host"
        peak_bytes = max(
            _read_number(f"memory/{counter}.max_usage_in_bytes") or 0
            for counter in ("memory", "memory.memsw")
        )
        limit_bytes = _read_number("memory/memory.limit_in_bytes") or 0
        return "host" if peak_bytes + _WATERMARK_TOLERANCE_BYTES < limit_bytes else "unknown"
