"""Results as a comment for a pull request.

All text that isn't this module's own goes in a code span or block, where no link, mention, image or HTML is live.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from patchgate.reports import evidence
from patchgate.results import Outcome, Result

_MOST_BYTES = 60_000  # GitHub refuses a comment of more than 65,536 characters
_LISTED_TESTS = 30
_EXPLAINED_TESTS = 5
_CUT = "The rest is left out. `--json` has it all."


def markdown(results: Sequence[Result]) -> str:
    blocks = [_overview(results)] if len(results) > 1 else []
    room = _MOST_BYTES - sum(len(block.encode()) for block in blocks)
    for result in sorted(results, key=lambda result: result.verdict.rank):
        for block in _blocks(result):
            room -= len(block.encode()) + 2
            if room < 0:
                return "\n\n".join([*blocks, _CUT])
            blocks.append(block)
    return "\n\n".join(blocks)


def _overview(results: Sequence[Result]) -> str:
    verdicts = sorted((result.verdict for result in results), key=lambda verdict: verdict.rank)
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in dict.fromkeys(verdicts))
    return f"## Patchgate: {len(results)} patches, {counts}"


def _blocks(result: Result) -> Iterator[str]:
    yield f"### Patchgate: {result.verdict.upper()}" + (f" {_span(result.label)}" if result.label else "")
    if counts := evidence.counts_of(result):
        yield f"Tests: {', '.join(counts)}."
    if result.baseline_only:
        yield "There was no change to judge, so this verdict is on the snapshot alone."
    if risk := evidence.risk_of(result):
        yield f"Risk: {_span(risk)}"
    if result.reasons:
        yield _block([line for reason in result.reasons for line in _lines(reason.code, reason.message)])
    yield from _tests(result)
    for step in evidence.red_steps(result):
        yield _block([evidence.short(evidence.ending_of(step)), *_quoted(step.log_tail)])
    notes = [line for note in result.notes for line in _lines(note.code, note.message)]
    notes += (line for repair in result.repairs[:_LISTED_TESTS] for line in _lines("repaired", repair))
    if notes:
        yield f"Notes:\n\n{_block(notes)}"


def _tests(result: Result) -> Iterator[str]:
    tests = evidence.notable_tests(result)
    rows = [f"- {evidence.change_of(result, test)}: {_span(test.id)}" for test in tests[:_LISTED_TESTS]]
    if len(tests) > _LISTED_TESTS:
        rows.append(f"- and {len(tests) - _LISTED_TESTS} more")
    if rows:
        yield "\n".join(rows)
    explained: set[str] = set()
    for test in tests:
        is_news = test.message and test.message not in explained
        if is_news and test.candidate is not Outcome.PASSED and len(explained) < _EXPLAINED_TESTS:
            explained.add(test.message)
            yield _block([evidence.short(test.id), *_quoted(test.message)])


def _lines(code: str, message: str) -> list[str]:
    first, *rest = evidence.excerpt(message, head=20, tail=5, width=1000) or [""]
    return [f"{evidence.short(code)}: {first}", *(f"    {line}" for line in rest)]


def _quoted(text: str) -> list[str]:
    return [f"    {line}" for line in evidence.excerpt(text, head=10, tail=20, width=200)]


def _span(text: str) -> str:
    text = _few_ticks(evidence.short(text))
    ticks = _more_ticks_than_in(text, least=1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"{ticks}{text}{ticks}"


def _block(lines: list[str]) -> str:
    text = _few_ticks("\n".join(lines))
    fence = _more_ticks_than_in(text, least=3)
    return f"{fence}text\n{text}\n{fence}"


def _few_ticks(text: str) -> str:
    """GitHub's parser stops counting a long run of backticks, so no delimiter could outdo it."""
    return re.sub("`{20}(?=`)", r"\g<0> ", text)


def _more_ticks_than_in(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
