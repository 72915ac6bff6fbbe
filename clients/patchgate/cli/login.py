import sys

import click

from patchgate.home import default_home


@click.command()
@click.argument("line", nargs=-1)
def login(line: tuple[str, ...]) -> None:
    """Send checks to a remote runner from now on.

    LINE is what `patchgate token create` printed there. Leave it out to paste it or pipe it in, which keeps
    the token out of your shell's history.

    \b
    Example:
      patchgate login patchgate://TOKEN@HOST:PORT/PIN
    """
    from patchgate.channel import pinned
    from patchgate.connection import Connection
    from patchgate.servers import Server, save_login
    from patchgate.v1.blobs_pb2 import FindMissingBlobsRequest

    text = " ".join(line) or (
        click.prompt("The line", hide_input=True) if sys.stdin.isatty() else sys.stdin.read()
    )
    server = pinned(Server.from_link(text))
    connection = Connection(server, default_home())
    try:
        connection.call(connection.blobs.FindMissingBlobs, FindMissingBlobsRequest())
    finally:
        connection.close()
    save_login(server, default_home())
    click.echo(f"Checks now go to {server.address}. `patchgate logout` undoes this.")
