"""`patchgate token`. Every `patchgate --help` imports this file, so it imports little."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from patchgate.home import default_home, runner_file, token_path

if TYPE_CHECKING:
    from patchgate_runner.storage.tokens import TokenTable


@click.group()
def token() -> None:
    """Let people and workers call this runner.

    Run it on the runner's machine, with its PATCHGATE_HOME. Changes take effect at once.

    \b
    Example:
      patchgate token create ci --address gate.example.org:7600
    """


@token.command()
@click.argument("name")
@click.option("--worker", is_flag=True, help="For `patchgate worker`. It can't submit or read checks.")
@click.option(
    "--address",
    envvar="PATCHGATE_ADDRESS",
    show_envvar=True,
    metavar="HOST:PORT",
    help="Where its holder reaches the runner.  [default: where the runner listens]",
)
@click.option("--json", "as_json", is_flag=True, help="Print an object with the token and its link.")
def create(name: str, worker: bool, address: str | None, as_json: bool) -> None:
    """Make a token, and print the line that logs in with it. It is shown only this once.

    \b
    Example:
      patchgate token create ci
    """
    from dataclasses import replace

    from patchgate.servers import Server, host_and_port

    home = default_home()
    with _tokens() as tokens:
        facts = json.loads(runner_file(home).read_bytes()) if runner_file(home).exists() else {}
        listen = facts.get("listen")
        if not listen or listen.startswith("unix:"):
            listen = "127.0.0.1:7600"
        server = Server(address or _reachable(listen), trust=facts.get("trust", ""))
        host_and_port(server.address)
        if not (server.trust or server.local):
            from patchgate_runner.api.tls import own_certificate

            server = replace(server, trust=own_certificate(home).trust())
        server = replace(server, token=tokens.create(name, worker))
    if as_json:
        fields = {"name": name, "worker": worker, "token": server.token, "address": server.address}
        click.echo(json.dumps(fields | {"link": server.link}))
    else:
        click.echo(server.link if worker else f"patchgate login {server.link}")


@token.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print one object a line.")
def list_tokens(as_json: bool) -> None:
    """List the tokens' names.

    \b
    Example:
      patchgate token list
    """
    import time

    with _tokens() as tokens:
        issued = tokens.issued()
    for each in issued:
        made = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.created_at))
        click.echo(
            json.dumps(each._asdict()) if as_json else f"{made}  {each.name}{'  (worker)' * each.worker}"
        )


@token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Refuse a token from now on. A new token of the same name gets its checks.

    \b
    Example:
      patchgate token revoke ci
    """
    from patchgate_runner.callers import OPERATOR

    with _tokens() as tokens:
        tokens.revoke(name)
    if name == OPERATOR.name:  # or the next start would bring it back
        token_path(default_home()).unlink(missing_ok=True)
    click.echo(f"{name} is revoked.")


@contextmanager
def _tokens() -> Iterator[TokenTable]:
    from patchgate.errors import InvalidRequest
    from patchgate_runner.faults import Fault, Refused
    from patchgate_runner.storage.folder import open_tokens

    try:
        with closing(open_tokens(default_home())) as tokens:
            yield tokens
    except Refused as error:
        raise InvalidRequest(str(error)) from error
    except Fault as error:
        raise click.ClickException(str(error)) from error


def _reachable(listen: str) -> str:
    import socket

    host, _, port = listen.rpartition(":")
    if host not in ("0.0.0.0", "[::]"):
        return listen
    click.echo(
        "The line names this machine's host name. If others reach it by another, put that in.", err=True
    )
    return f"{socket.gethostname()}:{port}"
