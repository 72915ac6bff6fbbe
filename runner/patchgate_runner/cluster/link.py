"""A worker's calls to the server. They outwait a server that is away, since no check can end without it."""

import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import grpc

from patchgate.channel import open_channel
from patchgate.fingerprint import get_build_version
from patchgate.servers import Server
from patchgate.v1.workers_pb2_grpc import WorkerServiceStub
from patchgate_runner.faults import Cancelled, Fault
from patchgate_runner.storage.blobs import PIECE

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 0.25
_BREAKS = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_TOKEN_ADVICE = "Give --server a line from `patchgate token create NAME --worker`, or set PATCHGATE_TOKEN"
_DISMISSALS = {
    grpc.StatusCode.UNAUTHENTICATED: f"refused the token, or got none. {_TOKEN_ADVICE}",
    grpc.StatusCode.PERMISSION_DENIED: f"refused the token, which isn't a worker's. {_TOKEN_ADVICE}",
    grpc.StatusCode.UNIMPLEMENTED: "takes no workers. Start it with `patchgate serve --temporal HOST:PORT`",
}


class Link:
    def __init__(self, server: Server, home: Path) -> None:
        self.stub = WorkerServiceStub(open_channel(server))
        self.metadata = server.metadata(home)
        self.dismissal = ""
        """Why the server will have no more of this worker."""
        self._address = server.address
        self._closed = threading.Event()
        self._away = False
        self._build_version = (
            get_build_version()
        )  # before the wait for the server, during which files may change

    def close(self) -> None:
        self._closed.set()

    def call(self, method: Callable[..., T], request: Any) -> T:
        return self.persist(lambda: method(request, metadata=self.metadata))

    def persist(self, attempt: Callable[[], T]) -> T:
        """Raises `Cancelled` once the worker is stopping or dismissed, and `Fault` if the server failed."""
        while not self._closed.is_set():
            try:
                answer = attempt()
            except grpc.RpcError as error:
                if error.code() in _DISMISSALS:
                    self._dismiss(_DISMISSALS[error.code()])
                elif error.code() not in _BREAKS:
                    raise Fault(f"the server failed a worker's call: {error.details()}") from None
                elif not self._away:
                    self._away = True
                    logger.warning("waiting for the server at %s: %s", self._address, error.details())
                self._closed.wait(_RETRY_SECONDS)
            else:
                self._away = False
                return answer
        raise Cancelled

    def require_version(self, version: str) -> None:
        if version != self._build_version:
            self._dismiss(
                f"runs Patchgate {version}, and this worker {self._build_version}. Install the same on both"
            )
            raise Cancelled

    def _dismiss(self, reason: str) -> None:
        self.dismissal = f"the server at {self._address} {reason}"
        self.close()


def pieces(content: bytes) -> Iterator[tuple[bytes, bool]]:
    """At least one, each with whether it is the last."""
    for start in range(0, len(content) or 1, PIECE):
        yield content[start : start + PIECE], start + PIECE >= len(content)
