"""A plan says what one container is to do, and a run is what came of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from patchgate.results import Outcome
from patchgate.tree import Changes, Tree
from patchgate_runner.environment import Image
from patchgate_runner.gate import Limits


@dataclass(frozen=True, slots=True)
class CaseInput:
    """All of a golden case that a container may see."""

    name: str
    args: tuple[str, ...] = ()
    stdin: bytes = b""


@dataclass(frozen=True, slots=True)
class Selection:
    """Tests by their place in a collection. Of another collection than the one signed, it selects none."""

    signature: int
    positions: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Usage:
    """What each test of a collection does, by its place there."""

    signature: int
    seconds: tuple[float, ...]
    stateful: tuple[int, ...]
    """Those that leave something behind for later tests."""
    functions: tuple[tuple[str, int, int, tuple[int, ...]], ...]
    """Each function's file, its first and last line, and the tests that run it."""


@dataclass(frozen=True, slots=True)
class PytestOptions:
    whole: bool = False
    """Go on after a failure, whatever `-x` or `--maxfail` say."""
    known: tuple[str, ...] = ()
    """Tests whose failure doesn't make pytest's exit status red."""
    fail_fast: bool = False
    only: Selection | None = None
    trace: bool = False
    """Report the tests' `Usage`."""
    selected_ids: tuple[str, ...] = ()
    """If not empty, run only the tests that these node ids, functions or files name."""
    selected_paths: tuple[str, ...] = ()
    """If not empty, collect only these files."""


@dataclass(frozen=True, slots=True)
class StepPlan:
    name: str
    command: str
    junit: str | None = None
    cases: tuple[CaseInput, ...] | None = None
    pytest: PytestOptions = field(default_factory=PytestOptions)
    watched: tuple[str, ...] = ()
    """Paths of which to tell whether the step altered them."""
    for_effect: bool = False
    """It runs for what it may build, and is judged in another container."""


StallLimits = Callable[[str, str], float]
"""Given a step's name and a test's id, the seconds after which the test is stopped as stalled.

An empty id stands for the whole step.
"""


@dataclass(frozen=True, slots=True)
class Plan:
    """The tree is `snapshot` with `changes`, kept apart so that a warm container can hold the first already."""

    image: Image
    limits: Limits
    env: tuple[tuple[str, str], ...]
    snapshot: Tree
    changes: Changes
    steps: tuple[StepPlan, ...]
    stall_limits: StallLimits | None = None


_WORST_FIRST = (
    Outcome.ERROR,
    Outcome.FAILED,
    Outcome.SKIPPED,
    Outcome.XFAILED,
    Outcome.XPASSED,
    Outcome.PASSED,
)
SEVERITY = {outcome: -rank for rank, outcome in enumerate(_WORST_FIRST)}
NO_TESTS_COLLECTED = 5
"""pytest's exit status for that."""
RED = frozenset((Outcome.FAILED, Outcome.ERROR))
PASSING = frozenset((Outcome.PASSED, Outcome.XPASSED))
STALL_LIMIT = "stall_timeout"
"""The `limit` of a step that was stopped by its plan's `stall_limits`. No verdict rests on it alone."""


@dataclass(frozen=True, slots=True)
class TestRun:
    __test__ = False

    outcome: Outcome
    message: str = ""
    declared: bool = False
    """A skip or expected failure that the test asked for, and not the code under test."""
    collector: bool = False
    """It stands for a file or class whose tests couldn't be collected."""
    path: str = ""
    """The test's file in the repo, if the test runner names it."""
    session_index: int = 0
    """Which of the step's pytest sessions ran it."""
    was_retried: bool = False
    """It passed only after the test runner retried it."""
    is_failure_only: bool = False
    """It is a subtest that the test runner might not report if it passed."""


@dataclass(frozen=True, slots=True)
class Report:
    """What a test runner said."""

    source: Literal["pytest", "junit", "golden"]
    tests: dict[str, TestRun]
    """By result id."""
    unreached: tuple[str, ...] = ()
    """Collected, but never started."""
    interrupted: tuple[str, ...] = ()
    """Started, but never ended. They are in `tests`, as errors."""
    broken: str = ""
    """Why the report isn't whole, if it isn't."""
    stopped_early: bool = False
    """It stopped at a failure, as it was asked to."""
    exit_code: int = 0
    """The runner's own, which `|| true` can't hide."""
    unexplained_exit_code: int = 0
    """The exit status of a pytest session that failed although none of its tests did, known failures aside."""
    session_count: int = 1
    test_paths: tuple[str, ...] = ()
    """The files from which pytest collected tests, except source modules with doctests."""
    canary_failed: bool | None = None
    """None if no canary ran."""
    meddling: dict[str, str] = field(default_factory=dict)
    """What the repo's code did to the runner, and the file that did it."""
    excused: tuple[str, ...] = ()
    """Tests that raised an exception and were reported as passed."""
    usage: Usage | None = None


@dataclass(frozen=True, slots=True)
class CaseRun:
    exit_code: int
    stdout: bytes
    stderr: bytes


@dataclass(frozen=True, slots=True)
class StepRun:
    name: str
    exit_code: int
    log_tail: str = ""
    wall_seconds: float = 0
    cpu_seconds: float = 0
    peak_memory_bytes: int = 0
    limit: str = ""
    report: Report | None = None
    cases: tuple[CaseRun, ...] = ()
    altered: tuple[str, ...] = ()
    test_seconds: dict[str, float] = field(default_factory=dict)
    """The approximate duration of each test that took a measurable time, by node id."""


@dataclass(frozen=True, slots=True)
class Run:
    """It ends early at a limit or at a red step that reported no tests."""

    steps: tuple[StepRun, ...]
    finished_at: float = 0
    """A Unix time, by which the cached run expires."""
