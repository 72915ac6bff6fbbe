from __future__ import annotations

import sys
from typing import Any

import click

from patchgate.cli.options import server_option
from patchgate.cli.patches import Source, patch_options, read_patches
from patchgate.printable import printable
from patchgate.results import Verdict


@click.command()
@click.argument("repo", default=".")
@patch_options("The patch, or a model's whole reply; - reads standard input.")
@click.option("--base", metavar="REV", help="The git revision to apply the patch to.")
@server_option
@click.pass_context
def diff(context: click.Context, /, patches: tuple[str, ...], server: str | None, **arguments: Any) -> None:
    """Print a patch to REPO as a clean git diff. No test runs, and REPO isn't changed.

    Repairs go to standard error. The exit status is 4 if the patch is rejected.

    \b
    Example:
      patchgate diff --patch reply.md | git apply
    """
    from patchgate.client import Client

    given = read_patches(patches)
    if not isinstance(given, Source):
        raise click.UsageError("Give one patch, with --patch FILE or --patch -.")
    with Client(server) as client:
        result = client.diff(patch=given.read(), **arguments)
    if reason := result.rejection:
        print(printable(f"patchgate: rejected, {reason.code}: {reason.message}"), file=sys.stderr)
        context.exit(Verdict.REJECTED.exit_code)
    for repair in result.repairs:
        print(printable(f"patchgate: repaired: {repair}"), file=sys.stderr)
    if sys.stdout.isatty():
        print(printable(result.text.decode(errors="replace")), end="")
    else:
        sys.stdout.buffer.write(result.text)
