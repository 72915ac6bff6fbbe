"""For `fail_fast`: looks for a regression among the few tests that run the changed code, before the whole suite runs.

The tests keep their own order, and none is left out that was seen to leave state behind for later ones. A failure
counts only if it repeats and the same tests pass on the baseline. Finding none shows nothing.
"""

from __future__ import annotations

from dataclasses import replace

from patchgate.results import Verdict
from patchgate_runner.comparison import Comparison
from patchgate_runner.files import Files
from patchgate_runner.judging.findings import finding
from patchgate_runner.judging.judge import Judgement, judge_runs
from patchgate_runner.judging.terms import Terms
from patchgate_runner.judging.tests import Change
from patchgate_runner.planning import Side
from patchgate_runner.running import Running
from patchgate_runner.runs import PytestOptions, Selection, Usage
from patchgate_runner.sandbox.commands import is_only_pytest

_WORTH_SECONDS = 2
"""A suite that is over sooner isn't worth scouting."""
_SHARE = 0.12
"""Of the suite's time, the most that scouting adds to a green check."""
_MOST_TESTS = 5000


def scout(before: Side, after: Side, old: Files, running: Running, terms: Terms) -> Judgement | None:
    """A judgement only if it found a regression."""
    steps = before.gate.steps
    at = next((at for at, step in enumerate(steps) if step.cases or is_only_pytest(step.run.strip())), None)
    runs = running.cached(before)
    if at is None or steps[at].cases or runs is None:
        return None
    gate, name = replace(before.gate, steps=steps[: at + 1]), steps[at].name
    whole = before.steps(runs, {})
    if name not in whole or whole[name].wall_seconds < _WORTH_SECONDS or whole[name].limit:
        return None

    tracing = replace(before, name="usage", gate=gate, pytest=PytestOptions(whole=True, trace=True))
    traced = running.cached(tracing)
    running.forget(tracing)
    if traced is None:
        running.later(tracing)
        return None
    report = traced[0].steps[-1].report
    if not report or not report.usage:
        return None
    selection = _select(report.usage, old, old.with_changes(after.changes), list(after.changes))
    if not selection.positions:
        return None

    def has_regression(judgement: Judgement) -> bool:
        return any(test.change is Change.REGRESSION for test in judgement.tests)

    new = replace(after, name="scout", gate=gate, pytest=PytestOptions(fail_fast=True, only=selection))
    first = new.steps(running.get((new, 0))[0], {})
    if not has_regression(judge_runs(gate, whole, first, terms)) or not (ran := first[name].report):
        running.forget(new)
        return None
    so_far = replace(
        selection, positions=selection.positions[: len(selection.positions) - len(ran.unreached)]
    )
    unpatched = replace(before, gate=gate, pytest=PytestOptions(whole=True, only=so_far))
    comparison = Comparison(unpatched, new, running, terms)
    comparison.confirm_findings(lambda judgement: judgement.findings if has_regression(judgement) else ())
    judgement = comparison.judgement
    running.forget(unpatched)
    if not has_regression(judgement):
        running.forget(new)
        return None
    message = (
        f"found by running {len(so_far.positions)} of {len(report.usage.seconds)} tests, in their own order"
    )
    return replace(
        judgement, step_findings=[*judgement.step_findings, finding(Verdict.PASS, "scouted", message)]
    )


def _select(usage: Usage, old: Files, new: Files, changed: list[str]) -> Selection:
    likely: set[int] = set()
    for path in changed:
        if functions := [function for function in usage.functions if function[0] == path]:
            first, last = _changed_span(old.read(path) or b"", new.read(path) or b"")
            touched = [users for _, start, end, users in functions if start <= last and first <= end]
            # A change outside any function may reach all of them.
            likely.update(*(touched or [users for *_, users in functions]))
    budget = _SHARE * sum(usage.seconds)
    stateful = set(usage.stateful)
    positions: list[int] = []
    for position in sorted((likely | stateful).intersection(range(len(usage.seconds))))[:_MOST_TESTS]:
        if usage.seconds[position] <= budget:
            budget -= usage.seconds[position]
            positions.append(position)
        elif position in stateful:
            break
    while positions and positions[-1] not in likely:
        positions.pop()
    return Selection(usage.signature, tuple(positions))


def _changed_span(old: bytes, new: bytes) -> tuple[int, int]:
    """The first and last old line between the parts that both versions begin and end with."""
    before, after = old.splitlines(), new.splitlines()

    def shared(a: list[bytes], b: list[bytes]) -> int:
        return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))

    head = shared(before, after)
    last = len(before) - shared(before[head:][::-1], after[head:][::-1])
    return min(head + 1, last), last
