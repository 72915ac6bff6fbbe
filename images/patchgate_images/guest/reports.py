"""The supervisor's end of the socket to which the pytest plug-in reports."""

from __future__ import annotations

import _socket
import os
import struct

from . import frames


class Reports:
    """Gathers whole lines from every pytest process of one step."""

    def __init__(self, options: bytes) -> None:
        """`options` is what each process is told as it connects."""
        self._options = frames.frame(frames.STEP, options)
        self.lines = bytearray()
        self.size = 0
        self._partial: dict[int, tuple[_socket.socket, bytearray]] = {}
        self._captures: list[int] = []
        self._listener = _socket.socket(_socket.AF_UNIX)
        self._listener.bind(frames.REPORT_SOCKET)
        self._listener.listen(64)

    def fds(self) -> list[int]:
        """The listener's comes first."""
        return [self._listener.fileno(), *self._partial]

    def read(self, fd: int) -> None:
        if fd == self._listener.fileno():
            fd = self._listener._accept()[0]  # type: ignore[attr-defined]
            self._partial[fd] = (_socket.socket(fileno=fd), bytearray())
            try:  # noqa: SIM105  # contextlib is slow to import
                self._partial[fd][0].sendall(self._options)
            except OSError:  # it has died already
                pass
            return
        connection, partial = self._partial[fd]
        try:
            data, extras, _, _ = connection.recvmsg(1 << 16, _socket.CMSG_SPACE(8), _socket.MSG_CMSG_CLOEXEC)
        except ConnectionResetError:  # it ended without reading its options
            data, extras = b"", []
        for _, _, packed in extras:
            self._captures += [number for (number,) in struct.iter_unpack("i", packed)]
        if not data:
            self._partial.pop(fd)[0].close()
        self.size += len(data)
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            self.lines += partial + whole + newline
            partial.clear()
        partial += rest

    def captured(self) -> int:
        """The output that pytest is holding back in files, which it has lent us."""
        return sum(os.fstat(fd).st_size for fd in self._captures)

    def close(self) -> None:
        self._listener.close()
        for connection, _ in self._partial.values():
            connection.close()
        for fd in self._captures:
            os.close(fd)
