"""A place in a patch's text, shared by the readers of each form."""

from __future__ import annotations

import re

from patchgate.tree import Tree
from patchgate_runner.patching.edits import Rejected, show, split_lines

FENCE = re.compile(rb"( {0,12})(`{3,}+|~{3,}+)([^`\n]*)\n")
"""Its groups are the indent, the run and the info string."""
SEARCH = re.compile(rb"(?:<{5,9}|-{7}) ?(?:SEARCH|ORIGINAL)>?\s*$")
BEGIN_PATCH = re.compile(rb"\*\*\* Begin Patch\b")
MAIL = re.compile(rb"From [0-9a-f]{40,64} ")


class Cursor:
    def __init__(self, text: bytes, tree: Tree, target: str, repairs: list[str]) -> None:
        self.lacks_newline = not text.endswith(b"\n")
        self.lines = split_lines(text)
        if self.lacks_newline and text:
            follows_crlf = b"".join(self.lines[-2:-1]).endswith(b"\r\n") and not text.endswith(b"\r")
            self.lines[-1] += b"\r\n" if follows_crlf else b"\n"
        self.at = 0
        self.fence = b""
        """The backticks or tildes that opened the present code block."""
        self.terminator = b""
        """The line that ends the present here-document."""
        self.tree = tree
        self.target = target
        self.repairs = repairs
        self.has_dropped_stub = False

    def line(self, index: int) -> bytes:
        return self.lines[index] if 0 <= index < len(self.lines) else b""

    def peek(self, ahead: int = 0) -> bytes:
        return self.line(self.at + ahead)

    def take(self) -> bytes:
        self.at += 1
        return self.peek(-1)

    def skip_blank(self, index: int) -> int:
        while self.line(index).isspace():
            index += 1
        return index

    def has_names(self, index: int) -> bool:
        return self.line(index).startswith(b"--- ") and self.line(index + 1).startswith(b"+++ ")

    def starts_edit(self, index: int) -> bool:
        line = self.line(index)
        return bool(
            line.startswith((b"diff --git ", b"@@ ", b"@@\n", b"@@\r\n"))
            or self.has_names(index)
            or SEARCH.match(line)
            or BEGIN_PATCH.match(line)
            or MAIL.match(line)
        )

    def malformed(self, problem: str) -> Rejected:
        where = f"line {self.at + 1} of the patch, {show(self.peek())}" if self.peek() else "the patch's end"
        return Rejected("malformed", f"{where}: {problem}")


def closes(fence: bytes, line: bytes) -> bool:
    """Only at the margin: with a space before it, a fence is a line of context."""
    return bool(fence) and line.startswith(fence) and not line.rstrip().strip(fence[:1])
