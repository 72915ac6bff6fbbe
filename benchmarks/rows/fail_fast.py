"""Seeded breaks of a long suite with `fail_fast`, against one run of the whole suite."""

import shlex
import time

from benchmarks.breaks import breaks
from benchmarks.contenders.attempt import Unfit, seconds_of
from benchmarks.contenders.host import Checkout
from benchmarks.contenders.ours import Patchgate, patchgate
from benchmarks.figures import APART, ONCE, Row
from benchmarks.race import PAUSE, Options
from benchmarks.workloads import Change, long_suite
from patchgate import Result

_TRACE_SECONDS = 900


def measure(row: Row, options: Options) -> None:
    workload = long_suite(options.scratch)
    checkout = Checkout(workload, options.scratch)
    chosen = breaks(workload.text())[: options.rounds]
    with patchgate(workload) as ours:
        row.add(ONCE, "first check", _failing(ours, workload.change(chosen[0].content))[0])
        row.add(ONCE, "wait for the traced run", _await_trace(ours))
        row.unit, row.amounts = "breaks", {"tried": len(chosen), "found by scouting": 0}
        for number, each in enumerate(chosen):
            change = workload.change(each.content)
            time.sleep(PAUSE)
            seconds, result = _failing(ours, change)
            row.add(APART, "patchgate", seconds)
            row.amounts["found by scouting"] += _scouted(result)
            _confirm(checkout, change, result)
            if number == len(chosen) // 3:
                row.add(APART, "whole suite, patchgate", seconds_of(ours.judge(workload.harmless())))
            if number == 2 * len(chosen) // 3:
                row.add(APART, "whole suite, no-sandbox", seconds_of(checkout.judge(workload.harmless())))


def _failing(ours: Patchgate, change: Change) -> tuple[float, Result]:
    seconds, result = ours.check(change, fail_fast=True)
    if result.verdict != "fail":
        raise Unfit(f"a break got {result.verdict}: {result.reasons}\n{change.diff}")
    return seconds, result


def _scouted(result: Result) -> bool:
    return any(note.code == "scouted" for note in result.notes)


def _await_trace(ours: Patchgate) -> float:
    """The runner doesn't announce the traced run's end, so this tries a break that isn't among the seeded ones."""
    start = time.perf_counter()
    while not _scouted(_failing(ours, ours.workload.breaking())[1]):
        if time.perf_counter() - start > _TRACE_SECONDS:
            raise Unfit(f"no check was scouted within {_TRACE_SECONDS} s")
        time.sleep(3)
    return time.perf_counter() - start


def _confirm(checkout: Checkout, change: Change, result: Result) -> None:
    checkout.write(change)
    tests = [test for reason in result.reasons for test in reason.tests]
    if checkout.run(shlex.join(["pytest", "-qx", *tests])).returncode != 1:
        raise Unfit(f"plain pytest doesn't fail {tests} with\n{change.diff}")
