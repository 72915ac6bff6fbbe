"""Gets the runs that one check needs, from the cache or from containers, several at a time."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

from patchgate.results import StepResult
from patchgate.tree import Tree
from patchgate_runner.blobs import Blobs
from patchgate_runner.environment import Image
from patchgate_runner.gate import Gate
from patchgate_runner.machine import Machine
from patchgate_runner.progress import Progress, Unwatched
from patchgate_runner.run_cache import is_expired, key_of
from patchgate_runner.runs import Plan, Run
from patchgate_runner.sandbox import ImageGone
from patchgate_runner.stall_detection import StallDetector, has_stalled
from patchgate_runner.stopwatch import Stopwatch

_PHASE_DETAILS = {
    "as_patched": "running the gate with the patch's own tests",
    "old_source": "running the patch's tests on the old code",
    "scout": "running the tests that reach the change",
    "canary": "proving that the gate can fail",
}
_INSTRUMENTED_SIDES = ("coverage", "usage")
"""Their durations aren't comparable with those of the other sides."""
_MAX_STALLED_ATTEMPTS = 5


class Planned(Protocol):
    @property
    def name(self) -> str: ...

    def plans(self) -> list[Plan]: ...


class Attempt(NamedTuple):
    runs: list[Run]
    """One for each of the side's plans."""
    is_cached: bool


class Running:
    """A run is identified by its plan's cache key and the index of the attempt."""

    def __init__(
        self, machine: Machine, blobs: Blobs, progress: Progress, stopwatch: Stopwatch, *, use_cache: bool
    ) -> None:
        self.containers = 0
        self._machine = machine
        self._blobs = blobs
        self._progress = progress
        self._stopwatch = stopwatch
        self._use_cache = use_cache
        self._sides: dict[int, tuple[Planned, dict[str, Plan]]] = {}
        self._runs: dict[tuple[str, int], Run] = {}
        self._cached_keys: set[tuple[str, int]] = set()
        self._stale_plan_keys: set[str] = set()
        self._stall_detector = StallDetector()
        self._later: list[Planned] = []

    def image(self, gate: Gate, tree: Tree, baseline: Image | None, *, accepted: bool) -> Image:
        with self._stopwatch.phase("environment"):
            return self._machine.environments.image_for(
                gate.environment,
                tree,
                self._blobs,
                self._progress,
                baseline,
                accepted=accepted,
                owner=self._machine.owner,
            )

    def get(self, *requests: tuple[Planned, int]) -> list[list[Run]]:
        """Each request is a side and the index of an attempt.

        A first attempt may come from the cache, and so may the baseline's after its second. Every other run is
        made for this check.
        """
        jobs: dict[tuple[str, int], Callable[[], None]] = {}
        for side, index in requests:
            for plan_key, plan in self._get_plans(side).items():
                key = (plan_key, index)
                is_partial = any(step.pytest.selected_ids for step in plan.steps)
                may_use_cache = not is_partial and (index == 0 or (index > 1 and side.name == "baseline"))
                if (
                    key not in self._runs
                    and key not in jobs
                    and not (may_use_cache and self._load_cached(key))
                ):
                    jobs[key] = partial(self._execute_attempt, key, plan, side.name, may_use_cache)
        self._run_concurrently(jobs.values())
        for side, index in requests:
            for plan_key, plan in self._get_plans(side).items() if index == 0 else ():
                if has_stalled(self._runs[plan_key, 0]):
                    self._resolve_stall(plan_key, plan, side.name)
        return [
            [self._runs[plan_key, index] for plan_key in self._get_plans(side)] for side, index in requests
        ]

    def list_attempts(self, side: Planned) -> list[Attempt]:
        """Returns all of the side's attempts so far, the first one first."""
        self.get((side, 0))
        plan_keys = self._get_plans(side)
        attempts = []
        for index in sorted({index for plan_key, index in self._runs if plan_key in plan_keys}):
            keys = [(each, index if (each, index) in self._runs else 0) for each in plan_keys]
            attempts.append(
                Attempt([self._runs[key] for key in keys], not self._cached_keys.isdisjoint(keys))
            )
        return attempts

    def promote_attempt(self, side: Planned, index: int) -> None:
        """Swaps the side's first attempt, which is the one that is judged and shown, with attempt `index`."""
        for plan_key in self._get_plans(side):
            first, other = (plan_key, 0), (plan_key, index)
            if other in self._runs:
                self._runs[first], self._runs[other] = self._runs[other], self._runs[first]
                if (first in self._cached_keys) != (other in self._cached_keys):
                    self._cached_keys ^= {first, other}

    def discard_cached(self, *sides: Planned) -> bool:
        """From now on, all runs of `sides` are made for this check. Returns whether any wasn't."""
        self._stale_plan_keys.update(*map(self._get_plans, sides))
        stale_keys = {key for key in self._cached_keys if key[0] in self._stale_plan_keys}
        for key in stale_keys:
            del self._runs[key]
            self._machine.runs.delete(_format_key(*key))
        self._cached_keys -= stale_keys
        return bool(stale_keys)

    def steps(self) -> tuple[StepResult, ...]:
        """What was measured in the first run of each plan."""
        side_names: dict[str, str] = {}
        for side, plans in self._sides.values():
            for plan_key in plans:
                side_names.setdefault(plan_key, side.name)
        return tuple(
            StepResult(
                step.name,
                side_name,
                step.exit_code,
                step.log_tail,
                step.wall_seconds,
                step.cpu_seconds,
                step.peak_memory_bytes,
                step.limit,
            )
            for plan_key, side_name in side_names.items()
            if (plan_key, 0) in self._runs
            for step in self._runs[plan_key, 0].steps
        )

    def cached(self, side: Planned) -> list[Run] | None:
        """The side's first runs, if they cost nothing."""
        keys = [(plan_key, 0) for plan_key in self._get_plans(side)]
        is_available = all(key in self._runs or self._load_cached(key) for key in keys)
        return [self._runs[key] for key in keys] if is_available else None

    def later(self, side: Planned) -> None:
        """Has the side run for the sake of later checks, once this one has its verdict."""
        self._later.append(side)

    def finish(self) -> None:
        for side in self._later if self._use_cache else ():
            background = Running(self._machine, self._blobs, Unwatched(), Stopwatch(), use_cache=True)
            self._machine.threads.submit(partial(background.get, (side, 0)))

    def forget(self, *sides: Planned) -> None:
        """Leaves out of `steps` what turned out to have no bearing on the verdict."""
        for side in sides:
            self._sides.pop(id(side), None)

    def uncache(self) -> None:
        """For when runs of one plan have disagreed."""
        for key in self._runs:
            self._machine.runs.delete(_format_key(*key))

    def _get_plans(self, side: Planned) -> dict[str, Plan]:
        if id(side) not in self._sides:
            plans = {key_of(plan, self._machine.sandbox.runtime): plan for plan in side.plans()}
            self._sides[id(side)] = (side, plans)
        return self._sides[id(side)][1]

    def _load_cached(self, key: tuple[str, int]) -> bool:
        if not self._use_cache or key[0] in self._stale_plan_keys:
            return False
        if (run := self._machine.runs.get(_format_key(*key))) is None or is_expired(run, time.time()):
            return False
        self._runs[key] = run
        self._cached_keys.add(key)
        self._stall_detector.add_run(run)
        return True

    def _run_concurrently(self, jobs: Iterable[Callable[[], None]]) -> None:
        pending = list(jobs)
        futures = [self._machine.threads.submit(job) for job in pending[:-1]]
        try:
            for job in pending[-1:]:
                job()
        finally:
            wait(futures)
        for future in futures:
            future.result()

    def _execute_attempt(self, key: tuple[str, int], plan: Plan, side_name: str, may_use_cache: bool) -> None:
        def load_cached_run() -> Run | None:
            """Another check may have finished this run since the first lookup."""
            return self._runs[key] if may_use_cache and self._load_cached(key) else None

        is_timed = side_name not in _INSTRUMENTED_SIDES
        plan = self._add_stall_limits(plan) if is_timed else plan
        self._runs[key] = run = self._execute_plan(*key, plan, side_name, load_cached_run)
        if is_timed:
            self._stall_detector.add_run(run)

    def _add_stall_limits(self, plan: Plan) -> Plan:
        is_partial = any(step.pytest.selected_ids or step.pytest.only for step in plan.steps)
        return replace(plan, stall_limits=partial(self._stall_detector.get_limit, is_partial=is_partial))

    def _resolve_stall(self, plan_key: str, plan: Plan, side_name: str) -> None:
        """Repeats a first attempt that stalled until one ends by itself, which then becomes the first attempt.

        The stalled runs stay as later attempts, where they show flakiness, unless the tree is merely slow.
        """
        runs = [self._runs[plan_key, 0]]
        while has_stalled(runs[-1]) and len(runs) < _MAX_STALLED_ATTEMPTS:
            runs.append(self._execute_plan(plan_key, len(runs), self._add_stall_limits(plan), side_name))
        if has_stalled(runs[-1]):
            runs.append(self._execute_plan(plan_key, "unlimited", plan, side_name))
        *stalled_runs, finished_run = runs
        if self._stall_detector.is_merely_slow(runs[0], finished_run):
            stalled_runs = []
            self._machine.runs.put(_format_key(plan_key, 0), finished_run)
        self._stall_detector.add_run(finished_run)
        self._runs.update({(plan_key, index): run for index, run in enumerate([finished_run, *stalled_runs])})

    def _execute_plan(
        self,
        plan_key: str,
        attempt: int | str,
        plan: Plan,
        side_name: str,
        load_cached_run: Callable[[], Run | None] = lambda: None,
    ) -> Run:
        def run_in_sandbox() -> Run:
            run = self._machine.sandbox.run(plan, self._blobs, self._progress, side_name, self._machine.owner)
            return replace(run, finished_at=time.time())

        self.containers += 1
        phase = side_name if side_name in ("baseline", "coverage") else "candidate"
        detail = "running again, to confirm" if attempt else _PHASE_DETAILS.get(side_name, "running the gate")
        self._progress.phase(phase, detail)
        try:
            with self._stopwatch.phase(phase):
                return self._machine.runs.share(
                    _format_key(plan_key, attempt),
                    lambda: load_cached_run() or run_in_sandbox(),
                    self._progress,
                )
        except ImageGone:
            self._machine.environments.forget(plan.image)
            raise


def _format_key(plan_key: str, attempt: int | str) -> str:
    return f"{plan_key}-{attempt}"
