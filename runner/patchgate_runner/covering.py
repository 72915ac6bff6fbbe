"""Finds the changed Python lines that a green gate never ran.

Measuring slows code down and shows through `sys.gettrace`, so it has runs of its own, from which nothing else is read.
"""

from __future__ import annotations

import itertools
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec

from patchgate.results import FileCoverage, Verdict
from patchgate.tree import SYMLINK
from patchgate_runner.diff_lines import Lines
from patchgate_runner.guarding import PathClassifier, PathKind
from patchgate_runner.judging.findings import Finding, finding, listed
from patchgate_runner.planning import Side
from patchgate_runner.running import Running
from patchgate_runner.runs import CaseInput, Plan, StepPlan, StepRun

_Report = dict[str, tuple[int, list[int]]]
"""For each file, the count of its changed lines that can run, and those that didn't."""


@dataclass(frozen=True)
class _Measured:
    measuring: list[Plan]
    name = "coverage"

    def plans(self) -> list[Plan]:
        return self.measuring


def measure_coverage(
    running: Running, side: Side, changed: Mapping[str, Lines], classifier: PathClassifier, *, required: bool
) -> tuple[tuple[FileCoverage, ...], list[Finding]]:
    """`side` is the gate on the tree as patched."""
    tree = side.snapshot.with_changes(side.changes)
    added_lines = {
        path: lines.added
        for path, lines in sorted(changed.items())
        if lines.added
        and path.endswith(".py")
        and classifier.classify_path(path) is PathKind.SOURCE
        and tree.files[path].mode != SYMLINK
    }
    if not added_lines:
        return (), [finding(Verdict.PASS, "coverage", "the patch adds no Python source lines to measure")]
    plans = [_create_measuring_plan(plan, added_lines, number) for number, plan in enumerate(side.plans())]
    (runs,) = running.get((_Measured(plans), 0))
    steps = {step.name: step for run in runs for step in run.steps}
    verdict = Verdict.REVIEW if required else Verdict.PASS
    reports = [
        report for plan in plans if (report := _read_report(steps.get(plan.steps[-1].name), added_lines))
    ]
    if len(reports) < len(plans):
        limit = next((step.limit for step in steps.values() if step.limit), "")
        why = f"the measuring run hit the {limit} limit" if limit else "coverage.py gave no report"
        return (), [finding(verdict, "coverage_unknown", f"the changed lines couldn't be measured: {why}")]
    files = tuple(
        FileCoverage(
            path,
            min(len(lines), max(0, reports[0][path][0])),
            tuple(sorted(set(lines).intersection(*(report[path][1] for report in reports)))),
        )
        for path, lines in added_lines.items()
    )
    return files, [_create_finding(files, verdict)]


def _create_measuring_plan(plan: Plan, added_lines: dict[str, list[int]], number: int) -> Plan:
    def create_guest_step(function: str, stdin: bytes = b"") -> StepPlan:
        code = f"from patchgate_guest.covering import {function}; {function}()"
        command = shlex.join([plan.image.python, "-I", "-c", code])
        return StepPlan(f"coverage\t{function} {number}", command, cases=(CaseInput("", (), stdin),))

    # The repo's own coverage check finds no data here, and its failure must not end the run.
    steps = (
        step
        if step.cases is not None
        else replace(step, command=f"sh -c {shlex.quote(step.command)}; true", junit=None)
        for step in plan.steps
    )
    return replace(
        plan,
        steps=(
            create_guest_step("watch", json.dumps(added_lines).encode()),
            *steps,
            create_guest_step("report"),
        ),
    )


def _read_report(step: StepRun | None, added_lines: dict[str, list[int]]) -> _Report:
    try:
        report = msgspec.json.decode(step.cases[0].stdout if step and step.cases else b"", type=_Report)
    except ValueError:
        return {}
    return report if report.keys() == added_lines.keys() else {}


def _create_finding(files: tuple[FileCoverage, ...], verdict: Verdict) -> Finding:
    total, uncovered_count = sum(file.changed for file in files), sum(len(file.uncovered) for file in files)
    lines = f"{total} changed line{'s' * (total != 1)} of Python code"
    if not uncovered_count:
        return finding(Verdict.PASS, "coverage", f"the gate ran {total} of {lines}")
    locations = [
        f"\n{file.path}: {listed(_format_line_ranges(file.uncovered), 20)}"
        for file in files
        if file.uncovered
    ]
    more = f"\nand {len(locations) - 20} more files" if len(locations) > 20 else ""
    return finding(
        verdict,
        "uncovered_lines",
        f"no test ran {uncovered_count} of {lines}:{''.join(locations[:20])}{more}",
    )


def _format_line_ranges(numbers: tuple[int, ...]) -> list[str]:
    runs = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return [f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans]
