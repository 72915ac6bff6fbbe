"""Builds a result's list of tests, which has one row for each node id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from patchgate.results import Outcome, TestResult, Verdict
from patchgate_images.guest import ids
from patchgate_runner.judging.findings import Key
from patchgate_runner.judging.tests import ComparedTest
from patchgate_runner.runs import RED


def build_rows(tests: Iterable[ComparedTest]) -> list[TestResult]:
    """Where a test has several results, its row shows the one that matters most to the verdict."""
    groups: dict[Key, list[ComparedTest]] = defaultdict(list)
    for test in tests:
        groups[test.step, ids.get_node_id(test.id)].append(test)
    rows = []
    for (step, node_id), group in groups.items():
        test = group[0] if len(group) == 1 else min(group, key=_rank_result)
        # A test in a file that can't be collected has the file's outcome, and the file has the message.
        is_inherited = test.before and not test.before.collector and test.after and test.after.collector
        message = test.after.message if test.after and not is_inherited else ""
        if test.id != node_id and test.after_outcome is not Outcome.PASSED:
            qualifiers = ", ".join(test.id.split(ids.QUALIFIER_SEPARATOR)[1:])
            message = f"({qualifiers})\n{message}".rstrip()
        rows.append(TestResult(step, node_id, test.before_outcome, test.after_outcome, message))
    return rows


def _rank_result(test: ComparedTest) -> tuple[int, bool, bool, bool, bool]:
    is_subtest = ids.get_parent_id(test.id) != test.id
    is_failing = test.after_outcome in RED
    return (
        (test.change.verdict if test.change else Verdict.PASS).rank,
        not is_failing,
        test.change is None,
        is_subtest != is_failing,  # a failing subtest has the assertion, and its parent only a count
        test.after_outcome is not Outcome.PASSED,
    )
