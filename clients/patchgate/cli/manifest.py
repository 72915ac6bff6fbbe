from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import click

from patchgate.cli.options import server_option
from patchgate.errors import InvalidRequest
from patchgate.printable import printable


@click.command(options_metavar="[OPTIONS] [REPO | diff A B]")
@click.argument("words", nargs=-1, metavar="")
@click.option("--host", is_flag=True, help="Describe this machine and its Python in place of the container.")
@click.option("--gate", metavar="FILE", help="A gate spec to use in place of the repo's patchgate.toml.")
@server_option
@click.pass_context
def manifest(
    context: click.Context, words: tuple[str, ...], host: bool, gate: str | None, server: str | None
) -> None:
    """Print all that a verdict on REPO depends on, as JSON, or explain how two manifests differ.

    A and B are each a file that holds a manifest or a result, or a check's id. `diff` exits with 1 if
    they differ.

    \b
    Examples:
      patchgate manifest > container.json
      patchgate manifest --host > laptop.json
      patchgate manifest diff laptop.json container.json
    """
    from patchgate.client import Client
    from patchgate.manifest_diff import differences

    comparing = words[:1] == ("diff",)
    if len(words) != 3 if comparing else len(words) > 1:
        raise click.UsageError("Give one repo, or `diff` and two manifests.")
    if comparing:
        found = differences(_load(words[1], server), _load(words[2], server))
        print("\n".join(printable(line, one_line=True) for line in found) or "The manifests are equal.")
        context.exit(bool(found))

    repo = words[0] if words else "."
    with Client(server) as client:
        if host:
            from patchgate.host_manifest import host_manifest

            described = host_manifest(client.snapshot(repo), Path(repo))
        else:
            from patchgate.cli.progress import Progress

            with Progress(verbose=False, plain=False) as progress:
                result = client.check(client.snapshot(repo), gate=gate, on_event=progress.show, logs=False)
            if not result.manifest.image:
                raise click.ClickException("\n".join(reason.message for reason in result.reasons))
            described = result.manifest
    print(json.dumps(_plain(described), indent=2, sort_keys=True))


def _plain(described: object) -> Any:
    from patchgate.json_form import to_json

    return json.loads(to_json(described))


def _load(source: str, server: str | None) -> dict[str, Any]:
    from patchgate.client import Client

    if re.fullmatch("[0-9a-f]{16}", source) and not Path(source).exists():
        with Client(server) as client:
            found = _plain(client.wait(source))
    else:
        try:
            found = json.loads(Path(source).read_bytes())
        except OSError as error:
            raise InvalidRequest(f"{source} can't be read: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(f"{source} isn't one JSON value: {error}.") from None
    found = found.get("manifest", found) if isinstance(found, dict) else None
    if not isinstance(found, dict) or "snapshot" not in found:
        raise InvalidRequest(f"{source} holds no manifest. Write one with `patchgate manifest > FILE`.")
    return found
