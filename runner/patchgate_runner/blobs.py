"""What `evaluate` and all below it need of the place where file contents are kept."""

from collections.abc import Iterator
from typing import Protocol

from patchgate.tree import Tree


class Blobs(Protocol):
    """Safe to call from several threads. A blob that is absent or corrupt raises `Fault`."""

    def read(self, digest: str) -> bytes: ...

    def chunks(self, digest: str) -> Iterator[bytes]:
        """The content in pieces of 1 MiB at most, for files that may be large."""

    def write(self, content: bytes) -> str:
        """Keeps `content` and returns its digest."""

    def tree(self, digest: str) -> Tree:
        """The snapshot with this digest. Recent ones are the same object each time."""
