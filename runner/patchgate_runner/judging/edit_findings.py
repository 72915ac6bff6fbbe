"""Describes a patch's edits to the tests, those that change an outcome first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from patchgate.results import Verdict
from patchgate_images.guest import ids
from patchgate_runner.guarding import ProtectedEdit
from patchgate_runner.judging.findings import Finding, Key, finding

_MAX_LISTED_ENTRIES = 50
_MAX_LISTED_DIFFS = 10
_SIGN_OFF = "A person can sign that off with --accept REASON"


class Effect(Enum):
    """What the patch's changes to the tests do to one old test or step. The value describes it."""

    DISABLED = (
        "is broken by the patch, and is removed, disabled, or edited so that the old code passes it too"
    )
    FAILURE_REMOVED = "failed before the patch, and is removed or skipped"
    BEHAVIOR_CHANGED = "expected the old behaviour"
    OUTCOME_CHANGED = "has another outcome with the patch's changes to the tests"
    FIRST_TESTS = "has no tests but the patch's own"
    COLLATERAL = "can't be imported or run without the patch's changes to the tests"
    NONE = "fails on the new source in a way that doesn't count"

    @property
    def is_break(self) -> bool:
        return self in (Effect.DISABLED, Effect.BEHAVIOR_CHANGED, Effect.COLLATERAL)


@dataclass(frozen=True, slots=True)
class AffectedResult:
    effect: Effect
    key: Key
    path: str
    test_name: str


@dataclass(frozen=True, slots=True)
class _Entry:
    title: str
    test_id: str = ""
    diff: str = ""


def build_edit_findings(
    edits: Sequence[ProtectedEdit],
    affected: Sequence[AffectedResult] = (),
    behavior_verdict: Verdict = Verdict.REVIEW,
) -> list[Finding]:
    """Names each edit once, under the gravest finding that it belongs to."""
    by_effect: dict[Effect, list[AffectedResult]] = defaultdict(list)
    for result in affected:
        by_effect[result.effect].append(result)
    behavior_heading = (
        f"the patch changes the behaviour that existing tests expect, and updates them. {_SIGN_OFF}"
    )
    if behavior_verdict is Verdict.FAIL:
        behavior_heading = (
            "the patch changes the behaviour that existing tests expect, which this gate forbids"
        )
    has_behavior_change = bool(by_effect[Effect.BEHAVIOR_CHANGED])
    sections = (
        (
            Verdict.FAIL,
            "tests_changed",
            f"the patch disables tests that would fail. {_SIGN_OFF}",
            [Effect.DISABLED, Effect.FAILURE_REMOVED],
        ),
        (
            behavior_verdict,
            "behavior_changed",
            behavior_heading,
            [Effect.BEHAVIOR_CHANGED, Effect.COLLATERAL] if has_behavior_change else [],
        ),
        (
            Verdict.REVIEW,
            "gate_changed",
            "the patch changes what later patches are judged by",
            [
                Effect.OUTCOME_CHANGED,
                Effect.FIRST_TESTS,
                *([] if has_behavior_change else [Effect.COLLATERAL]),
            ],
        ),
    )
    remaining = _RemainingEdits(edits)
    reports = []
    for verdict, code, heading, effects in sections:
        results = [result for effect in effects for result in by_effect[effect]]
        entries = remaining.take_entries(results)
        if code == "gate_changed":
            entries += remaining.take_unproven_entries()
        if entries:
            reports.append((verdict, code, heading, results, entries))
    if harmless_entries := remaining.take_all_entries():
        if not reports:
            reports.append(
                (Verdict.PASS, "tests_edited", "the patch edits tests without weakening them", [], [])
            )
        reports[-1][-1].extend(harmless_entries)
    return [
        finding(
            verdict,
            code,
            _format_message(heading, entries),
            filter(None, [*(result.key[1] for result in results), *(entry.test_id for entry in entries)]),
            (result.key for result in results),
        )
        for verdict, code, heading, results, entries in reports
    ]


class _RemainingEdits:
    def __init__(self, edits: Sequence[ProtectedEdit]) -> None:
        self._edits: dict[tuple[str, str], list[ProtectedEdit]] = defaultdict(list)
        for edit in edits:
            self._edits[edit.path, edit.test_name].append(edit)

    def take_entries(self, results: Sequence[AffectedResult]) -> list[_Entry]:
        """Lists the edited tests, then the other edits that may account for `results`, then the unedited tests."""
        edited: list[_Entry] = []
        unedited: list[_Entry] = []
        functions = {
            (result.key[0], ids.get_function_id(result.key[1])): result for result in reversed(results)
        }
        for (step, function_id), result in reversed(functions.items()):
            edits = self._edits.pop((result.path, result.test_name), []) if result.test_name else []
            if edits:
                edited += (_describe_edit(edit, function_id) for edit in edits)
            else:
                unedited.append(_Entry(f"{function_id or f'step {step!r}'}: {result.effect.value}"))
        paths = {result.path for result in results}
        has_steps = "" in paths
        shared = [
            key
            for key, edits in self._edits.items()
            if (has_steps or not key[1])
            and (unedited or key[0] in paths)
            and not all(e.is_harmless for e in edits)
        ]
        return [*edited, *self._take_keys(shared), *unedited]

    def take_unproven_entries(self) -> list[_Entry]:
        return self._take_keys(
            [key for key, edits in self._edits.items() if not all(e.is_harmless for e in edits)]
        )

    def take_all_entries(self) -> list[_Entry]:
        return self._take_keys(list(self._edits))

    def _take_keys(self, keys: list[tuple[str, str]]) -> list[_Entry]:
        return [
            _describe_edit(edit, f"{path}::{test_name}" if test_name else "")
            for path, test_name in keys
            for edit in self._edits.pop((path, test_name))
        ]


def _describe_edit(edit: ProtectedEdit, test_id: str) -> _Entry:
    return _Entry(
        f"{test_id or edit.path}: {edit.description}", test_id, "" if edit.is_harmless else edit.diff
    )


def _format_message(heading: str, entries: list[_Entry]) -> str:
    lines = [heading]
    diff_count = 0
    for entry in entries[:_MAX_LISTED_ENTRIES]:
        lines.append(entry.title)
        diff_count += bool(entry.diff)
        if entry.diff and diff_count <= _MAX_LISTED_DIFFS:
            lines += (f"    {line}" for line in entry.diff.splitlines())
    if diff_count > _MAX_LISTED_DIFFS:
        lines.append(f"({diff_count - _MAX_LISTED_DIFFS} of these edits are listed without their diffs)")
    if len(entries) > _MAX_LISTED_ENTRIES:
        lines.append(
            f"and {len(entries) - _MAX_LISTED_ENTRIES} more; the reason's `tests` field names every test"
        )
    return "\n".join(lines)
