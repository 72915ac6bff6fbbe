"""What `patchgate loop` and `patchgate watch` share."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from patchgate.cli.options import server_option
from patchgate.home import default_home
from patchgate.printable import printable
from patchgate.tree import digest_of

if TYPE_CHECKING:
    from patchgate.loop.models.fallbacks import Fallbacks
    from patchgate.loop.rounds import Ending

PATH = click.Path(path_type=Path)
_Command = Callable[..., Any]


def job_options(*, rounds: int) -> Callable[[_Command], _Command]:
    def limit(*names: str, default: int, help: str) -> Callable[[_Command], _Command]:
        return click.option(
            *names, type=click.IntRange(1), metavar="N", default=default, help=f"{help} Default: {default}."
        )

    options = [
        click.argument("jobs_file", metavar="JOBS", type=PATH),
        click.option("--repo", type=PATH, default=".", metavar="REPO", help="Default: the current folder."),
        click.option(
            "--gate",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            metavar="FILE",
            help="A gate spec to use in place of the repo's.",
        ),
        click.option(
            "--ledger", type=PATH, metavar="FILE", help="Default: ledger.jsonl with the other output."
        ),
        limit("--rounds", default=rounds, help="The most rounds for a job."),
        limit("--job-tokens", "tokens", default=200_000, help="A job that has used this many asks no more."),
        limit("--job-seconds", "seconds", default=1800, help="A job that has taken this long asks no more."),
        limit("--model-timeout", default=300, help="The seconds to wait for one reply."),
        click.option("--allow-unknown-usage", is_flag=True, help="Go on if an endpoint counts no tokens."),
        server_option,
    ]

    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def models(timeout: float) -> Fallbacks:
    from patchgate.loop.models.fallbacks import Fallbacks
    from patchgate.loop.models.settings import configured_models

    return Fallbacks(configured_models(os.environ), timeout, say)


def default_folder(kind: str, jobs_file: Path, *others: Path | None) -> Path:
    """Outside the repo, and the same whenever the same files are named."""
    paths = b"\0".join(os.fsencode(path.resolve()) if path else b"" for path in (jobs_file, *others))
    default_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    return default_home() / kind / f"{jobs_file.stem}-{digest_of(paths)[:8]}"


def print_endings(endings: Sequence[Ending]) -> None:
    from patchgate.loop.figures import total
    from patchgate.loop.tables import figure, table

    lines = (
        (
            ending.job.id,
            ending.outcome,
            str(len(ending.rows)),
            figure(total(row.tokens for row in ending.rows)),
            figure(total(row.wall_seconds for row in ending.rows), 1),
            f"{ending.patch.parent.name}/{ending.patch.name}" if ending.patch else "",
            ending.note,
        )
        for ending in endings
    )
    print(table(("job", "outcome", "rounds", "tokens", "seconds", "patch", "why"), *lines), flush=True)
