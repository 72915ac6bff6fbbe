"""What a command needs to do the runner's work in its own process, with no server."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from patchgate.checks import Log, Phase
from patchgate.snapshots import Snapshot
from patchgate.tree import Tree, digest_of


class SnapshotBlobs:
    """Implements `Blobs` for one snapshot on this machine."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._written: dict[str, bytes] = {}

    def read(self, digest: str) -> bytes:
        return b"".join(self.chunks(digest))

    def chunks(self, digest: str) -> Iterator[bytes]:
        return iter([self._written[digest]]) if digest in self._written else self._snapshot.read(digest)

    def write(self, content: bytes) -> str:
        self._written[digest := digest_of(content)] = content
        return digest

    def tree(self, digest: str) -> Tree:
        return self._snapshot.tree


class Shown:
    """Implements `Progress`."""

    cancelled = False

    def __init__(self, show: Callable[[Phase | Log], None], *, logs: bool = False) -> None:
        self._show = show
        self._logs = logs

    def phase(self, name: str, detail: str = "") -> None:
        self._show(Phase(name, detail))

    def log(self, side: str, step: str, data: bytes) -> None:
        if self._logs:
            self._show(Log(side, step, data))
