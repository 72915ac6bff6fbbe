from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

import click

from patchgate.loop.figures import Figures, summarize
from patchgate.loop.ledger import read_ledger
from patchgate.loop.tables import figure, table

_HEADINGS = (
    ("", "", "", "", "tokens per", "total tokens per", "context", "rounds", "seconds"),
    (
        "",
        "green",
        "rounds",
        "tokens",
        "verified change",
        "verified change",
        "amplification",
        *["to green"] * 2,
    ),
)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one line of JSON.")
def ledger(file: Path, as_json: bool) -> None:
    """Report what each verified change cost: overall, by task and by model.

    \b
    Example:
      patchgate ledger ledger.jsonl
    """
    rows = read_ledger(file, lambda number: click.echo(f"Line {number} is cut short, so left out.", err=True))
    summary = summarize(rows)
    if as_json:
        parts = asdict(summary)
        print(json.dumps(parts.pop("overall") | parts))
        return
    print(
        table(
            *_HEADINGS,
            _line("overall", summary.overall),
            *(_line(f"task {name}", figures) for name, figures in summary.per_task.items()),
            *(_line(f"model {name}", figures) for name, figures in summary.per_model.items()),
        )
    )
    if unknown := summary.overall.rounds_without_usage:
        print(f"\nUsage is unknown for {unknown} of {len(rows)} rounds, and so is each figure that needs it.")


def _line(name: str, figures: Figures) -> tuple[str, ...]:
    return (
        name,
        f"{figures.verified}/{figures.tasks}",
        str(figures.rounds),
        figure(figures.total_tokens),
        figure(figures.tokens_per_verified_change),
        figure(figures.total_tokens_per_verified_change),
        figure(figures.context_amplification, 2),
        figure(figures.rounds_to_green, 1),
        figure(figures.seconds_to_green, 1),
    )
