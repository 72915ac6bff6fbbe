import click

from patchgate.home import default_home, login_path


@click.command()
def logout() -> None:
    """Forget the runner that `patchgate login` saved, and run checks on this machine again.

    \b
    Example:
      patchgate logout
    """
    login_path(default_home()).unlink(missing_ok=True)
    click.echo("Checks now run on this machine.")
