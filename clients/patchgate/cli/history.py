from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from patchgate.checks import Check
from patchgate.cli.options import server_option
from patchgate.printable import printable
from patchgate.results import Verdict

if TYPE_CHECKING:
    from patchgate.client import Client

_FETCHED_AT_ONCE = 16


@click.command()
@click.option(
    "--verdict", type=click.Choice([verdict.value for verdict in Verdict]), help="Only these checks."
)
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True, help="How many.")
@click.option("--all", "everything", is_flag=True, help="Every check that the runner still has.")
@click.option("--json", "as_json", is_flag=True, help="Print each check, with its result, as a line of JSON.")
@server_option
def history(verdict: str | None, limit: int, everything: bool, as_json: bool, server: str | None) -> None:
    """List checks, newest first.

    \b
    Examples:
      patchgate history --verdict fail
      patchgate history --all --json > checks.jsonl
    """
    from patchgate.client import Client
    from patchgate.json_form import to_json

    with Client(server) as client:
        checks = client.list(verdict=verdict, limit=sys.maxsize if everything else limit)
        if as_json:
            for check in _with_results(client, checks):
                print(to_json(check))
        elif checks:
            _print_table([("ID", "SUBMITTED", "VERDICT", "TOOK", "REASONS", "LABEL"), *map(_row, checks)])
        else:
            print("There are no such checks." if verdict else "There are no checks yet.", file=sys.stderr)


def _with_results(client: Client, checks: Sequence[Check]) -> Iterator[Check]:
    """Several at a time, or the export from a far runner would be one round trip after another."""
    from concurrent.futures import ThreadPoolExecutor

    from patchgate.errors import NotFound

    def fetch(check: Check) -> Check:
        try:
            return client.get(check.id)
        except NotFound:  # it has been collected since it was listed
            return check

    threads = ThreadPoolExecutor(_FETCHED_AT_ONCE)
    try:
        for start in range(0, len(checks), _FETCHED_AT_ONCE):
            yield from threads.map(fetch, checks[start : start + _FETCHED_AT_ONCE])
    finally:
        threads.shutdown(wait=False)  # closing the client ends them


def _row(check: Check) -> tuple[str, ...]:
    return (
        check.id,
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(check.submitted_at)),
        check.verdict or check.state,
        f"{check.finished_at - check.submitted_at:.2f}s" if check.finished_at else "-",
        ",".join(check.reason_codes) or "-",
        check.label,
    )


def _print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip(" "), one_line=True))
