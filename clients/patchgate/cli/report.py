"""A result as text for a person."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any

import click

from patchgate.printable import printable
from patchgate.reports import evidence
from patchgate.results import Outcome, Reason, Result, StepResult, Verdict

_COLOURS = {Verdict.PASS: "green", Verdict.REVIEW: "yellow", Verdict.INCONCLUSIVE: "yellow"}
_LISTED_TESTS = 30
_EXPLAINED_TESTS = 5
_QUOTED_LINES = 30


def print_report(result: Result) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    text = render(result)
    print(text if coloured else click.unstyle(text))


def render(result: Result) -> str:
    """The only escape sequences in the text are its own colours."""
    sections = [_summary(result), _tests(result), *(_step(step) for step in evidence.red_steps(result))]
    return "\n\n".join(filter(None, ("\n".join(lines) for lines in sections)))


def _summary(result: Result) -> Iterator[str]:
    colour = _COLOURS.get(result.verdict, "red")
    facts = evidence.counts_of(result)
    headline = _styled(result.verdict.upper(), fg=colour, bold=True)
    yield f"{headline}  {', '.join(facts + ['cached'] * result.cached)}".rstrip()
    if result.baseline_only:
        yield "  There was no change to judge, so this verdict is on the snapshot alone."
        yield "  To judge a change, give --patch FILE, or --base REV for one that is committed."
    for reason in result.reasons:
        yield from _reason(reason, fg=colour)
    if risk := evidence.risk_of(result):
        yield from _reason(Reason("risk", risk), dim=True)
    for note in result.notes:
        yield from _reason(note, dim=True)
    for repair in result.repairs:
        yield from _reason(Reason("repaired", repair), dim=True)


def _reason(reason: Reason, **style: Any) -> Iterator[str]:
    first, *rest = printable(reason.message.rstrip()).split("\n")
    yield f"  {_styled(reason.code, **style)}: {first}"
    yield from (f"    {line}" for line in rest)


def _tests(result: Result) -> Iterator[str]:
    notable = evidence.notable_tests(result)
    explained: set[str] = set()
    for test in notable[:_LISTED_TESTS]:
        outcome, change = evidence.outcome_of(result, test), evidence.change_of(result, test)
        colour = "green" if outcome is Outcome.PASSED else "red"
        yield f"{_styled(change, fg=colour)}  {_styled(test.id, bold=True)}"
        message = test.message if outcome is not Outcome.PASSED else ""
        if message and message not in explained and len(explained) < _EXPLAINED_TESTS:
            explained.add(message)
            yield from _quoted(message, head=_QUOTED_LINES // 2)
    if len(notable) > _LISTED_TESTS:
        yield f"... and {len(notable) - _LISTED_TESTS} more; --json lists them all"


def _step(step: StepResult) -> Iterator[str]:
    yield _styled(evidence.ending_of(step), bold=True)
    yield from _quoted(step.log_tail, head=0)


def _quoted(text: str, head: int) -> Iterator[str]:
    """Indented, so that it can't pass for the report's own lines, and cut after `head` lines if long."""
    return (f"    {line}" for line in evidence.excerpt(text, head=head, tail=_QUOTED_LINES - head))


def _styled(text: str, **style: Any) -> str:
    return click.style(printable(text, one_line=True), **style)
