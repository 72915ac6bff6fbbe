"""Lays a tree out in a container.

Every file gets one of three fixed times. Runs are then alike, and make rebuilds both what a patch touches and any
build output that was left in the snapshot.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePosixPath

from patchgate.tree import FILE, SYMLINK, Changes, Entry, Tree
from patchgate_images.guest import frames
from patchgate_runner.blobs import Blobs
from patchgate_runner.sandbox.channel import Channel

_SOURCE_TIME = 1_700_000_000
_BUILT_TIME = _SOURCE_TIME - 86_400
_PATCHED_TIME = _SOURCE_TIME + 86_400
_BUILT_MAGIC = (b"\x7fELF", b"!<arch>\n", b"\xca\xfe\xba\xbe", b"\xcf\xfa\xed\xfe")


def load_snapshot(channel: Channel, snapshot: Tree, blobs: Blobs) -> None:
    channel.send(frames.WIPE)
    for path, entry in snapshot.files.items():
        _write(channel, path, entry, blobs, _SOURCE_TIME)


def load_changes(channel: Channel, snapshot: Tree, changes: Changes, blobs: Blobs) -> None:
    for path, entry in changes.items():
        old = snapshot.files.get(path)
        # An edited file is overwritten, so that it keeps its place in its folder's listing.
        edited = old and entry and old.mode == entry.mode != SYMLINK
        if old and not edited and not _is_bytecode(path):
            channel.send(frames.DELETE, path.encode())
    for path, entry in changes.items():
        if entry:
            _write(channel, path, entry, blobs, _PATCHED_TIME)


def load_generated(channel: Channel, snapshot: Tree, changes: Changes, generated: Mapping[str, str]) -> None:
    """Adds the project's version files, unless the tree has something in their way."""
    for path, text in generated.items():
        way = [path, *map(str, PurePosixPath(path).parents)]
        if path not in snapshot.folders and not any(
            changes.get(each, snapshot.files.get(each)) for each in way
        ):
            header = frames.FILE_HEADER.pack(int(FILE, 8), _SOURCE_TIME)
            channel.send(frames.WRITE, header + path.encode() + b"\0" + text.encode())


def _write(channel: Channel, path: str, entry: Entry, blobs: Blobs, mtime: int) -> None:
    if _is_bytecode(path):
        return
    chunks = iter(blobs.chunks(entry.digest))
    first = next(chunks, b"")
    header = frames.FILE_HEADER.pack(
        int(entry.mode, 8), _BUILT_TIME if first.startswith(_BUILT_MAGIC) else mtime
    )
    channel.send(frames.WRITE, header + path.encode() + b"\0" + first)
    for chunk in chunks:
        channel.send(frames.APPEND, chunk)


def _is_bytecode(path: str) -> bool:
    """Python would run it in place of the source beside it."""
    return "/__pycache__/" in f"/{path}/"
