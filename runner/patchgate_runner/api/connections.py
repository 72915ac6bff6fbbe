"""Keeps callers of the HTTP port, who need no token to connect, from using up the runner's descriptors."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 128
REQUEST_SECONDS = 10.0


class Listener(socket.socket):
    """Past the cap the oldest connection goes, so that silent ones never lock a newcomer out."""

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        self._accepted: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        connection, peer = super().accept()
        self._accepted = [*(each for each in self._accepted if each.fileno() >= 0), connection]
        if len(self._accepted) > MOST_CONNECTIONS:
            with suppress(OSError):  # its peer has gone already
                self._accepted.pop(0).shutdown(socket.SHUT_RDWR)
        return connection, peer


class Impatient(H11Protocol):
    """Hangs up on a request that isn't whole in time. uvicorn alone would wait for ever."""

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._start_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _start_timer(self) -> None:
        self._timer = self.loop.call_later(REQUEST_SECONDS, self._expire)

    def _expire(self) -> None:
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            self.transport.close()
