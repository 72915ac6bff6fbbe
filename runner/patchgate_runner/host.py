"""What this host has to give, and the settings that follow from it."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from patchgate_runner.gate import MIB, Limits

_RESERVE = 256 * MIB
"""For the runner, the engine and the system."""


@dataclass(frozen=True, slots=True)
class Host:
    cpus: int
    memory: int

    @property
    def room(self) -> int:
        """The memory that running containers may be promised in all."""
        return max(Limits().memory, self.memory - max(_RESERVE, self.memory // 10))

    @property
    def slots(self) -> int:
        return min(self.cpus, self.room // Limits().memory)

    @property
    def pool_size(self) -> int:
        return min(max(3, self.cpus), self.room // Limits().memory)


def this_host(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> Host:
    process = psutil.Process()
    cpus = [len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1]
    memory = [psutil.virtual_memory().total]
    for folder in _cgroups(groups, root):
        memory += _numbers(folder, "memory.max") + _numbers(folder, "memory.limit_in_bytes")
        quota = _numbers(folder, "cpu.max") or _numbers(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota:
            cpus.append(math.ceil(quota[0] / quota[1]))
    return Host(min(cpus), min(memory))


def _cgroups(groups: Path, root: Path) -> list[Path]:
    """This process's cgroups, v1 or v2, and those above them, whose limits bind it too."""
    folders = []
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        folders += [root / controllers / level for level in (own, *own.parents)]
    return folders


def _numbers(folder: Path, *names: str) -> list[int]:
    """Empty where there is no limit."""
    with suppress(OSError):
        words = [word for name in names for word in (folder / name).read_text().split()]
        if all(map(str.isdecimal, words)):
            return list(map(int, words))
    return []
