"""Turns a gate and a tree into plans, and their runs back into one account of each step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

from patchgate.tree import Changes, Tree
from patchgate_runner.environment import Image
from patchgate_runner.gate import Gate, Step
from patchgate_runner.golden.golden import Golden
from patchgate_runner.runs import CaseRun, Plan, PytestOptions, Run, StepPlan, StepRun
from patchgate_runner.sandbox.commands import is_only_pytest

Steps = dict[str, StepRun]
"""By name. A step that wasn't reached is absent."""


@dataclass(frozen=True, slots=True)
class Side:
    """One tree under test, with all that it takes to run a gate on it."""

    name: str
    gate: Gate
    image: Image
    snapshot: Tree
    changes: Changes
    golden: dict[str, Golden]
    watched: tuple[str, ...]
    suites: frozenset[str]
    """The steps that run tests. These may read the expected output, and are judged where they can."""
    pytest: PytestOptions

    def plans(self) -> list[Plan]:
        """One container for the suite, and another for the golden cases."""
        steps = self.gate.steps
        last = max((at for at, step in enumerate(steps) if step.cases), default=-1)
        with_cases = [
            step for step in steps[: last + 1] if step.cases or not is_only_pytest(step.run.strip())
        ]
        plans = []
        if len(with_cases) < len(steps) or self.suites:
            plans.append(self._plan([step for step in steps if not step.cases], self.snapshot, self.changes))
        if with_cases:
            secrets = frozenset().union(*(each.secrets for each in self.golden.values()))
            kept = {path: entry for path, entry in self.changes.items() if path not in secrets}
            plans.append(self._plan(with_cases, _without(self.snapshot, secrets), kept))
        return plans

    def _plan(self, steps: list[Step], snapshot: Tree, changes: Changes) -> Plan:
        planned = tuple(
            StepPlan(step.name, step.run, cases=tuple(case.input for case in self.golden[step.name].cases))
            if step.cases
            else StepPlan(
                step.name,
                step.run,
                step.junit,
                pytest=self.pytest,
                watched=self.watched,
                for_effect=bool(steps[-1].cases) and step.name in self.suites,
            )
            for step in steps
        )
        return Plan(self.image, self.gate.limits, self.gate.environment.env, snapshot, changes, planned)

    def outputs(self, runs: list[Run]) -> dict[str, dict[str, CaseRun]]:
        """What each golden case printed, by step and by case."""
        steps = (step for run in runs for step in run.steps)
        return {step.name: self.golden[step.name].outputs(step) for step in steps if step.name in self.golden}

    def steps(self, runs: list[Run], baseline: dict[str, dict[str, CaseRun]]) -> Steps:
        """`baseline` is the baseline's `outputs`, which are what a merged blessing excuses."""
        steps: Steps = {}
        for step in (step for run in runs for step in run.steps):
            if step.name in steps and step.name in self.suites and not step.limit:
                continue  # beside the golden cases it ran only for what it builds
            if step.name in self.golden:
                step = replace(step, report=self.golden[step.name].report(step, baseline.get(step.name, {})))
            # A build step runs in both containers.
            if step.name not in steps or step.exit_code or step.limit:
                steps[step.name] = step
        return steps


@lru_cache(maxsize=4)
def _without(snapshot: Tree, paths: frozenset[str]) -> Tree:
    return snapshot.with_changes(dict.fromkeys(paths))
