"""Options for `serve` and `worker`, each of which a PATCHGATE_* variable can set too."""

from collections.abc import Callable
from typing import Any

import click


def option(flag: str, metavar: str, kind: Any, default: object, text: str) -> Callable[[Any], Any]:
    variable = "PATCHGATE_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(
        flag, metavar=metavar, type=kind, default=default, help=text, envvar=variable, show_default=True
    )


def size(text: str) -> int:
    from patchgate_runner.spec import read_size

    return read_size(text)


def duration(text: str) -> float:
    from patchgate_runner.spec import read_duration

    return read_duration(text)


def temporal_address(text: str) -> str:
    from patchgate.errors import InvalidRequest
    from patchgate.servers import host_and_port

    try:
        host_and_port(text)
    except InvalidRequest:
        raise ValueError(f"{text!r} isn't HOST:PORT, such as 127.0.0.1:7233") from None
    return text
