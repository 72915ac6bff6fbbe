import click

from patchgate.background import stop_runner
from patchgate.home import default_home


@click.command()
def stop() -> None:
    """Stop the background runner, and wait until it has exited.

    The next check starts it again. PATCHGATE_HOME chooses the runner.

    \b
    Example:
      patchgate stop
    """
    click.echo("The runner has stopped." if stop_runner(default_home()) else "No runner was running.")
