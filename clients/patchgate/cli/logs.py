from __future__ import annotations

import sys

import click

from patchgate.cli.options import server_option


@click.command()
@click.argument("check_id", metavar="ID")
@click.option("-f", "--follow", is_flag=True, help="Print output as it comes, until the check ends.")
@server_option
def logs(check_id: str, follow: bool, server: str | None) -> None:
    """Print the output of a check's steps. Of an ended check, the end of each step's output is kept.

    Ctrl-C leaves the check running.

    \b
    Example:
      patchgate logs -f 5f0c2a9e71b3d486
    """
    from patchgate.checks import Check, Log
    from patchgate.cli.log_lines import LogLines
    from patchgate.client import Client
    from patchgate.errors import InvalidRequest

    lines = LogLines(sys.stdout)
    heard = set()
    with Client(server) as client:
        check = client.get(check_id)
        if not check.finished_at:
            if not follow:
                raise InvalidRequest(f"Check {check_id} is {check.state}. Add -f to follow its output.")
            for event in client.watch(check_id, logs=True):
                if isinstance(event, Log):
                    heard.add((event.side, event.step))
                    lines.add(event)
                elif isinstance(event, Check):
                    check = event
    # A run that came from the cache said nothing while we listened.
    for step in check.result.steps if check.result else ():
        if (step.side, step.name) not in heard:
            lines.end()
            lines.add(Log(step.side, step.name, step.log_tail.encode()))
    lines.end()
    print(f"patchgate: check {check_id} has ended: {check.verdict or check.state}", file=sys.stderr)
