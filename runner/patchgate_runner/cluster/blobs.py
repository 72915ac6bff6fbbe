"""A worker's copies of the server's blobs."""

import threading
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain

from patchgate.tree import Tree
from patchgate.v1.workers_pb2 import FetchBlobsRequest
from patchgate_runner.cluster.link import Link
from patchgate_runner.faults import Fault, Refused
from patchgate_runner.storage.blobs import BlobStore, MissingBlobs

_BATCH = 10_000


class FetchedBlobs:
    """Implements `Blobs` and `Hoard`. What a patch writes stays here: the server has the patch itself."""

    def __init__(self, store: BlobStore, link: Link, needed_since: Callable[[], float]) -> None:
        """`needed_since` gives the time at which the oldest running attempt began."""
        self._store = store
        self._link = link
        self._needed_since = needed_since
        # Checks of one snapshot come together, and one of them is to fetch it.
        self._turns = [threading.Lock() for _ in range(64)]

    def read(self, digest: str) -> bytes:
        return b"".join(self.chunks(digest))

    def chunks(self, digest: str) -> Iterator[bytes]:
        try:
            chunks = self._store.chunks(digest)
            return chain([next(chunks)], chunks)
        except MissingBlobs:  # collected or damaged
            self._fetch([digest])
            return self._store.chunks(digest)

    def write(self, content: bytes) -> str:
        return self._store.write(content)

    def tree(self, digest: str) -> Tree:
        """Fetches its files too, in a few calls and not in one each."""
        with self._turns[hash(digest) % len(self._turns)]:
            try:
                self._store.require_tree(digest)
            except MissingBlobs:
                self._fetch([digest])
                self._fetch([entry.digest for entry in self._store.tree(digest).files.values()])
                self._store.require_tree(digest)
        return self._store.tree(digest)

    def size(self) -> int:
        return self._store.size()

    def trim(self, most: int, _needed_since: float) -> None:
        """Needs none of the grace that uploads get, since all can be fetched again."""
        self._store.trim(most, self._needed_since())

    def _fetch(self, digests: Collection[str]) -> None:
        missing = self._store.missing(digests)
        for start in range(0, len(missing), _BATCH):
            self._link.persist(partial(self._receive, missing[start : start + _BATCH]))

    def _receive(self, digests: list[str]) -> None:
        request = FetchBlobsRequest(
            digests=self._store.missing(digests)
        )  # a broken call may have brought some
        with self._store.intake() as intake:
            for response in self._link.stub.FetchBlobs(request, metadata=self._link.metadata):
                for chunk in response.chunks:
                    intake.append(chunk.data)
                    if chunk.last:
                        try:
                            intake.finish(chunk.digest)
                        except Refused:
                            raise Fault(f"blob {chunk.digest} was damaged on its way to the worker") from None
