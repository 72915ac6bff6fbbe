from __future__ import annotations

import sys

import click

from patchgate.cli.options import server_option
from patchgate.printable import printable


@click.command()
@click.argument("check_id", metavar="ID")
@click.option("--diff", "as_diff", is_flag=True, help="Print the change that was judged, for `git apply`.")
@click.option("--json", "as_json", is_flag=True, help="Print the check, with its result, as a line of JSON.")
@server_option
def show(check_id: str, as_diff: bool, as_json: bool, server: str | None) -> None:
    """Print the report of a check. The exit status is 0 whatever its verdict.

    \b
    Examples:
      patchgate show 5f0c2a9e71b3d486
      patchgate show 5f0c2a9e71b3d486 --diff | git apply
    """
    from patchgate.cli.report import print_report
    from patchgate.client import Client
    from patchgate.errors import InvalidRequest
    from patchgate.json_form import to_json

    if as_diff and as_json:
        raise click.UsageError("Give one of --diff and --json.")
    with Client(server) as client:
        check = client.get(check_id)
    if as_json:
        print(to_json(check))
    elif check.result is None:
        if as_diff:
            raise InvalidRequest(f"Check {check_id} is {check.state}, so it has no diff.")
        print(f"Check {check_id} is {check.state}, and has no result.")
    elif not as_diff:
        print_report(check.result)
    elif sys.stdout.isatty():
        print(printable(check.result.diff.decode(errors="replace")), end="")
    else:
        sys.stdout.buffer.write(check.result.diff)
