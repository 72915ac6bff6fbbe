"""Derives, from a check's finished runs, how long a test or step may run before it counts as stalled.

A stall only ends a run early so that it can be repeated. A verdict of `timeout` always rests on a run that had
the gate's whole time limit.
"""

from __future__ import annotations

import math

from patchgate_images.guest.ids import get_node_id
from patchgate_runner.runs import PASSING, STALL_LIMIT, Run, StepRun

MIN_STALL_SECONDS = 10.0
_SLOWDOWN_FACTOR = 5


class StallDetector:
    def __init__(self) -> None:
        self._steps: list[StepRun] = []

    def add_run(self, run: Run) -> None:
        self._steps += [step for step in run.steps if not step.limit]

    def get_limit(self, step_name: str, node_id: str, *, is_partial: bool = False) -> float:
        """Implements `StallLimits`. There is no limit until the test or step has passed in some run.

        If `is_partial`, only some tests run, so that any of them may set up the whole suite's shared fixtures.
        """
        steps = [step for step in self._steps if step.name == step_name]
        if not any(_has_passed(step, node_id) for step in steps):
            return math.inf
        seconds = max(_get_seconds(step, node_id) for step in steps)
        fixture_seconds = max(step.wall_seconds for step in steps) if is_partial else 0
        return MIN_STALL_SECONDS + _SLOWDOWN_FACTOR * seconds + fixture_seconds

    def is_merely_slow(self, stalled: Run, finished: Run) -> bool:
        """Whether what stalled in one run came close to stalling in the other, which finished.

        Call it before `finished` is added.
        """
        stalled_step = stalled.steps[-1]
        interrupted_ids = stalled_step.report.interrupted if stalled_step.report else ()
        return any(
            _get_seconds(step, node_id) > self.get_limit(step.name, node_id) / 2
            for step in finished.steps
            if step.name == stalled_step.name and not step.limit
            for node_id in map(get_node_id, interrupted_ids or ("",))
        )


def has_stalled(run: Run) -> bool:
    return any(step.limit == STALL_LIMIT for step in run.steps)


def _has_passed(step: StepRun, node_id: str) -> bool:
    if not node_id:
        return step.exit_code == 0
    test = step.report.tests.get(node_id) if step.report else None
    return test is not None and test.outcome in PASSING


def _get_seconds(step: StepRun, node_id: str) -> float:
    return step.test_seconds.get(node_id, 0) if node_id else step.wall_seconds
