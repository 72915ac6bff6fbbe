"""A gate: the environment, limits, steps and policy that a patch is judged by."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

SPEC = "patchgate.toml"
MIB = 1 << 20
_PYTEST = re.compile(r"(^|[\s;&|(/])py\.?test($|[\s;&|)])")


@dataclass(frozen=True, slots=True)
class Environment:
    lock: str | None = None
    apt: tuple[str, ...] = ()
    base: str | None = None
    env: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Limits:
    """Times are in seconds and sizes in bytes. `timeout` and `output` are for all the steps of a run."""

    timeout: float = 300
    case_timeout: float = 30
    memory: int = 512 * MIB
    cpus: float = 1
    pids: int = 256
    disk: int = 256 * MIB
    output: int = 16 * MIB


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    run: str
    junit: str | None = None
    cases: str | None = None
    compare: Literal["exact", "trim", "json"] | None = None
    tolerance: float = 0

    @property
    def reports_tests(self) -> bool:
        """Whether it must report tests to count. Any other step may turn out to run pytest too."""
        return bool(self.junit or self.cases or _PYTEST.search(self.run))


@dataclass(frozen=True, slots=True)
class Policy:
    known_failures: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    high_risk: tuple[str, ...] = ()
    canary: str | None = None
    default_high_risk: bool = True
    require_coverage: bool = False
    source: tuple[str, ...] = ()
    """Patterns of paths that are source, whatever their names suggest."""
    test_changes: Literal["review", "fail"] = "review"
    """The verdict for a patch that changes the behaviour that an existing test expects."""


@dataclass(frozen=True, slots=True)
class Gate:
    environment: Environment = field(default_factory=Environment)
    limits: Limits = field(default_factory=Limits)
    steps: tuple[Step, ...] = ()
    policy: Policy = field(default_factory=Policy)
    origin: Literal["request", "snapshot", "patch", "detected"] = "detected"
    """Where the spec came from."""
    unrun_cases: tuple[str, ...] = ()
    """Golden cases in their usual places, when no spec says how to run them."""
