from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

import click

from patchgate.cli.options import server_option
from patchgate.extras import require_extra


@click.command()
@click.argument("repo", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--base",
    metavar="REV",
    help="Judge changes against the merge base of REV and HEAD. Default: against HEAD as it is now.",
)
@click.option(
    "--gate", type=click.File("rb"), metavar="FILE", help="A gate spec to use in place of the repo's."
)
@server_option
def mcp(repo: Path, base: str | None, gate: BinaryIO | None, server: str | None) -> None:
    """Serve REPO's gate to a coding agent, by MCP on standard input and output.

    The agent can check a patch or the working tree, and read a result. It can't choose the base or the gate, or
    sign off on a change to the tests.

    \b
    Example, in an agent's MCP settings:
      {"command": "patchgate", "args": ["mcp", "/path/to/repo"]}
    """
    require_extra("mcp", "mcp")
    import asyncio

    from patchgate.mcp_server import serve

    asyncio.run(serve(repo.resolve(), base, gate.read() if gate else None, server))
