"""`patchgate worker`. Every `patchgate --help` imports this file, so it imports little."""

from typing import Any

import click

from patchgate_runner.api.address import Address
from patchgate_runner.cli.options import duration, option, size, temporal_address


@click.command()
@option("--temporal", "HOST:PORT", temporal_address, None, "The Temporal service that the server uses.")
@option("--server", "HOST:PORT", str, None, "The server, or a line from `patchgate token create --worker`.")
@option(
    "--http", "HOST:PORT", Address.parse, "127.0.0.1:0", "For /metrics and /healthz. Port 0 takes a free one."
)
@option(
    "--slots", "N", click.IntRange(1, 1024), None, "Checks at work at once. By default, what the host fits."
)
@option("--memory", "SIZE", size, None, "The memory to plan with. By default, the host's or its cgroup's.")
@option("--disk-budget", "SIZE", size, None, "For files and images. By default 2 to 20 GiB, by the disk.")
@option("--pool-idle", "TIME", duration, "10m", "How long unused containers are kept ready.")
@option("--drain", "TIME", duration, "30s", "How long running checks may go on after SIGTERM.")
@option("--runtime", "NAME", str, None, "The engine's OCI runtime for checks. By default, the server's.")
def worker(server: str | None, **chosen: Any) -> None:
    """Carry out the checks of a `patchgate serve --temporal`.

    It needs a Docker engine, and a worker token in the --server line or in PATCHGATE_TOKEN. Temporal's own
    variables, such as TEMPORAL_NAMESPACE, apply. Each option can be set by a variable too, such as
    PATCHGATE_SERVER.

    \b
    Example:
      patchgate worker --temporal 127.0.0.1:7233 --server "$(patchgate token create w1 --worker)"
    """
    from patchgate.extras import require_extra
    from patchgate.home import default_home
    from patchgate.servers import choose_server

    if not (server and chosen["temporal"]):
        raise click.UsageError("Give both --temporal and --server.")
    require_extra("cluster", "temporalio")
    from patchgate_runner.cluster.worker import run
    from patchgate_runner.faults import Fault
    from patchgate_runner.logs import start_logging
    from patchgate_runner.settings import Settings

    found = choose_server(server, None, default_home())
    assert found
    start_logging()
    try:
        run(default_home(), found, Settings(**chosen))
    except (Fault, OSError) as error:
        raise click.ClickException(str(error)) from error
