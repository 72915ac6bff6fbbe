"""Prints steps' output, each line under the name of its side and step."""

from typing import TextIO

from patchgate.checks import Log
from patchgate.printable import printable

_LONGEST_LINE = 64 << 10


class LogLines:
    """Both sides may run at once, and a piece may end inside a character, so only whole lines go out."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._unended: dict[str, bytes] = {}

    def add(self, piece: Log, label: str = "") -> None:
        source = f"{label} {piece.side} {piece.step}".lstrip()
        *lines, rest = (self._unended.get(source, b"") + piece.data).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            lines, rest = [*lines, rest], b""
        self._unended[source] = rest
        self._print(source, lines)

    def end(self) -> None:
        for source, rest in self._unended.items():
            self._print(source, [rest] if rest else [])
        self._unended.clear()

    def _print(self, source: str, lines: list[bytes]) -> None:
        texts = (line.removesuffix(b"\r").decode(errors="replace") for line in lines)
        self._stream.write("".join(printable(f"{source} | {text}", one_line=True) + "\n" for text in texts))
        self._stream.flush()
