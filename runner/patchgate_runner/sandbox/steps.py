"""Has a supervisor run one step, and gathers what it says into a StepRun."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec

from patchgate_images.guest import frames
from patchgate_runner.faults import Cancelled, EngineFault
from patchgate_runner.masking import Mask
from patchgate_runner.runs import CaseRun, StallLimits, StepPlan, StepRun
from patchgate_runner.sandbox.channel import Closed, marshalled
from patchgate_runner.sandbox.commands import words_of
from patchgate_runner.sandbox.container import Container
from patchgate_runner.sandbox.junit_report import merge_junit, read_junit
from patchgate_runner.sandbox.pytest_report import PytestReportParser

_LOG_TAIL = 16 << 10
_GRACE_SECONDS = 1.5
"""How late the supervisor may be with a timeout. Many busy processes can starve it for much longer."""
_CANCEL_SECONDS = 0.1
_STALL_CONFIRMATIONS = 5
"""Consecutive polls that must find a stall, so that a paused runner first reads what is queued."""


@dataclass(slots=True)
class Budget:
    """What is left of the limits that all of a run's steps share."""

    timeout: float
    output: int
    case_timeout: float


@dataclass(frozen=True, slots=True)
class _End:
    exit_code: int
    limit: Literal["", "timeout", "case_timeout", "stall_timeout", "memory", "pids", "disk", "output"]
    wall_seconds: float
    cpu_seconds: float = 0
    peak_memory_bytes: int = 0
    output: int = 0
    altered: frozenset[int] = frozenset()


class StepListener:
    def __init__(
        self, step: StepPlan, log: Callable[[str, bytes], None], cancelled: Callable[[], bool], mask: Mask
    ) -> None:
        self._step = step
        self._log = log
        self._cancelled = cancelled
        self._mask = mask
        self._tail = self._unshown = b""
        self._pytest = PytestReportParser()
        self._junit: list[bytes] = []
        self._cases: list[CaseRun] = []

    def run(self, container: Container, budget: Budget, stall_limits: StallLimits | None = None) -> StepRun:
        step = self._step
        started = time.monotonic()
        try:
            container.channel.send(frames.STEP, _order(step, budget))
            container.channel.flush()
            end = self._listen(container, budget, stall_limits)
        except Closed:
            if not container.ran_out_of_memory():
                raise
            end = _End(-signal.SIGKILL, "memory", time.monotonic() - started)
        self._show(self._mask.data(self._unshown))
        budget.timeout -= end.wall_seconds
        budget.output -= end.output
        if step.cases is not None and not end.limit and len(self._cases) != len(step.cases):
            raise EngineFault("a container lost the output of some golden cases")
        report = self._pytest.build_report()
        if step.junit and report is None:
            report = read_junit(self._junit, step.junit)
        elif step.junit and report and self._junit:
            report = merge_junit(report, read_junit(self._junit, step.junit))
        return StepRun(
            step.name,
            end.exit_code,
            self._tail.decode(errors="replace"),
            end.wall_seconds,
            end.cpu_seconds,
            end.peak_memory_bytes,
            end.limit or ("disk" if self._pytest.is_disk_full else ""),
            report if step.cases is None else None,
            tuple(self._cases),
            tuple(path for at, path in enumerate(step.watched) if at in end.altered) if end.altered else (),
            self._pytest.test_seconds,
        )

    def _listen(self, container: Container, budget: Budget, stall_limits: StallLimits | None) -> _End:
        start_time = time.monotonic()
        deadline = start_time + budget.timeout + _GRACE_SECONDS
        stalled_poll_count = 0
        allowance = budget.output + 2 * frames.MAX_REPORT
        while True:
            if self._cancelled():
                raise Cancelled
            frame = container.channel.receive(_CANCEL_SECONDS, most=allowance)
            if frame is None and time.monotonic() > deadline:
                # An engine that stalled looks the same from here, so let it catch up before a timeout is believed.
                if not container.is_running():
                    raise EngineFault("a container was paused or stopped from outside")
                frame = container.channel.receive(_CANCEL_SECONDS, most=allowance)
                if frame is None:
                    return _End(-signal.SIGKILL, "timeout", budget.timeout + _GRACE_SECONDS)
            if frame is not None:
                kind, payload = frame
                if kind == frames.END:
                    return msgspec.json.decode(payload, type=_End)
                allowance -= len(payload) + 1
                self._take(kind, payload)
            if stall_limits:
                stalled_poll_count = (
                    stalled_poll_count + 1 if self._is_stalled(stall_limits, start_time) else 0
                )
                if stalled_poll_count > _STALL_CONFIRMATIONS:
                    return _End(-signal.SIGKILL, "stall_timeout", time.monotonic() - start_time)

    def _is_stalled(self, stall_limits: StallLimits, start_time: float) -> bool:
        """While no test runs, the step's limit applies to the time since pytest last reported."""
        now = time.monotonic()
        start_times = self._pytest.running_since or {"": self._pytest.last_line_time or start_time}
        return any(
            now - since > stall_limits(self._step.name, node_id) for node_id, since in start_times.items()
        )

    def _show(self, output: bytes) -> None:
        if output:
            self._tail = (self._tail + output[-_LOG_TAIL:])[-_LOG_TAIL:]
            self._log(self._step.name, output)

    def _take(self, kind: bytes, payload: bytes) -> None:
        if kind == frames.LOG:
            shown, self._unshown = self._mask.split(self._unshown + payload)
            self._show(shown)
        elif kind == frames.REPORT:
            self._pytest.feed_lines(payload)
        elif kind == frames.JUNIT:
            self._junit.append(payload)
        elif kind == frames.CASE:
            exit_code, length = frames.CASE_HEADER.unpack_from(payload)
            output = payload[frames.CASE_HEADER.size :]
            self._cases.append(CaseRun(exit_code, output[:length], output[length:]))


def _order(step: StepPlan, budget: Budget) -> bytes:
    command = step.command.strip()
    cases = None if step.cases is None else [(list(case.args), case.stdin) for case in step.cases]
    order = {
        "command": command,
        "words": words_of(command),
        "junit": step.junit,
        "cases": cases,
        "watched": step.watched,
        "pytest": msgspec.json.encode(step.pytest),
        **msgspec.to_builtins(budget),
    }
    return marshalled(order)
