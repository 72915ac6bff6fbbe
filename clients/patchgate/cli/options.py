"""Options that several verbs share."""

import click

server_option = click.option(
    "--server",
    metavar="HOST:PORT",
    help="Default: PATCHGATE_SERVER, else the login, else a background runner.",
)
