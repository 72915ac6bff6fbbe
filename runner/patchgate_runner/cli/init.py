"""`patchgate init`. Every `patchgate --help` imports this file, so it imports little."""

import os
from pathlib import Path

import click

from patchgate.cli.options import server_option
from patchgate.errors import InvalidRequest
from patchgate.printable import printable


@click.command()
@click.argument("repo", default=".")
@click.option(
    "--run", "program", default="", metavar="COMMAND", help="The program that the golden cases test."
)
@click.option("--no-check", is_flag=True, help="Only write the file.")
@server_option
@click.pass_context
def init(context: click.Context, repo: str, program: str, no_check: bool, server: str | None) -> None:
    """Write a patchgate.toml for the tests found in REPO, and run them.

    It finds pytest and unittest files, golden cases, a Makefile's test target and `node --test`. The exit
    status is that of the baseline's verdict.

    \b
    Example:
      patchgate init path/to/repo
    """
    from patchgate.cli.progress import Progress
    from patchgate.cli.report import print_report
    from patchgate.client import Client
    from patchgate_runner.suggesting import suggest_spec

    target = Path(repo, "patchgate.toml")
    if os.path.lexists(target):
        raise InvalidRequest(f"{target} exists already. Edit it, or delete it to start again.")
    with Client(server) as client:
        snapshot = client.snapshot(repo)

        def read(path: str) -> str:
            entry = snapshot.tree.files.get(path)
            return b"".join(snapshot.read(entry.digest)).decode("utf-8-sig", "replace") if entry else ""

        text = suggest_spec(snapshot.tree.files, read, program)
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
        print(printable(f"Wrote {target}:\n\n{text}"), flush=True)
        if no_check:
            return
        with Progress(verbose=False, plain=False) as progress:
            result = client.check(client.snapshot(repo), on_event=progress.show, logs=False)
    print_report(result)
    context.exit(result.verdict.exit_code)
