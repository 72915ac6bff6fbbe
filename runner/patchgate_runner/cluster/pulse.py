"""Notices that a worker stood still, which can turn a run red through no fault of its tree."""

import time
from collections.abc import Callable

from patchgate_runner.faults import Fault
from patchgate_runner.runs import RED, Run, StepRun

BEAT_SECONDS = 0.25
_HARMLESS_PAUSE_SECONDS = 2


class Pulse:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        """The monotonic clock won't do: it stops while a machine is suspended."""
        self._clock = clock
        self._state = (clock(), 0)

    def beat(self) -> None:
        """Call it every `BEAT_SECONDS`."""
        self._state = self._now()

    def vouch(self, run: Callable[[], Run]) -> Run:
        """Raises `Fault` in place of a doubtful run, before any check or cache can have it."""
        _, before = self._now()
        ran = run()
        if self._now()[1] != before and any(map(_is_red, ran.steps)):
            raise Fault("the worker stood still during a run, which may be why that run failed")
        return ran

    def _now(self) -> tuple[float, int]:
        """The time, and the number of pauses so far."""
        last, pauses = self._state
        now = self._clock()
        return now, pauses + (now - last > _HARMLESS_PAUSE_SECONDS)


def _is_red(step: StepRun) -> bool:
    tests = step.report.tests.values() if step.report else ()
    return bool(
        step.limit
        or step.exit_code
        or any(case.exit_code for case in step.cases)
        or any(test.outcome in RED for test in tests)
    )
