from __future__ import annotations

import textwrap
from contextlib import nullcontext

import click

from patchgate.cli.options import server_option
from patchgate.printable import printable


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print each finding as a line of JSON.")
@server_option
@click.pass_context
def doctor(context: click.Context, as_json: bool, server: str | None) -> None:
    """Test the runner's engine, and prove that each limit holds by running into it.

    The trials are ordinary checks, so they work on a remote runner too. The exit status is 0 if all is
    well, else 6.

    \b
    Example:
      patchgate doctor
    """
    from patchgate.cli.progress import Progress
    from patchgate.client import Client
    from patchgate.errors import PatchgateError
    from patchgate.json_form import to_json
    from patchgate.trials import TRIALS, attempt

    well = True
    with Client(server) as client:
        for trial in TRIALS:
            first = trial is TRIALS[0]
            # Only the first can take long: it may have to build the image.
            with Progress(verbose=False, plain=as_json) if first else nullcontext() as progress:
                finding = attempt(trial, client, progress.show if progress else None)
            if as_json:
                print(to_json(finding), flush=True)
            else:
                line = f"{'ok' if finding.ok else 'FAILED':7}{finding.name:10} {finding.seen}"
                print(printable(line, one_line=True), flush=True)
                if finding.advice:
                    print(textwrap.indent(textwrap.fill(finding.advice, 90), " " * 18))
            well &= finding.ok
            if first and not well:
                break
    context.exit(0 if well else PatchgateError.exit_code)
