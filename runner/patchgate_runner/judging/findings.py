"""Grounds for a verdict, and the verdict that they add up to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from patchgate.results import Reason, Verdict
from patchgate_images.guest.ids import get_node_id

Key = tuple[str, str]
"""A step's name and a result id. An empty id stands for the way the step ended."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One with the verdict `pass` is a note."""

    verdict: Verdict
    reason: Reason
    keys: tuple[Key, ...] = ()
    """The results on which it rests, which a repeated run can confirm."""
    is_decisive: bool = False
    """Its verdict isn't `fail`, but it needs as many repeats as one that is."""


def finding(
    verdict: Verdict, code: str, message: str, result_ids: Iterable[str] = (), keys: Iterable[Key] = ()
) -> Finding:
    return Finding(verdict, Reason(code, message, _list_node_ids(result_ids)), tuple(keys))


def is_passing(findings: Iterable[Finding]) -> bool:
    return verdict_of(findings) in (Verdict.PASS, Verdict.REVIEW)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return min((each.verdict for each in findings), key=lambda verdict: verdict.rank, default=Verdict.PASS)


def reasons_of(findings: Iterable[Finding]) -> tuple[Reason, ...]:
    ranked = sorted(findings, key=lambda each: each.verdict.rank)
    return tuple(dict.fromkeys(each.reason for each in ranked if each.verdict is not Verdict.PASS))


def notes_of(findings: Iterable[Finding]) -> tuple[Reason, ...]:
    return tuple(dict.fromkeys(each.reason for each in findings if each.verdict is Verdict.PASS))


def apply_sign_off(findings: list[Finding], reason: str) -> list[Finding]:
    """Turns each finding that asks for review into a note."""
    cleared = [
        replace(each, verdict=Verdict.PASS) if each.verdict is Verdict.REVIEW else each for each in findings
    ]
    return [finding(Verdict.PASS, "accepted", reason), *cleared]


def listed(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def format_test_ids(result_ids: Iterable[str]) -> str:
    return listed(_list_node_ids(result_ids))


def _list_node_ids(result_ids: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(get_node_id, result_ids)))
