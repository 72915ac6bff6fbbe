"""The HTTP port: health, metrics and the web page."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from patchgate_runner.api.address import Address
from patchgate_runner.api.auth import Authenticate
from patchgate_runner.api.connections import MOST_CONNECTIONS, Impatient, Listener
from patchgate_runner.faults import Fault
from patchgate_runner.jobs.record import Record
from patchgate_runner.metrics import Metrics
from patchgate_runner.web.access import Access
from patchgate_runner.web.rendering import CONTENT_POLICY
from patchgate_runner.web.site import site

_HEADERS = [
    ("content-security-policy", CONTENT_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
]


@contextmanager
def serving_http(
    address: Address,
    metrics: Metrics,
    *,
    healthy: Callable[[], bool],
    authenticate: Authenticate = lambda _: None,
    record: Record | None = None,
    tls: tuple[Path, Path] | None = None,
) -> Iterator[Address]:
    """Gives the address as bound. `tls` is a certificate and its key, and is used off loopback."""
    secure = not address.loopback
    if secure and tls is None:
        raise Fault(f"{address} isn't a loopback address, and there is no certificate to serve it with")
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = Listener(socket.create_server(address, family=family))
    except OSError as error:
        raise Fault(
            f"can't listen on {address}: the port is in use or not allowed. Choose another with --http"
        ) from error
    bound = address._replace(port=listener.getsockname()[1])
    access = Access(authenticate, bound.port, secure)
    metrics.watch_health(healthy)

    def scrape(request: Request) -> Response:
        if not _is_local(request, bound):
            access.caller(request)
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics.registry), media_type=content_type)

    def health(_: Request) -> Response:
        return PlainTextResponse("ok\n") if healthy() else PlainTextResponse("not serving\n", 503)

    config = uvicorn.Config(
        site([Route("/metrics", scrape), Route("/healthz", health)], access, record),
        ssl_certfile=tls[0] if secure and tls else None,
        ssl_keyfile=tls[1] if secure and tls else None,
        headers=_HEADERS,
        server_header=False,
        proxy_headers=False,
        loop="asyncio",  # uvloop would go round the listener's `accept`
        http=Impatient,
        backlog=MOST_CONNECTIONS,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        timeout_graceful_shutdown=1,
    )
    config.load()  # here, so that a bad certificate stops the runner and not just the thread
    server = uvicorn.Server(config)
    # Off the main thread, uvicorn leaves signals alone.
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield bound
    finally:
        server.should_exit = True
        thread.join()


def _is_local(request: Request, bound: Address) -> bool:
    """A proxy in front of the port, or a name that a web site points at it, makes a far caller seem near."""
    proxied = "forwarded" in request.headers or "x-forwarded-for" in request.headers
    return bound.loopback and not proxied and request.url.hostname in (bound.host, "localhost")
