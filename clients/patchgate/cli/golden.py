from __future__ import annotations

import difflib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click

from patchgate.checks import Probe
from patchgate.cli.options import server_option
from patchgate.errors import InvalidRequest
from patchgate.golden.place import Place, golden_places
from patchgate.golden.recording import steady_output
from patchgate.golden.writing import update
from patchgate.printable import printable
from patchgate.reports.evidence import excerpt

_MOST_INPUT = 1 << 20


@click.group()
def golden() -> None:
    """Record a golden case, or bless an intended change to one.

    \b
    Examples:
      patchgate golden add empty-line --input sample.txt
      patchgate golden bless empty-line --reason "Totals now have two decimals"
    """


def _place_options(command: Callable[..., None]) -> Callable[..., None]:
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    for option in (
        click.option("--step", metavar="NAME", help="The golden step, if the gate has several."),
        click.option("--gate", type=Path, metavar="FILE", help="A gate spec in place of patchgate.toml."),
        click.option("--repo", type=folder, default=".", help="The repo's root. Default: this folder."),
    ):
        command = option(command)
    return command


@golden.command()
@click.argument("name")
@click.argument("args", nargs=-1)
@click.option("--input", "source", type=click.File("rb"), help="The program's standard input; - is ours.")
@click.option("--stderr", "with_stderr", is_flag=True, help="Record standard error too (JSON form only).")
@_place_options
@server_option
def add(
    name: str,
    args: tuple[str, ...],
    source: BinaryIO | None,
    with_stderr: bool,
    server: str | None,
    **where: Any,
) -> None:
    """Record what the program does now as the case NAME.

    The working tree is built and run twice in the sandbox, and both runs must agree.

    \b
    Examples:
      patchgate golden add long-line --input sample.txt
      patchgate golden add words -- --words notes.txt
    """
    from patchgate.cli.progress import Progress
    from patchgate.client import Client

    _require_text(name, *args)
    place = _only(golden_places(**where))
    probe = Probe(place.step, args, source.read(_MOST_INPUT + 1) if source else b"")
    if len(probe.stdin) > _MOST_INPUT:
        raise InvalidRequest("The input is larger than 1 MiB. Use a smaller one.")
    place.refuse_unless_new(name, probe, with_stderr)
    with Client(server) as client, Progress(verbose=False, plain=False) as progress:
        snapshot = client.snapshot(place.repo)
        run = partial(
            client.check, snapshot, gate=where["gate"], probe=probe, on_event=progress.show, logs=False
        )
        output = steady_output(run, must_succeed=not place.is_json, with_stderr=with_stderr)
    paths = update(place.repo, lambda: place.with_case(name, probe, output, with_stderr))
    print(
        printable(
            f"Recorded {name!r} in {' and '.join(map(str, paths))}, with exit status {output.exit_code}"
        )
    )
    shown = output.stdout + (output.stderr if with_stderr or output.exit_code else b"")
    for line in excerpt(shown.decode(errors="backslashreplace"), head=10, tail=5) or ["(no output)"]:
        print(f"    {line}")


@golden.command()
@click.argument("case")
@click.option("--reason", required=True, help="Why the output is meant to change, in one line.")
@_place_options
def bless(case: str, reason: str, **where: Any) -> None:
    """Note in blessed_changes.json that CASE's output is meant to change.

    A check of the change then gives review, not fail.

    \b
    Example:
      patchgate golden bless long-line --reason "Lines now wrap at 100 columns"
    """
    _require_text(case, reason)
    if len(reason.strip().splitlines()) != 1:
        raise InvalidRequest("The reason must be one line that says why the output changes.")
    names = {place: place.names() for place in golden_places(**where)}
    if not (holders := [place for place in names if case in names[place]]):
        nearest = difflib.get_close_matches(case, [name for each in names.values() for name in each], n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise InvalidRequest(f"No case is named {case!r} in {', '.join(str(p.path) for p in names)}.{hint}")
    place = _only(holders)
    (path,) = update(place.repo, lambda: place.with_blessing(case, reason.strip()))
    print(printable(f"Blessed {case!r} in {path}. Commit that with the change."))


def _only(places: list[Place]) -> Place:
    if len(places) > 1:
        raise InvalidRequest(
            f"Choose a golden step with --step: {', '.join(place.step for place in places)}."
        )
    return places[0]


def _require_text(*words: str) -> None:
    for word in words:
        if word != word.encode(errors="replace").decode():
            raise InvalidRequest(f"{word!r} isn't UTF-8 text.")
