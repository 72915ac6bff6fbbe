"""One SQLite file, shared by the runner's threads."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from patchgate_runner.faults import DiskFull, Fault


class Database:
    """Each call is one transaction, and raises `Fault` if SQLite fails."""

    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        """`migrations` are the scripts that build the schema. Add to them; never change one."""
        self._path = path
        self._lock = threading.Lock()
        self._synced = 0
        with self._turn():
            self._connection = sqlite3.connect(path, check_same_thread=False, timeout=30)
            ((done,),) = self._connection.execute("PRAGMA user_version")
            if not done:
                self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            # With NORMAL a commit survives the death of the process without waiting for the disk. A power
            # cut can undo the commits since `sync`, but can't corrupt the file.
            self._connection.executescript(
                f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = {4 << 20};"
            )
            for number, script in enumerate(migrations[done:], done + 1):
                with self._connection:
                    self._connection.executescript(
                        f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number};"
                    )

    def execute(self, statement: str, *values: object) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._turn(), self._connection:
            yield self._connection

    def sync(self) -> None:
        """Puts all commits so far on the disk, without holding up new ones."""
        with self._turn():
            changes = self._connection.total_changes
        if changes != self._synced:
            try:
                with suppress(FileNotFoundError), open(f"{self._path}-wal", "rb") as log:
                    os.fsync(log.fileno())
            except OSError as error:
                raise Fault(f"the runner can't write {self._path} to the disk: {error}") from error
            self._synced = changes

    def size(self) -> int:
        query = (
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(self.execute(query)[0][0])

    def trim(self, most: int, deletion: str, *values: object) -> None:
        """Repeats `deletion` until the rest fits in `most` bytes, or it finds nothing to delete."""
        while self.size() > most and self.execute(f"{deletion} RETURNING 1", *values):
            pass
        self.shrink()

    def shrink(self) -> None:
        """Gives the space of deleted rows back to the file system, in steps between which others get a turn."""
        left = None
        while (free := self.execute("PRAGMA freelist_count")[0][0]) and free != left:
            left = free
            with self._turn():
                self._connection.executescript("PRAGMA incremental_vacuum(256)")
        self.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        with self._turn():
            self._connection.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise DiskFull(self._path.parent) from error
            raise Fault(f"the runner can't use {self._path}: {error}") from error
