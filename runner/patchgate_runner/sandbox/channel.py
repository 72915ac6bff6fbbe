"""Frames to and from a supervisor, over the engine's attach socket. What comes back is untrusted."""

from __future__ import annotations

import contextlib
import marshal
import socket
import struct
import time
from typing import Any

from patchgate_images.guest import frames
from patchgate_runner.faults import EngineFault

_PIECE = struct.Struct("!BxxxI")
"""The engine's own header: which stream, and how many bytes."""
_STDOUT = 1
_SEND_SECONDS = 120


class Closed(EngineFault):
    """The container, or the way to it, is gone."""


def marshalled(order: Any) -> bytes:
    """In a version of the format that every Python reads."""
    return marshal.dumps(order, 2)


class Channel:
    def __init__(self, attached: Any) -> None:
        self._attached = attached
        # docker-py wraps a Unix or TCP socket in a file object, but not a TLS or SSH one.
        self._socket = attached._sock if isinstance(attached, socket.SocketIO) else attached  # type: ignore[attr-defined]
        self._outgoing = bytearray()
        self._raw = bytearray()
        self._frames = bytearray()
        self._complaints = b""

    def send(self, kind: bytes, payload: bytes = b"") -> None:
        """Buffers, until `flush` or until there is plenty."""
        self._outgoing += frames.frame(kind, payload)
        if len(self._outgoing) > 1 << 18:
            self.flush()

    def flush(self) -> None:
        try:
            self._socket.settimeout(_SEND_SECONDS)
            self._socket.sendall(self._outgoing)
        except OSError as error:
            raise Closed(f"a container stopped listening: {error}") from error
        self._outgoing.clear()

    def receive(self, seconds: float, most: int) -> tuple[bytes, bytes] | None:
        """The next frame, of `most` bytes at most, or None if none is whole in time."""
        deadline = time.monotonic() + seconds
        while True:
            if len(self._frames) >= frames.HEADER.size:
                kind, length = frames.HEADER.unpack_from(self._frames)
                if length > most:
                    raise Closed(f"a container sent a frame of {length} bytes")
                if len(self._frames) >= (end := frames.HEADER.size + length):
                    payload = bytes(self._frames[frames.HEADER.size : end])
                    del self._frames[:end]
                    return kind, payload
            if not self._read(deadline - time.monotonic()):
                return None

    def _read(self, seconds: float) -> bool:
        try:
            self._socket.settimeout(max(seconds, 0.001))
            data = self._socket.recv(1 << 18)
        except TimeoutError:
            return False
        except OSError as error:
            raise Closed(f"the connection to a container broke: {error}") from error
        if not data:
            raise Closed(f"a container ended unasked. {self._complaints.decode(errors='replace')}".strip())
        self._raw += data
        while len(self._raw) >= _PIECE.size:
            stream, length = _PIECE.unpack_from(self._raw)
            if len(self._raw) < (end := _PIECE.size + length):
                break
            if stream == _STDOUT:
                self._frames += self._raw[_PIECE.size : end]
            else:
                self._complaints = (self._complaints + self._raw[_PIECE.size : end])[-2000:]
            del self._raw[:end]
        return True

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.settimeout(0.1)
            self._socket.send(frames.frame(frames.QUIT))
        # docker-py ties the HTTP response to the socket. Left open, it complains when it is collected.
        if (response := getattr(self._attached, "_response", None)) is not None:
            with contextlib.suppress(OSError):
                response.close()
        self._attached.close()
        self._socket.close()
