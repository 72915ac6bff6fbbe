"""Reads a file as a snapshot holds it: a regular file's bytes, or a symbolic link's target."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator

from patchgate.errors import SnapshotError
from patchgate.tree import EXECUTABLE, FILE, SYMLINK, Entry

PIECE_BYTES = 512 << 10


def pieces(path: str, mode: str, size: int) -> Iterator[bytes]:
    """At most `size` bytes of a file, so that one that is being appended to keeps its digest."""
    if mode == SYMLINK:
        yield os.readlink(os.fsencode(path))
        return
    # The path may have become a link or a pipe since it was listed.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        while size and (piece := os.read(descriptor, min(size, PIECE_BYTES))):
            size -= len(piece)
            yield piece
    finally:
        os.close(descriptor)


def read_entry(folder: str, path: str, status: os.stat_result) -> tuple[Entry, bytes]:
    """A file's entry, and its first piece."""
    try:
        path.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(path).decode(errors="backslashreplace")
        raise SnapshotError(
            f"The name of {shown} is not UTF-8. Rename the file, or have git ignore it."
        ) from None
    executable = status.st_mode & stat.S_IXUSR
    mode = SYMLINK if stat.S_ISLNK(status.st_mode) else EXECUTABLE if executable else FILE
    digest, size, head = hashlib.sha256(), 0, b""
    for piece in pieces(f"{folder}/{path}", mode, status.st_size):
        digest.update(piece)
        size += len(piece)
        head = head or piece
    return Entry(mode, digest.hexdigest(), size), head
