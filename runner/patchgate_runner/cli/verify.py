"""`patchgate verify`. Every `patchgate --help` imports this file, so it imports little."""

from pathlib import Path

import click


@click.command()
@click.argument("repo", default=".", type=click.Path(path_type=Path))
@click.option("--base", default="HEAD", metavar="REV", show_default=True, help="The git revision to verify.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole result as one line of JSON.")
@click.option("-v", "--verbose", is_flag=True, help="Show the steps' output as they run.")
@click.pass_context
def verify(context: click.Context, repo: Path, base: str, as_json: bool, verbose: bool) -> None:
    """Rebuild the environment from REPO's committed files, with no cache, and run the gate.

    Every package is downloaded and every image built anew, then removed. This needs a Docker engine on this
    machine. The exit status is that of `patchgate check`.

    \b
    Example:
      patchgate verify --base v1.2.0
    """
    import tempfile
    import uuid
    from contextlib import ExitStack

    from patchgate.checks import CheckRequest
    from patchgate.cli.progress import Progress
    from patchgate.cli.report import print_report
    from patchgate.errors import InvalidRequest
    from patchgate.json_form import to_json
    from patchgate.snapshots import Snapshotter
    from patchgate_runner.environment import Environments
    from patchgate_runner.environment.lockfile import PATH
    from patchgate_runner.evaluate import evaluate, validate
    from patchgate_runner.faults import Refused
    from patchgate_runner.in_process import Shown, SnapshotBlobs
    from patchgate_runner.machine import Machine
    from patchgate_runner.storage.runs import RunTable

    with ExitStack() as stack:
        home = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="patchgate-", ignore_cleanup_errors=True))
        )
        snapshot = Snapshotter(home).take(repo, base)
        blobs, request = SnapshotBlobs(snapshot), CheckRequest(snapshot.digest, origin=snapshot.origin)
        try:
            validate(request, blobs)
        except Refused as error:
            raise InvalidRequest(str(error)) from error
        runs = RunTable(home / "runs.sqlite")
        stack.callback(runs.close)
        machine = Machine(home, runs, slots=2)
        machine.environments = Environments(
            machine.engine, home / "environments", salt=f"-{uuid.uuid4().hex[:8]}"
        )
        stack.callback(machine.environments.remove_salted)
        progress = stack.enter_context(Progress(verbose=verbose, plain=as_json))
        with machine:
            result = evaluate(uuid.uuid4().hex, request, blobs, machine, Shown(progress.show, logs=verbose))

    if as_json:
        print(to_json(result))
    else:
        print_report(result)
    if PATH not in snapshot.tree.files:
        hint = "so whatever the repo doesn't pin may differ next time. Run `patchgate lock`"
        click.echo(f"patchgate: {base} has no {PATH}, {hint}.", err=True)
    context.exit(result.verdict.exit_code)
