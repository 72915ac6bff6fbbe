"""The gRPC servers: one on the private Unix socket, and one on TCP that asks for a token."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any
from urllib.parse import quote

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from patchgate.v1 import blobs_pb2_grpc, checks_pb2_grpc
from patchgate_runner.api.address import Address
from patchgate_runner.api.auth import AsOperator, Authenticate, RequireToken
from patchgate_runner.api.blobs import BlobService
from patchgate_runner.api.checks import MOST_WAITING, CheckService
from patchgate_runner.faults import Fault

CALL_THREADS = 256
_HEALTH_THREADS = 8
_GRACE_SECONDS = 1
_SERVICES = ("patchgate.v1.BlobService", "patchgate.v1.CheckService")
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second runner would silently share the port
    ("grpc.max_receive_message_length", 64 << 20),
    # By default a client that pings through a long quiet run is sent away.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
    # By default a burst of calls that the accepting thread can't keep up with is cancelled in part.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
)


class _Clock(grpc.ServerInterceptor):
    def __init__(self) -> None:
        self.last_call = time.monotonic()

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        self.last_call = time.monotonic()
        return continuation(details)


class Listeners:
    """Binding is apart from serving, so that a taken port is reported before any work begins."""

    def __init__(self, *observers: grpc.ServerInterceptor) -> None:
        """`observers` see every call, refused ones too."""
        self._observers = observers
        self._servers: list[grpc.Server] = []
        self._clock = _Clock()
        self._status = health.HealthServicer()
        self._stopping = False
        self.healthy = False
        self.report(True)

    @property
    def last_call(self) -> float:
        """When the latest call began, by `time.monotonic`."""
        return self._clock.last_call

    def report(self, engine_answers: bool) -> None:
        healthy = engine_answers and not self._stopping
        if healthy != self.healthy:
            self.healthy = healthy
            answer = health_pb2.HealthCheckResponse
            for service in ("", *_SERVICES):
                self._status.set(service, answer.SERVING if healthy else answer.NOT_SERVING)

    def report_stopping(self) -> None:
        self._stopping = True
        self.report(False)
        self._status.enter_graceful_shutdown()

    def bind_socket(self, path: Path) -> None:
        """The folder of `path` must be private: that is all the protection the socket has."""
        path.unlink(missing_ok=True)
        try:
            self._new_server(AsOperator()).add_insecure_port(f"unix:{quote(os.fsencode(path))}")
        except RuntimeError:
            raise Fault(f"can't make the socket {path}. Set PATCHGATE_HOME to a local folder") from None

    def bind_port(
        self, address: Address, authenticate: Authenticate, tls: tuple[Path, Path] | None
    ) -> Address:
        """`tls` is a certificate and its key."""
        server = self._new_server(RequireToken(authenticate))
        try:
            if tls:
                cert, key = (path.read_bytes() for path in tls)
                port = server.add_secure_port(str(address), grpc.ssl_server_credentials([(key, cert)]))
            else:
                port = server.add_insecure_port(str(address))
        except RuntimeError:
            raise Fault(
                f"can't listen on {address}: the port is in use or not allowed. Choose another with --listen"
            ) from None
        self._port = server
        return address._replace(port=port)

    def add_to_port(self, add_service: Callable[[grpc.Server], None]) -> None:
        """For a service that only token holders may call."""
        add_service(self._port)

    @contextmanager
    def serving(self, blobs: BlobService, checks: CheckService) -> Iterator[None]:
        # Calls that wait for a check get threads of their own, so that no number of them blocks the rest.
        _set_apart(checks, ("WatchCheck", "RunCheck"), ThreadPoolExecutor(MOST_WAITING, "waiting"))
        # So do those that need no token: a call holds its thread until its request has arrived.
        _set_apart(self._status, ("Check", "Watch"), ThreadPoolExecutor(_HEALTH_THREADS, "health"))
        for server in self._servers:
            blobs_pb2_grpc.add_BlobServiceServicer_to_server(blobs, server)
            checks_pb2_grpc.add_CheckServiceServicer_to_server(checks, server)
            health_pb2_grpc.add_HealthServicer_to_server(self._status, server)
            reflection.enable_server_reflection((*_SERVICES, health.SERVICE_NAME), server)
            server.start()
        try:
            yield
        finally:
            self.report_stopping()
            for stopped in [server.stop(_GRACE_SECONDS) for server in self._servers]:
                stopped.wait()

    def _new_server(self, *guards: grpc.ServerInterceptor) -> grpc.Server:
        pool = ThreadPoolExecutor(CALL_THREADS, "call")
        self._servers.append(
            grpc.server(pool, interceptors=[*self._observers, *guards, self._clock], options=_OPTIONS)
        )
        return self._servers[-1]


def _set_apart(service: object, names: tuple[str, ...], pool: ThreadPoolExecutor) -> None:
    for name in names:
        method = getattr(service, name)
        apart = update_wrapper(partial(method), method)  # keeps gRPC's other marks
        apart.experimental_thread_pool = pool  # type: ignore[attr-defined]
        setattr(service, name, apart)
