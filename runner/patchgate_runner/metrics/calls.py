"""Counts gRPC calls by method and status."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from prometheus_client import CollectorRegistry, Counter


class CallCounter(grpc.ServerInterceptor):
    """Goes before the interceptor that asks for a token, so that it counts refusals too."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._calls = Counter(
            "patchgate_grpc_calls", "gRPC calls that have ended.", ["method", "code"], registry=registry
        )

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        handler, method = continuation(details), _declared(details.method)
        if handler is None or method is None:
            return handler
        kind = "_".join("stream" if many else "unary" for many in handler[:2])
        serve = getattr(handler, kind)

        # `wraps` also carries over the thread pool that a method may have.
        @wraps(serve)
        def once(request: Any, context: grpc.ServicerContext) -> Any:
            with self._counting(method, context):
                return serve(request, context)

        @wraps(serve)
        def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._counting(method, context):
                yield from serve(request, context)

        return handler._replace(**{kind: stream if handler.response_streaming else once})

    @contextmanager
    def _counting(self, method: str, context: Any) -> Iterator[None]:
        code = grpc.StatusCode.UNKNOWN
        try:
            yield
            code = grpc.StatusCode.OK
        except GeneratorExit:
            code = grpc.StatusCode.CANCELLED
            raise
        finally:
            if code is grpc.StatusCode.UNKNOWN and not context.is_active():
                code = grpc.StatusCode.CANCELLED
            self._calls.labels(method, (context.code() or code).name).inc()


def _declared(path: str) -> str | None:
    """The method's name if it is one of ours. A caller can send any path."""
    if not path.startswith("/patchgate."):
        return None
    try:
        return str(descriptor_pool.Default().FindMethodByName(path[1:].replace("/", ".")).name)
    except KeyError:
        return None
