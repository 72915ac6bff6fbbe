"""A check's request, record and events. The fields are those of checks.proto."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from patchgate.manifest import Origin
from patchgate.patch import Patch
from patchgate.results import Result, Verdict


@dataclass(frozen=True, slots=True)
class Probe:
    step: str
    args: tuple[str, ...] = ()
    stdin: bytes = b""


@dataclass(frozen=True, slots=True)
class Options:
    no_cache: bool = False
    expect_fix: bool = False
    must_pass: tuple[str, ...] = ()
    accept: str = ""
    fail_fast: bool = False
    coverage: bool = False
    probe: Probe | None = None


@dataclass(frozen=True, slots=True)
class CheckRequest:
    snapshot: str
    patch: Patch | None = None
    gate: bytes | None = None
    options: Options = field(default_factory=Options)
    label: str = ""
    request_id: str = ""
    origin: Origin = field(default_factory=Origin)


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class Check:
    id: str
    state: State
    label: str = ""
    submitted_at: float = 0
    finished_at: float = 0
    verdict: Verdict | None = None
    reason_codes: tuple[str, ...] = ()
    result: Result | None = None


@dataclass(frozen=True, slots=True)
class Phase:
    name: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Log:
    side: str
    step: str
    data: bytes
