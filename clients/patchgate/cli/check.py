from __future__ import annotations

from typing import Any

import click

from patchgate.cli.options import server_option
from patchgate.cli.outputs import Outputs, output_options
from patchgate.cli.patches import patch_options, read_patches
from patchgate.cli.signals import exit_on_signals


@click.command()
@click.argument("repo", default=".")
@patch_options(
    "The patch to judge; - reads standard input. For many, repeat it or name a folder or a .jsonl file. "
    "Default: the working tree's change."
)
@click.option(
    "--base",
    metavar="REV",
    help="Judge the change since the merge base of REV and HEAD. With --patch, apply the patch to REV itself.",
)
@click.option("--gate", metavar="FILE", help="A gate spec to use in place of the repo's patchgate.toml.")
@click.option(
    "--expect-fix", is_flag=True, help="Demand a test that fails without the patch and passes with it."
)
@click.option("--must-pass", multiple=True, metavar="ID", help="A test that must pass with the patch.")
@click.option(
    "--accept",
    default="",
    metavar="REASON",
    help="Sign off on the patch's changes to the tests and the gate.",
)
@click.option("--coverage", is_flag=True, help="Report the changed Python lines that no test ran.")
@click.option("--fail-fast", is_flag=True, help="Stop at the first failing test, trying the likeliest first.")
@click.option("--no-cache", is_flag=True, help="Run everything afresh.")
@server_option
@output_options
@click.option("-v", "--verbose", is_flag=True, help="Show the steps' output as they run.")
@click.pass_context
def check(
    context: click.Context,
    /,
    patches: tuple[str, ...],
    server: str | None,
    verbose: bool,
    **arguments: Any,
) -> None:
    """Judge a patch to REPO, or the change in its working tree.

    \b
    Examples:
      patchgate check                      uncommitted changes, against HEAD
      patchgate check --base main          this branch's change, since it diverged from main
      patchgate check app --patch fix.diff
      patchgate check app --patch predictions.jsonl --json

    \b
    Exit status:
      0 pass    1 fail        2 bad usage or gate spec
      3 review  4 rejected    5 inconclusive    6 error
    """
    from patchgate.cli.progress import Progress
    from patchgate.client import Client

    outputs = Outputs(arguments)
    given = read_patches(patches)
    exit_on_signals()

    if isinstance(given, list):
        from patchgate.cli.batch import check_batch

        with outputs, Client(server) as client:
            verdict = check_batch(client, given, outputs, arguments, verbose=verbose)
        context.exit(verdict.exit_code)
    if given:
        arguments.update(patch=given.read(), label=given.label)

    with outputs, Client(server) as client, Progress(verbose=verbose, plain=bool(outputs.form)) as progress:
        result = client.check(on_event=progress.show, logs=verbose, **arguments)
        text = outputs.take(result, one_of_many=False)

    if text:
        print(text)
    elif not outputs.form:
        from patchgate.cli.report import print_report

        print_report(result)
    context.exit(result.verdict.exit_code)
