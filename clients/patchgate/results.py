"""A verdict and its evidence. The fields are those of result.proto, where each is described."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from patchgate.manifest import Manifest


class Verdict(StrEnum):
    """Declared worst first: where several apply, the first wins."""

    ERROR = "error"
    REJECTED = "rejected"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    REVIEW = "review"
    PASS = "pass"

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "review": 3, "rejected": 4, "inconclusive": 5, "error": 6}[self]

    @property
    def rank(self) -> int:
        """Lower is worse."""
        return list(Verdict).index(self)


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    XPASSED = "xpassed"
    MISSING = "missing"


@dataclass(frozen=True, slots=True)
class Reason:
    code: str
    message: str
    tests: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class TestResult:
    __test__ = False  # pytest would otherwise try to collect it from users' test modules

    step: str
    id: str
    baseline: Outcome
    candidate: Outcome
    message: str = ""


@dataclass(frozen=True, slots=True)
class StepResult:
    name: str
    side: str
    exit_code: int
    log_tail: str
    wall_seconds: float
    cpu_seconds: float
    peak_memory_bytes: int
    limit: str = ""


@dataclass(frozen=True, slots=True)
class PhaseTime:
    name: str
    seconds: float


class RiskLevel(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


@dataclass(frozen=True, slots=True)
class Risk:
    level: RiskLevel
    reason: str


@dataclass(frozen=True, slots=True)
class FileCoverage:
    path: str
    changed: int
    uncovered: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class ProbeOutput:
    exit_code: int
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True, slots=True)
class Result:
    id: str
    verdict: Verdict
    reasons: tuple[Reason, ...] = ()
    tests: tuple[TestResult, ...] = ()
    steps: tuple[StepResult, ...] = ()
    notes: tuple[Reason, ...] = ()
    cached: bool = False
    baseline_only: bool = False
    diff: bytes = b""
    repairs: tuple[str, ...] = ()
    phases: tuple[PhaseTime, ...] = ()
    manifest: Manifest = field(default_factory=Manifest)
    label: str = ""
    risk: Risk | None = None
    coverage: tuple[FileCoverage, ...] = ()
    probe: ProbeOutput | None = None

    def feedback(self, limit: int = 4000) -> str:
        """What broke and how, in at most `limit` characters, for the model that wrote the patch."""
        from patchgate.reports.feedback import feedback

        return feedback(self, limit)
