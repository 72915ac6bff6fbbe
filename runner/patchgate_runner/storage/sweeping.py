"""Chooses the blobs to drop: those that no snapshot in recent use lists."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from patchgate.tree import Tree
from patchgate_runner.faults import Refused
from patchgate_runner.storage.database import Database

_BATCH = 500
_ROW_BYTES = 640
"""What a blob takes in tables and indexes. Uncounted, many small ones would never be trimmed to fit."""


class Sweep:
    def __init__(self, database: Database, tree: Callable[[str], Tree | None], needed_since: float) -> None:
        self._database = database
        self._tree = tree
        self._needed_since = needed_since
        self._kept: dict[str, int] = {}
        self._listings: set[str] = set()

    def candidates(self, most: int) -> Iterator[list[str]]:
        """Keeps the latest snapshots, as far as `most` bytes go. Pass each batch to `unwanted`."""
        self._keep_needed()
        total = sum(self._kept.values())
        for (digest,) in self._database.execute("SELECT digest FROM uses WHERE snapshot ORDER BY at DESC"):
            if digest not in self._listings:
                new = {blob: size for blob, size in self._blobs_of(digest).items() if blob not in self._kept}
                if (total := total + sum(new.values())) > most:
                    break
                self._kept |= new
        after = ""
        query = "SELECT digest FROM uses WHERE digest > ? ORDER BY digest LIMIT ?"
        while batch := [digest for (digest,) in self._database.execute(query, after, _BATCH)]:
            yield batch
            after = batch[-1]

    def unwanted(self, batch: list[str]) -> list[str]:
        """Counts the uses made since the sweep began. None may be made until the answer is acted on."""
        self._keep_needed()
        query = f"SELECT digest FROM uses WHERE at < ? AND digest IN ({','.join('?' * len(batch))})"
        old = self._database.execute(query, self._needed_since, *batch)
        return [digest for (digest,) in old if digest not in self._kept]

    def _keep_needed(self) -> None:
        query = "SELECT digest FROM uses WHERE snapshot AND at >= ?"
        for (digest,) in self._database.execute(query, self._needed_since):
            if digest not in self._listings:
                self._listings.add(digest)
                self._kept |= self._blobs_of(digest)

    def _blobs_of(self, digest: str) -> dict[str, int]:
        with suppress(Refused):  # a caller may name any blob as a snapshot
            if (tree := self._tree(digest)) is not None:
                sizes = {entry.digest: entry.size for entry in tree.files.values()}
                sizes[digest] = len(tree.listing)
                return {blob: size + _ROW_BYTES for blob, size in sizes.items()}
        return {}
