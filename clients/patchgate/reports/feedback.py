"""A result as a short text for the model that wrote the patch."""

from __future__ import annotations

import re
from collections.abc import Iterator

from patchgate.reports import evidence
from patchgate.results import Outcome, Reason, Result, Verdict

SHORTEST_LIMIT = 500
_LISTED_TESTS = 10
_EXPLAINED_TESTS = 3
_WIDTH = 200
_CUT = "... the rest is left out"

_HEADLINES = {
    Verdict.PASS: "The gate is green.",
    Verdict.REVIEW: "The gate is green, but a person must look at this patch.",
    Verdict.FAIL: "The patch is at fault.",
    Verdict.REJECTED: "The patch could not be applied, so nothing ran and no file changed.",
    Verdict.INCONCLUSIVE: "The gate could not tell whether the patch is good.",
    Verdict.ERROR: "The checker itself failed. This says nothing about the patch.",
}
_ADVICE = {
    Verdict.FAIL: "Fix the code. Don't edit, skip or remove existing tests, expected outputs or test settings.",
    Verdict.REJECTED: "Send the whole patch again, copying the old lines exactly as the files have them.",
}
_BEHAVIOR_ADVICE = (
    "If the new behaviour is intended, keep the code and the updated tests as they are, and say what changed."
)
_MIXED_ADVICE = (
    "Keep the tests that you updated for an intended change of behaviour, and fix the other failures. "
    "Don't skip or remove a test to make it pass."
)
# A reason's remedy may be a person's alone: signing off, or loosening the gate.
_FOR_A_PERSON = re.compile(r"--accept|`accept`|accept=|golden bless|\[(policy|limits|environment)\]")


def feedback(result: Result, limit: int) -> str:
    if limit < SHORTEST_LIMIT:
        raise ValueError(f"feedback needs a limit of at least {SHORTEST_LIMIT} characters, not {limit}")
    first = f"Verdict: {result.verdict}. {_HEADLINES[result.verdict]}"
    if result.baseline_only:
        first = f"Verdict: {result.verdict}. There was no change, so the repo was judged as it is."
    last = ["", advice] if (advice := _get_advice(result)) else []
    room = limit - len("\n".join([first, _CUT, *last]))
    reasons = _fitted([line for reason in result.reasons for line in _reason(result, reason)], room)
    room -= sum(len(line) + 1 for line in reasons)
    details = [] if _CUT in reasons else _fitted([*_tests(result), *_steps(result)], room)
    return "\n".join([first, *reasons, *details, *last])


def _get_advice(result: Result) -> str:
    """Where `behavior_changed` is the first reason for a `fail`, the gate forbids such changes."""
    codes = [reason.code for reason in result.reasons]
    if result.verdict is Verdict.REVIEW and "behavior_changed" in codes:
        return _BEHAVIOR_ADVICE
    if result.verdict is Verdict.FAIL and "behavior_changed" in codes[1:]:
        return _MIXED_ADVICE
    return _ADVICE.get(result.verdict, "")


def _reason(result: Result, reason: Reason) -> Iterator[str]:
    message = reason.message
    if result.verdict is not Verdict.REJECTED and _FOR_A_PERSON.search(message):
        clauses = re.split(r"(?<=[.;])(?=\s)|(?=\n)", message)
        message = "".join(clause for clause in clauses if not _FOR_A_PERSON.search(clause)).strip("; \n")
    first, *rest = evidence.excerpt(message, head=20, tail=5) or ["a person must decide"]
    yield f"- {evidence.short(reason.code)}: {first}"
    yield from (f"    {line}" for line in rest)


def _tests(result: Result) -> Iterator[str]:
    blamed = evidence.blamed_ids(result)
    tests = [test for test in evidence.notable_tests(result) if test.id in blamed]
    explained: set[str] = set()
    if tests:
        yield ""
    for test in tests[:_LISTED_TESTS]:
        yield f"{evidence.change_of(result, test)}: {evidence.short(test.id, _WIDTH)}"
        is_news = test.message and test.message not in explained
        if is_news and test.candidate is not Outcome.PASSED and len(explained) < _EXPLAINED_TESTS:
            explained.add(test.message)
            yield from _quoted(test.message, head=6, tail=14)
    if len(tests) > _LISTED_TESTS:
        yield f"... and {len(tests) - _LISTED_TESTS} more"


def _steps(result: Result) -> Iterator[str]:
    for step in evidence.red_steps(result):
        yield from ("", evidence.short(evidence.ending_of(step)))
        # A compiler's first error is the one that matters, and a traceback's last line.
        yield from _quoted(step.log_tail, head=8, tail=15)


def _quoted(text: str, head: int, tail: int) -> list[str]:
    """Marked, so that what a patch prints can't pass for our own words."""
    return [f"  | {line}".rstrip() for line in evidence.excerpt(text, head=head, tail=tail, width=_WIDTH)]


def _fitted(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return [*lines[:count], _CUT]
    return lines
