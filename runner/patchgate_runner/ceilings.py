"""The most that a runner gives to one check."""

from __future__ import annotations

from dataclasses import dataclass

from patchgate_runner.gate import MIB, Limits
from patchgate_runner.host import Host

MOST_STEPS = 200
MOST_FILES = 500_000


@dataclass(frozen=True, slots=True)
class Ceilings:
    limits: Limits
    snapshot_bytes: int
    listing_bytes: int

    @classmethod
    def of(cls, host: Host, timeout: float) -> Ceilings:
        limits = Limits(
            timeout=timeout,
            case_timeout=timeout,
            memory=host.room,
            cpus=max(host.cpus, 8),  # a gate that asks for more than there is runs alone
            pids=max(4096, host.room // MIB),
            disk=host.room,
            output=host.room // 8,  # the runner holds golden cases' output
        )
        # A container keeps its files in memory, and a parsed listing takes several times its size.
        return cls(limits, snapshot_bytes=host.room, listing_bytes=min(128 * MIB, host.room // 32))


# Specs and snapshots are read in many places, and none may miss a ceiling, so the process has one set.
_in_force = Ceilings.of(Host(cpus=1 << 10, memory=1 << 44), timeout=1 << 31)


def in_force() -> Ceilings:
    return _in_force


def enforce(ceilings: Ceilings) -> None:
    global _in_force
    _in_force = ceilings
