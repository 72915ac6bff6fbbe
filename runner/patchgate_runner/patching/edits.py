"""What a patch asks for, whatever form it was written in."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

CONTEXT, REMOVED, ADDED = b" -+"
BOM = b"\xef\xbb\xbf"
UTF16 = (b"\xff\xfe", b"\xfe\xff")

_CHUNK_BYTES = 1 << 18
_CHUNK_LINES = 1 << 15


class Rejected(Exception):
    """The patch can't be applied. `code` is the verdict's reason."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


@dataclass(slots=True)
class Hunk:
    marks: bytes
    """A space, '-' or '+' for each line."""
    lines: list[bytes]
    start: int | None = None
    """Where the patch says that `old` starts, from 0."""
    anchors: tuple[bytes, ...] = ()
    """The starts of the lines that it lies under, such as a class's and a method's, outermost first."""
    at_end: bool = False
    shortfall: tuple[int, int] | None = None
    """If the text stops in this hunk, with no sign that it is whole: the old and new lines still due."""
    old: list[bytes] = field(init=False)
    new: list[bytes] = field(init=False)

    def __post_init__(self) -> None:
        self.old = [line for mark, line in zip(self.marks, self.lines, strict=True) if mark != ADDED]
        self.new = [line for mark, line in zip(self.marks, self.lines, strict=True) if mark != REMOVED]

    @property
    def added(self) -> list[bytes]:
        return [line for mark, line in zip(self.marks, self.lines, strict=True) if mark == ADDED]

    @property
    def lead(self) -> int:
        """How many lines of context come first."""
        return len(self.marks) - len(self.marks.lstrip())

    @property
    def trail(self) -> int:
        return len(self.marks) - len(self.marks.rstrip())


@dataclass(frozen=True, slots=True)
class SearchBlock:
    """The lines between a SEARCH and a REPLACE marker."""

    lines: list[bytes]
    divider_indexes: list[int]
    """The lines that look like the divider."""
    marker_length: int
    """The number of '<' in the SEARCH marker."""

    def split_at(self, divider_index: int) -> tuple[list[bytes], list[bytes]]:
        return self.lines[:divider_index], self.lines[divider_index + 1 :]

    def has_marker_length(self, index: int) -> bool:
        return len(self.lines[index].rstrip()) == self.marker_length


@dataclass(frozen=True, slots=True)
class Binary:
    data: bytes
    """Deflated, so that a size can be refused before it takes memory."""
    size: int
    is_delta: bool


@dataclass(slots=True)
class Edit:
    """One file's change. No `source` makes a file, no `target` deletes one, and two paths rename or copy."""

    source: str | None
    target: str | None
    mode: str | None = None
    is_copy: bool = False
    hunks: list[Hunk] = field(default_factory=list)
    search_block: SearchBlock | None = None
    """Set if the block has several possible dividers. `hunks` is then provisional until the file is read."""
    binary: Binary | None = None
    content: bytes | None = None
    """The whole of `target`, which need not exist yet."""
    is_fenced: bool = False
    is_called_whole: bool = False
    """Whether the prose says that `content` is all of the file."""
    is_addition: bool = False
    """Whether the prose says to add `content` to the file."""
    is_far: bool = False
    """Whether prose stands between `content` and its path, so that it may well be a quotation."""
    is_aside: bool = False
    """Whether `content` is only shown in talk of the file. It is checked, and never written."""
    is_verbatim: bool = False
    """Whether `content` keeps its own line ends, rather than taking the file's."""
    is_blind: bool = False
    """Whether a deletion holds whatever the file's lines are."""
    old_id: str = ""
    new_id: str = ""
    """Git's names for the content, often shortened. Models make them up."""

    @property
    def path(self) -> str:
        return self.target or self.source or ""


def split_lines(content: bytes) -> list[bytes]:
    """Only a line feed ends a line, as in git; bytes.splitlines also splits at a lone carriage return."""
    stream = io.BytesIO(content)
    if len(content) <= _CHUNK_BYTES:
        return stream.readlines()
    # Equal lines share one object: otherwise a file of short repeated rows takes ten times its size.
    lines: list[bytes] = []
    while chunk := stream.readlines(_CHUNK_BYTES):
        interned: dict[bytes, bytes] = {}
        lines += map(interned.setdefault, chunk, chunk)
    return lines


def map_lines(function: Callable[[bytes], bytes], lines: list[bytes]) -> list[bytes]:
    """Apply `function` to each line. Equal lines share one result, as in `split_lines`."""
    results: list[bytes] = []
    for start in range(0, len(lines), _CHUNK_LINES):
        chunk = list(map(function, lines[start : start + _CHUNK_LINES]))
        interned: dict[bytes, bytes] = {}
        results += map(interned.setdefault, chunk, chunk)
    return results


def join_lines(lines: Iterable[bytes]) -> bytes:
    """Like `b"".join`, which allocates 80 bytes of temporary memory for each item."""
    stream = io.BytesIO()
    stream.writelines(lines)
    return stream.getvalue()


def bare(line: bytes) -> bytes:
    return line.removesuffix(b"\n").removesuffix(b"\r")


def show(line: bytes) -> str:
    return repr(bare(line)[:200].decode(errors="backslashreplace"))
