"""What a ledger says of cost. Pure. A figure is None if any number that it needs is unknown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from patchgate.loop.ledger import Row

Attempt = Sequence[Row]
"""The rounds of one task in one run, in order."""


@dataclass(frozen=True, slots=True)
class Figures:
    tasks: int
    verified: int
    rounds: int
    rounds_without_usage: int
    total_tokens: float | None
    tokens_per_verified_change: float | None
    total_tokens_per_verified_change: float | None
    context_amplification: float | None
    rounds_to_green: float | None
    seconds_to_green: float | None


@dataclass(frozen=True, slots=True)
class Summary:
    overall: Figures
    per_task: dict[str, Figures]
    per_model: dict[str, Figures]


def summarize(rows: Iterable[Row]) -> Summary:
    attempts = _attempts(rows)
    by_task: dict[str, list[Attempt]] = defaultdict(list)
    by_model: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        by_task[attempt[0].task].append(attempt)
        for model in dict.fromkeys(map(_model, attempt)):
            by_model[model].append(attempt)
    return Summary(
        _figures(attempts),
        {task: _figures(found) for task, found in by_task.items()},
        {model: _figures(found, model) for model, found in by_model.items()},
    )


def total(values: Iterable[float | None]) -> float | None:
    found = list(values)
    return None if None in found else sum(filter(None, found))


def _attempts(rows: Iterable[Row]) -> list[Attempt]:
    """Other scripts name no run. There, a round number that comes again shows that the task began again."""
    attempts: list[dict[int, Row]] = []
    latest: dict[tuple[str | None, str], dict[int, Row]] = {}
    for row in rows:
        key = row.run, row.task
        if key not in latest or row.round in latest[key]:
            attempts.append({})
            latest[key] = attempts[-1]
        latest[key][row.round] = row
    return [[attempt[number] for number in sorted(attempt)] for attempt in attempts]


def _figures(attempts: Sequence[Attempt], model: str | None = None) -> Figures:
    """A model is charged for its own rounds, and credited with the tasks that it turned green."""
    own = [[row for row in attempt if model in (None, _model(row))] for attempt in attempts]
    rows = [row for attempt in own for row in attempt]
    ways = [way for way in map(_way_to_green, attempts) if way and model in (None, _model(way[-1]))]
    spent = total(row.tokens for row in rows)
    growth = [_ratio(attempt[-1].prompt_tokens, attempt[0].prompt_tokens) for attempt in own]
    return Figures(
        tasks=len(attempts),
        verified=len(ways),
        rounds=len(rows),
        rounds_without_usage=sum(row.tokens is None for row in rows),
        total_tokens=spent,
        tokens_per_verified_change=_ratio(total(row.tokens for row in rows if row.exit_code == 0), len(ways)),
        total_tokens_per_verified_change=_ratio(spent, len(ways)),
        context_amplification=_ratio(total(growth), len(growth)),
        rounds_to_green=_ratio(sum(map(len, ways)), len(ways)),
        seconds_to_green=_ratio(total(row.wall_seconds for way in ways for row in way), len(ways)),
    )


def _way_to_green(attempt: Attempt) -> Attempt:
    return next((attempt[:count] for count, row in enumerate(attempt, 1) if row.exit_code == 0), ())


def _ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


def _model(row: Row) -> str:
    return row.model_returned or "unknown"
