"""Compares runs of one and the same tree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from patchgate.results import Outcome
from patchgate_runner.judging.findings import Key
from patchgate_runner.judging.pairing import pair_tests
from patchgate_runner.judging.steps import went_wrong
from patchgate_runner.runs import StepRun, TestRun

_ALIKE = {Outcome.ERROR: Outcome.FAILED, Outcome.XPASSED: Outcome.XFAILED}


def find_flaky_keys(attempts: Sequence[dict[str, StepRun]]) -> frozenset[Key]:
    """Returns the keys, as in the first attempt, of the results that differ in a later one."""
    first, *later = attempts
    return frozenset(
        (name, test_id)
        for steps in later
        for name in first.keys() & steps.keys()
        for test_id in _differences(first[name], steps[name])
    )


def _differences(first: StepRun, again: StepRun) -> Iterator[str]:
    if went_wrong(first) != went_wrong(again):
        yield ""
    stopped = any(run.limit or not run.report or run.report.stopped_early for run in (first, again))
    # Where both runs hit a limit, it may vary which test was running at that moment.
    interrupted_ids = {each for run in (first, again) if run.report for each in run.report.interrupted}
    ignored_ids = interrupted_ids if first.limit and again.limit else ()
    for pair in pair_tests(again.report, first.report):
        is_comparable = pair.id not in ignored_ids and ((pair.before and pair.after) or not stopped)
        if is_comparable and _kind(pair.before) != _kind(pair.after):
            yield pair.id


def _kind(test: TestRun | None) -> Outcome | None:
    return _ALIKE.get(test.outcome, test.outcome) if test else None
