"""Finds the command for a verb, and imports no other."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

import click

from patchgate.version import __version__

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

# Each is a command of that name in the module of that name.
_BUILT_IN = (
    "cancel",
    "check",
    "diff",
    "doctor",
    "golden",
    "history",
    "ledger",
    "logs",
    "loop",
    "manifest",
    "mcp",
    "show",
    "login",
    "logout",
    "stop",
    "watch",
)


def _added() -> EntryPoints:
    from importlib.metadata import entry_points

    return entry_points(group="patchgate.commands")


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_BUILT_IN, *_added().names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if cmd_name in _BUILT_IN:
            command = getattr(import_module(f"patchgate.cli.{cmd_name}"), cmd_name)
        elif cmd_name in (added := _added()).names:
            command = added[cmd_name].load()
        return command


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="patchgate %(version)s")
def patchgate() -> None:
    """Run a repo's tests before and after a patch, in fresh containers, and give a verdict.

    \b
    Example:
      patchgate check path/to/repo --patch fix.diff
    """
