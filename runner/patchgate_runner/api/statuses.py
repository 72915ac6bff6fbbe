"""The one place where exceptions become gRPC statuses."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from patchgate_runner.faults import Cancelled, Fault, Refused
from patchgate_runner.jobs.places import QueueFull
from patchgate_runner.jobs.record import Stopping, UnknownCheck
from patchgate_runner.storage.blobs import MissingBlobs

logger = logging.getLogger(__name__)

_CODES: dict[type[Exception], grpc.StatusCode] = {
    Refused: grpc.StatusCode.INVALID_ARGUMENT,
    MissingBlobs: grpc.StatusCode.FAILED_PRECONDITION,
    UnknownCheck: grpc.StatusCode.NOT_FOUND,
    Cancelled: grpc.StatusCode.CANCELLED,
    QueueFull: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Stopping: grpc.StatusCode.UNAVAILABLE,
}
# A status travels in a trailer, where percent-encoding can triple it. Clients drop trailers over 8 KiB.
_LONGEST = 2000


@contextmanager
def statuses(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError:
        raise  # the caller went away in mid-stream
    except Exception as error:
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
        message = str(error)
        if isinstance(error, QueueFull):
            context.set_trailing_metadata(
                (("grpc-retry-pushback-ms", str(round(error.retry_seconds * 1000))),)
            )
        if code is None:
            logger.exception("a call failed")
            if not isinstance(error, Fault):
                message = f"Patchgate failed with {error!r}. The runner's log has the details"
        context.abort(code or grpc.StatusCode.INTERNAL, _shorten(message))


def _shorten(message: str) -> str:
    encoded = message.encode(errors="replace")
    return encoded[:_LONGEST].decode(errors="ignore") + ("..." if len(encoded) > _LONGEST else "")
