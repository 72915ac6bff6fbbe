"""Finds out who makes a gRPC call, before its request is read."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

import grpc

from patchgate_runner.callers import OPERATOR, Caller

Authenticate = Callable[[str], Caller | None]

_OPEN = "/grpc.health.v1.Health/"
_FOR_WORKERS = "/patchgate.v1.WorkerService/"

# gRPC runs a call's interceptors and its handler in one context, which is the call's own.
_caller: ContextVar[Caller] = ContextVar("caller")


def current_caller() -> Caller:
    return _caller.get()


def bearer(header: str) -> str:
    """The token in an `authorization` header, or the empty string."""
    scheme, _, token = header.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class AsOperator(grpc.ServerInterceptor):
    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        _caller.set(OPERATOR)
        return continuation(details)


class RequireToken(grpc.ServerInterceptor):
    def __init__(self, authenticate: Authenticate) -> None:
        self._authenticate = authenticate

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        if details.method.startswith(_OPEN):
            return continuation(details)
        caller = self._authenticate(bearer(str(dict(details.invocation_metadata).get("authorization", ""))))
        if caller is None:
            return _refusal(
                grpc.StatusCode.UNAUTHENTICATED,
                'the token is missing, wrong or revoked. Send the metadata "authorization: Bearer TOKEN", '
                "with a token from `patchgate token create`",
            )
        if caller.worker != details.method.startswith(_FOR_WORKERS):
            return _refusal(
                grpc.StatusCode.PERMISSION_DENIED,
                f"this call needs a token made {'without' if caller.worker else 'with'} --worker",
            )
        _caller.set(caller)
        return continuation(details)


def _refusal(code: grpc.StatusCode, message: str) -> Any:
    def refuse(_: object, context: grpc.ServicerContext) -> NoReturn:
        context.abort(code, message)

    return grpc.stream_stream_rpc_method_handler(refuse)
