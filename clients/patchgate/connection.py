"""Makes calls to a runner: connects when first needed, tries again after a break, and raises typed errors."""

from __future__ import annotations

import random
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import grpc

from patchgate import errors
from patchgate.background import ensure_runner, reserve_runner
from patchgate.channel import open_channel
from patchgate.home import socket_path
from patchgate.interruption import current_interruption
from patchgate.servers import Server
from patchgate.v1.blobs_pb2_grpc import BlobServiceStub
from patchgate.v1.checks_pb2 import ListChecksRequest
from patchgate.v1.checks_pb2_grpc import CheckServiceStub

T = TypeVar("T")

_RETRY_TIMEOUT_SECONDS = 60
_RECONNECT_TIMEOUT_SECONDS = 5
# A server that shuts down ends its open streams with CANCELLED.
_BREAKS = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_REFUSALS: dict[grpc.StatusCode, type[errors.PatchgateError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: errors.InvalidRequest,
    grpc.StatusCode.FAILED_PRECONDITION: errors.MissingBlobs,
    grpc.StatusCode.NOT_FOUND: errors.NotFound,
    grpc.StatusCode.PERMISSION_DENIED: errors.Unauthenticated,
}


class Connection:
    def __init__(self, server: Server | None, home: Path) -> None:
        """None stands for the data folder's own runner."""
        self._server, self._home = server, home
        target = server or Server(f"unix:{socket_path(home)}")
        self._address = target.address
        self._channel = open_channel(target)
        self._closed = threading.Event()
        self._reached = False
        self.metadata: tuple[tuple[str, str], ...] = ()
        self.checks = CheckServiceStub(self._channel)
        self.blobs = BlobServiceStub(self._channel)

    def close(self) -> None:
        self._closed.set()
        self._channel.close()

    def call(self, method: grpc.UnaryUnaryMultiCallable[Any, T], request: object) -> T:
        # Only the answers of these two methods depend on the runner's code. Any build can serve stored data.
        if self._server or method not in (self.checks.SubmitCheck, self.checks.DiffPatch):
            return self.persist(lambda: method(request, metadata=self.metadata))

        def call_installed_build() -> T:
            with _translate_start_errors(), reserve_runner(self._home) as was_started:
                if was_started:
                    self._wait_for_reconnect()
                return method(request)

        return self.persist(call_installed_build)

    def persist(self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt` while the connection is broken, so it must be safe to repeat."""
        (answer,) = self.stream(lambda: [attempt()])
        return answer

    def stream(self, join: Callable[[], Iterable[T]]) -> Iterator[T]:
        """Yields what `join()` yields, and calls it again after a break."""
        interruption = current_interruption()
        waited = delay = 0.0
        while True:
            interruption.pause(delay)
            if self._closed.is_set():
                raise errors.Unavailable("The client is closed.")
            if delay or not self._reached:
                self._prepare()
            joined = time.monotonic()
            try:
                for answer in join():
                    self._reached = True
                    yield answer
                return
            except grpc.RpcError as error:
                interruption.pause()
                if (hint := _retry_hint(error)) is not None:
                    # The runner is well, and has work of ours to finish first, however long that takes.
                    self._reached, waited, delay = True, 0, hint * random.uniform(1, 1.5)
                    continue
                if time.monotonic() - joined > _RETRY_TIMEOUT_SECONDS:
                    waited = delay = 0.0
                # A named server that has never answered is more likely mistyped than restarting.
                hopeful = self._reached or not self._server
                if error.code() not in _BREAKS or not hopeful or waited > _RETRY_TIMEOUT_SECONDS:
                    raise self._translate(error) from None
                delay = min(2 * delay + 0.01, 1)
                waited += delay

    def _prepare(self) -> None:
        if self._server:
            self.metadata = self._server.metadata(self._home) or self.metadata  # kept through a restart
            return
        with _translate_start_errors():
            ensure_runner(self._home)

    def _wait_for_reconnect(self) -> None:
        """A call fails at once during the channel's backoff, and another build could then replace the runner."""
        with suppress(grpc.RpcError):
            request = ListChecksRequest(page_size=1)
            self.checks.ListChecks(request, _RECONNECT_TIMEOUT_SECONDS, wait_for_ready=True)

    def _translate(self, error: grpc.RpcError) -> errors.PatchgateError:
        code, details = error.code(), error.details() or ""
        if code in _REFUSALS:
            return _REFUSALS[code](details)
        if code is grpc.StatusCode.UNAUTHENTICATED:
            problem = "refused the token" if self.metadata else "needs a token"
            return errors.Unauthenticated(
                f"{self._address} {problem}. Run `patchgate login` with a line from `patchgate token create`, "
                "or set PATCHGATE_TOKEN."
            )
        if code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
            return errors.InvalidRequest(
                f"The patch or the gate spec is too large for the runner. ({details})"
            )
        if code in _BREAKS and re.search("handshake|CERTIFICATE", details):
            return errors.Unavailable(
                f"{self._address} doesn't show a certificate that this client trusts. Run `patchgate login` "
                f"with a line from `patchgate token create`. ({details})"
            )
        if code in _BREAKS:
            return errors.Unavailable(
                f"No runner answers at {self._address}. Check the address, and that `patchgate serve` "
                f"is running there. ({details})"
            )
        return errors.ServerError(f"{self._address} answered {code.name}: {details}")


@contextmanager
def _translate_start_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise errors.Unavailable(f"The background runner can't be started: {error}") from error


def _retry_hint(error: grpc.RpcError) -> float | None:
    if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
        trailers: Any = error.trailing_metadata() or ()
        if (hint := str(dict(trailers).get("grpc-retry-pushback-ms"))).isdecimal():
            return min(max(int(hint) / 1000, 0.01), 60)
    return None
