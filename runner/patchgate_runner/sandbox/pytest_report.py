"""Parses the lines that the pytest plug-in sends during one step."""

from __future__ import annotations

import posixpath
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache

import msgspec

from patchgate.results import Outcome
from patchgate_images.guest.ids import SESSION_QUALIFIER, SUBTEST_QUALIFIER
from patchgate_runner.runs import NO_TESTS_COLLECTED, SEVERITY, Report, TestRun, Usage

_INTERRUPTED_MESSAGE = "The run ended while this test was running."
_MIN_RECORDED_SECONDS = 0.1
_TESTS_FAILED_EXIT_CODES = (1, 2)
"""With xdist, `-x` gives 2."""


class _Line(msgspec.Struct, array_like=True):
    pid: int


class _Start(_Line, tag="start"):
    pass


class _Root(_Line, tag="root"):
    path: str


class _Collected(_Line, tag="collected"):
    ids: list[str]


class _Running(_Line, tag="running"):
    id: str


class _Result(_Line):
    id: str
    outcome: Outcome
    message: str
    is_declared: bool


class _Test(_Result, tag="test"):
    was_retried: bool


class _Subtest(_Result, tag="subtest"):
    label: str
    is_failure_only: bool


class _Collector(_Result, tag="collector"):
    pass


class _Excused(_Line, tag="excused"):
    id: str


class _Finish(_Line, tag="finish"):
    exit_code: int
    has_stopped_early: bool
    failure_count: int
    """Without the known failures."""


class _TestPath(_Line, tag="test_path"):
    path: str


class _Canary(_Line, tag="canary"):
    has_failed: bool


class _Meddled(_Line, tag="meddled"):
    description: str
    source: str


class _Usage(_Line, tag="usage"):
    usage: Usage


class _DiskFull(_Line, tag="disk_full"):
    pass


_SessionLine = _Root | _Collected | _Running | _Test | _Subtest | _Collector | _Finish
_DECODER = msgspec.json.Decoder(
    _SessionLine | _Start | _TestPath | _Excused | _Canary | _Meddled | _Usage | _DiskFull
)


@dataclass(slots=True)
class _Session:
    """One invocation of pytest. Results are keyed by node id and subtest qualifier."""

    root: str = "."
    collected_ids: dict[str, None] = field(default_factory=dict)
    started_ids: dict[str, None] = field(default_factory=dict)
    results: dict[tuple[str, str], _Result] = field(default_factory=dict)
    subtest_counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    finish: _Finish | None = None

    def add_result(self, result: _Result) -> None:
        """A test that is reported more than once, for its call and its tear-down, keeps its worst outcome."""
        node_id, qualifier = result.id or ".", ""
        if isinstance(result, _Subtest):
            self.subtest_counts[node_id, result.label] += 1
            count = self.subtest_counts[node_id, result.label]
            qualifier = SUBTEST_QUALIFIER + result.label + (f" #{count}" if count > 1 else "")
        previous = self.results.setdefault((node_id, qualifier), result)
        if SEVERITY[result.outcome] > SEVERITY[previous.outcome]:
            self.results[node_id, qualifier] = result


class PytestReportParser:
    """A step may start pytest several times. Each session's results are kept apart."""

    def __init__(self) -> None:
        self.is_disk_full = False
        self.running_since: dict[str, float] = {}
        """The monotonic start time of each test that is running, by node id."""
        self.last_line_time: float | None = None
        self.test_seconds: dict[str, float] = {}
        self._sessions: list[_Session] = []
        self._open_sessions: dict[int, list[_Session]] = defaultdict(list)
        """By process id, innermost last."""
        self._usage: Usage | None = None
        self._test_paths: dict[str, None] = {}
        self._canary_results: set[bool] = set()
        self._monkeypatches: dict[str, str] = {}
        self._excused_ids: list[str] = []
        self._is_corrupt = False

    def feed_lines(self, lines: bytes) -> None:
        self.last_line_time = now = time.monotonic()
        for encoded in filter(None, lines.split(b"\n")):
            try:
                line = _DECODER.decode(encoded)
            except (msgspec.DecodeError, UnicodeDecodeError):
                self._is_corrupt = True
                continue
            if not isinstance(line, _SessionLine):
                self._handle_step_line(line)
            elif sessions := self._open_sessions.get(line.pid):
                self._handle_session_line(sessions[-1], line, now)
            else:
                self._is_corrupt = True

    def _handle_session_line(self, session: _Session, line: _SessionLine, now: float) -> None:
        match line:
            case _Running():
                session.started_ids[line.id] = None
                self.running_since.setdefault(line.id, now)
            case _Result() if line.outcome in SEVERITY:
                session.add_result(line)
                if isinstance(line, _Test):
                    seconds = now - self.running_since.pop(line.id, now)
                    if seconds > self.test_seconds.get(line.id, _MIN_RECORDED_SECONDS):
                        self.test_seconds[line.id] = seconds
            case _Collected():
                session.collected_ids.update(dict.fromkeys(line.ids))
            case _Root():
                session.root = line.path
            case _Finish():
                session.finish = line
                self._open_sessions[line.pid].pop()

    def _handle_step_line(self, line: _Line) -> None:
        match line:
            case _Start():
                self._sessions.append(_Session())
                self._open_sessions[line.pid].append(self._sessions[-1])
            case _TestPath():
                self._test_paths[line.path] = None
            case _Canary():
                self._canary_results.add(line.has_failed)
            case _Meddled():
                self._monkeypatches[line.description] = line.source
            case _Excused():
                self._excused_ids.append(line.id)
            case _Usage():
                self._usage = line.usage
            case _DiskFull():
                self.is_disk_full = True

    def build_report(self) -> Report | None:
        """Returns None if the step never started pytest."""
        if not self._sessions:
            return None
        finishes = [session.finish for session in self._sessions if session.finish]
        broken = ""
        if self._is_corrupt:
            broken = "something else wrote into pytest's report"
        elif len(finishes) < len(self._sessions):
            broken = "pytest ended before it finished its session"
        tests, interrupted_ids, unreached_ids = self._merge_sessions()
        return Report(
            "pytest",
            tests,
            unreached=tuple(unreached_ids),
            interrupted=tuple(interrupted_ids),
            broken=broken,
            stopped_early=any(finish.has_stopped_early for finish in finishes),
            exit_code=max((finish.exit_code for finish in finishes), default=0, key=_rank_exit_code),
            unexplained_exit_code=next(filter(None, map(_get_unexplained_exit_code, finishes)), 0),
            session_count=len(self._sessions),
            test_paths=tuple(self._test_paths),
            canary_failed=all(self._canary_results) if self._canary_results else None,
            meddling=self._monkeypatches,
            excused=tuple(self._excused_ids),
            usage=self._usage,
        )

    def _merge_sessions(self) -> tuple[dict[str, TestRun], list[str], list[str]]:
        """Returns the results by result id, the ids of the interrupted tests and those of the unreached ones."""
        tests: dict[str, TestRun] = {}
        interrupted_ids: list[str] = []
        unreached_ids: list[str] = []
        earlier_counts: Counter[str] = Counter()
        resolve_path = cache(lambda root, name: posixpath.normpath(posixpath.join(root, name)))

        def qualify_id(node_id: str) -> str:
            count = earlier_counts.get(node_id)
            return f"{node_id}{SESSION_QUALIFIER}{count + 1}" if count else node_id

        for index, session in enumerate(self._sessions):
            results = dict(session.results)
            for node_id in session.started_ids:
                if (node_id, "") not in results:
                    results[node_id, ""] = _Result(0, node_id, Outcome.ERROR, _INTERRUPTED_MESSAGE, False)
                    interrupted_ids.append(qualify_id(node_id))
            for (node_id, qualifier), result in results.items():
                tests[qualify_id(node_id) + qualifier] = TestRun(
                    result.outcome,
                    result.message,
                    result.is_declared,
                    isinstance(result, _Collector),
                    resolve_path(session.root, node_id.partition("::")[0]),
                    index,
                    was_retried=isinstance(result, _Test) and result.was_retried,
                    is_failure_only=isinstance(result, _Subtest) and result.is_failure_only,
                )
            unreached_ids += (qualify_id(each) for each in session.collected_ids if (each, "") not in results)
            earlier_counts.update({*session.collected_ids, *(node_id for node_id, _ in results)})
        return tests, interrupted_ids, unreached_ids


def _rank_exit_code(exit_code: int) -> tuple[bool, int]:
    """A session that collected nothing must not hide one that failed."""
    return exit_code not in (0, NO_TESTS_COLLECTED), abs(exit_code)


def _get_unexplained_exit_code(finish: _Finish) -> int:
    is_explained = finish.exit_code in _TESTS_FAILED_EXIT_CODES and finish.failure_count > 0
    return 0 if is_explained or finish.exit_code == NO_TESTS_COLLECTED else finish.exit_code
