"""`patchgate serve`. Every `patchgate --help` imports this file, so it imports little."""

from pathlib import Path
from typing import Any

import click

from patchgate_runner.api.address import Address
from patchgate_runner.cli.options import duration, option, size, temporal_address

_IDLE_SECONDS = 30 * 60
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _heartbeat(text: str) -> float:
    if (seconds := duration(text)) < 2:
        raise ValueError("it must be 2s or more")
    return seconds


@click.command()
@option("--listen", "HOST:PORT", Address.parse, "127.0.0.1:7600", "For gRPC. Off loopback it speaks TLS.")
@option("--http", "HOST:PORT", Address.parse, "127.0.0.1:7601", "For the web page, /metrics and /healthz.")
@option("--tls-cert", "FILE", _FILE, None, "A certificate chain in PEM, in place of the runner's own.")
@option("--tls-key", "FILE", _FILE, None, "That certificate's key.")
@option(
    "--slots", "N", click.IntRange(1, 1024), None, "Checks at work at once. By default, what the host fits."
)
@option("--memory", "SIZE", size, None, "The memory to plan with. By default, the host's or its cgroup's.")
@option("--queue", "N", click.IntRange(1), 10_000, "The most unfinished checks. One token may hold half.")
@option("--max-timeout", "TIME", duration, "2h", "The longest `timeout` that a gate may set.")
@option(
    "--disk-budget",
    "SIZE",
    size,
    None,
    "For files, history and images. By default 2 to 20 GiB, by the disk.",
)
@option("--pool-idle", "TIME", duration, "10m", "How long unused containers are kept ready.")
@option("--drain", "TIME", duration, "30s", "How long running checks may go on after SIGTERM.")
@option("--runtime", "NAME", str, None, "The engine's OCI runtime for checks, such as runsc.")
@option(
    "--temporal", "HOST:PORT", temporal_address, None, "Hand checks to `patchgate worker`s through Temporal."
)
@option(
    "--heartbeat-timeout", "TIME", _heartbeat, "20s", "How long a worker may be silent and keep its checks."
)
@click.option("--background", is_flag=True, hidden=True)
def serve(background: bool, **chosen: Any) -> None:
    """Run the service in the foreground.

    It keeps its data in PATCHGATE_HOME. Callers over TCP need a token from `patchgate token create`;
    `patchgate check` with the same PATCHGATE_HOME needs none. Each option can be set by a variable too,
    such as PATCHGATE_DISK_BUDGET.

    \b
    Example:
      patchgate serve --listen 0.0.0.0:7600
    """
    from patchgate.extras import require_extra
    from patchgate.home import default_home
    from patchgate_runner import server
    from patchgate_runner.faults import Fault
    from patchgate_runner.logs import start_logging
    from patchgate_runner.settings import Settings

    if bool(chosen["tls_cert"]) != bool(chosen["tls_key"]):
        raise click.UsageError("Give --tls-cert and --tls-key together, or neither.")
    if background:
        kept = {name: chosen[name] for name in ("slots", "memory", "disk_budget", "pool_idle", "runtime")}
        settings = Settings(idle_seconds=_IDLE_SECONDS, **kept)
    else:
        settings = Settings(**chosen)
    if settings.temporal:
        require_extra("cluster", "temporalio")
    start_logging()
    try:
        server.run(default_home(), settings)
    except (Fault, OSError) as error:
        raise click.ClickException(str(error)) from error
