"""A Tree, and where on this machine its files' content lies."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterator
from functools import cached_property

from patchgate.errors import SnapshotChanged
from patchgate.manifest import Origin
from patchgate.snapshots.content import PIECE_BYTES, pieces
from patchgate.tree import Tree


class Scratch:
    """Files of a past revision, in a temporary folder that lasts as long as this object."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        """Where each one lies, by its path in the snapshot."""

    def new_folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="patchgate-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder


class Snapshot:
    """A repo's files at one moment. It holds their digests; the content is read when a server needs it."""

    def __init__(self, tree: Tree, folder: str, origin: Origin, scratch: Scratch | None = None) -> None:
        self.tree = tree
        self.origin = origin
        self._folder = folder
        self._scratch = scratch or Scratch()

    @property
    def digest(self) -> str:
        return self.tree.digest

    @property
    def blobs(self) -> Collection[str]:
        """The digests that a server must have: each file's, and the listing's."""
        return [*self._paths, self.digest]

    def read(self, digest: str) -> Iterator[bytes]:
        """Yields a blob in pieces. Raises SnapshotChanged, perhaps only after the last, if it differs."""
        if digest == self.digest:
            listing = self.tree.listing
            yield from (listing[start : start + PIECE_BYTES] for start in range(0, len(listing), PIECE_BYTES))
            return
        path = self._paths[digest]
        entry, found = self.tree.files[path], hashlib.sha256()
        try:
            for piece in pieces(
                self._scratch.files.get(path, f"{self._folder}/{path}"), entry.mode, entry.size
            ):
                found.update(piece)
                yield piece
        except OSError as error:
            raise SnapshotChanged(f"{path} can no longer be read: {error.strerror}.") from None
        if found.hexdigest() != digest:
            raise SnapshotChanged(
                f"{path} changed before it could be uploaded. Stop what writes to it, or have git ignore it."
            )

    @cached_property
    def _paths(self) -> dict[str, str]:
        return {entry.digest: path for path, entry in self.tree.files.items()}
