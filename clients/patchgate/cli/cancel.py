import click

from patchgate.cli.options import server_option


@click.command()
@click.argument("check_ids", metavar="ID...", nargs=-1, required=True)
@server_option
def cancel(check_ids: tuple[str, ...], server: str | None) -> None:
    """Stop checks and remove their containers. One that has ended stays as it is.

    \b
    Example:
      patchgate cancel 5f0c2a9e71b3d486
    """
    from patchgate.client import Client

    with Client(server) as client:
        for check_id in check_ids:
            verdict = client.cancel(check_id).verdict
            print(f"Check {check_id} " + (f"had already ended: {verdict}." if verdict else "is cancelled."))
