"""Takes in blobs piece by piece, and makes each visible only once it is whole and matches its digest."""

import hashlib
import os
import tempfile
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO

from patchgate_runner import ceilings
from patchgate_runner.faults import Refused
from patchgate_runner.storage.database import Database

SMALL = 256 << 10
"""Up to this size a blob lives in its row, which is many times faster than a file of its own."""

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 5000


class Intake:
    """For one thread. Every finished blob is stored by the time `close` returns."""

    _file: IO[bytes] | None

    def __init__(
        self,
        database: Database,
        large: Path,
        incoming: Path,
        owner: str | None,
        sweeping: AbstractContextManager[object],
    ) -> None:
        self._owner = owner
        self._sweeping = sweeping
        self._database = database
        self._large = large
        self._incoming = incoming
        self._batch: list[tuple[str, int, bytes | None]] = []
        self._batch_bytes = 0
        self._begin()

    def append(self, data: bytes) -> None:
        self._hash.update(data)
        self._size += len(data)
        if self._size > (most := ceilings.in_force().snapshot_bytes):
            raise Refused(f"a file is larger than the {most >> 20:,} MiB that this runner has room for")
        self._held += data
        if self._size > SMALL:
            if self._file is None:
                self._file = tempfile.NamedTemporaryFile(dir=self._incoming, delete=False)  # noqa: SIM115
            self._file.write(self._held)
            self._held.clear()

    def finish(self, expected: str | None = None) -> str:
        """Ends the blob and returns its digest. The next `append` begins another."""
        digest = self._hash.hexdigest()
        if expected is not None and expected != digest:
            raise Refused(
                f"the content sent as blob {expected} has the digest {digest}. "
                "If a file changed while it was being sent, try again"
            )
        if self._file:
            self._publish(self._file, digest)
        else:
            self._batch.append((digest, self._size, bytes(self._held)))
            self._batch_bytes += self._size
        self._begin()
        if self._batch_bytes >= _BATCH_BYTES or len(self._batch) >= _BATCH_ROWS:
            self._commit()
        return digest

    def close(self) -> None:
        try:
            if self._file:
                Path(self._file.name).unlink(missing_ok=True)
                with suppress(OSError):  # a full disk fails the last flush too
                    self._file.close()
        finally:
            self._commit()

    def _begin(self) -> None:
        self._hash = hashlib.sha256()
        self._size = 0
        self._held = bytearray()
        self._file = None

    def _publish(self, file: IO[bytes], digest: str) -> None:
        file.flush()
        os.fsync(file.fileno())
        file.close()
        with self._sweeping:  # or a sweep could take the file for one that has lost its row
            os.replace(file.name, self._large / digest)
            self._batch.append((digest, self._size, None))
            self._commit()
        folder = os.open(self._large, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _commit(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        now = time.time()
        with self._sweeping, self._database.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", batch)
            connection.executemany(
                "INSERT INTO uses VALUES (?, ?, 0) ON CONFLICT (digest) DO UPDATE SET at = excluded.at",
                [(digest, now) for digest, _, _ in batch],
            )
            if self._owner is not None:
                held = [(digest, self._owner) for digest, _, _ in batch]
                connection.executemany("INSERT OR IGNORE INTO holders VALUES (?, ?)", held)
