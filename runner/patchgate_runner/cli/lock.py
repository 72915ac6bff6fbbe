"""`patchgate lock`. Every `patchgate --help` imports this file, so it imports little."""

from pathlib import Path

import click


@click.command()
@click.argument("repo", default=".", type=click.Path(path_type=Path))
@click.option("--upgrade", is_flag=True, help="Take the newest versions, and the base's newest digest.")
@click.option(
    "--check", is_flag=True, help="Write nothing; exit with 3 if the lock is missing or out of date."
)
@click.pass_context
def lock(context: click.Context, repo: Path, upgrade: bool, check: bool) -> None:
    """Write REPO's environment, by hash, to patchgate.lock.

    Commit that file, and every runner installs the same packages. Versions that are locked already stay,
    unless the requirements have moved them. This needs a Docker engine on this machine.

    \b
    Example:
      patchgate lock && git add patchgate.lock
    """
    from patchgate.checks import CheckRequest
    from patchgate.cli.progress import Progress
    from patchgate.errors import InvalidRequest
    from patchgate.home import default_home
    from patchgate.snapshots import Snapshotter
    from patchgate_runner.choosing import choose_gate
    from patchgate_runner.engine import Engine
    from patchgate_runner.environment import Environments
    from patchgate_runner.environment.lockfile import PATH
    from patchgate_runner.faults import BadDependencies, Fault, Refused
    from patchgate_runner.in_process import Shown, SnapshotBlobs

    home = default_home()
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    snapshot = Snapshotter(home).take(repo)
    blobs = SnapshotBlobs(snapshot)
    environments = Environments(Engine(), home / "environments", upgrade=upgrade)
    try:
        gate = choose_gate(CheckRequest(snapshot.digest), blobs)
        with Progress(verbose=False, plain=False) as progress:
            image = environments.image_for(gate.environment, snapshot.tree, blobs, Shown(progress.show))
    except (Refused, BadDependencies) as error:
        raise InvalidRequest(str(error)) from error
    except Fault as error:
        raise click.ClickException(str(error)) from error

    path = repo / PATH
    if path.exists() and path.read_text(encoding="utf-8-sig", errors="replace") == image.lock:
        click.echo(f"{path} is up to date.")
    elif check:
        click.echo(f"{path} is {'out of date' if path.exists() else 'missing'}. Run `patchgate lock`.")
        context.exit(3)
    else:
        aside = path.with_name(f".{PATH}.part")
        aside.unlink(missing_ok=True)
        aside.write_bytes(image.lock.encode())
        aside.replace(path)
        click.echo(f"Wrote {path}, for Python {image.python_version}. Commit it.")
