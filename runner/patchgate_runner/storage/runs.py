"""Where the run cache keeps its entries."""

from pathlib import Path

from patchgate_runner.storage.database import Database

_MIGRATIONS = ("CREATE TABLE IF NOT EXISTS runs (key TEXT PRIMARY KEY, value BLOB NOT NULL);",)


class RunTable:
    def __init__(self, path: Path) -> None:
        self.database = Database(path, _MIGRATIONS)

    def get(self, key: str) -> bytes | None:
        rows = self.database.execute("SELECT value FROM runs WHERE key = ?", key)
        return rows[0][0] if rows else None

    def put(self, key: str, value: bytes) -> None:
        self.database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?)", key, value)

    def delete(self, key: str) -> None:
        self.database.execute("DELETE FROM runs WHERE key = ?", key)

    def size(self) -> int:
        return self.database.size()

    def trim(self, most: int, _needed_since: float) -> None:
        """Oldest first. A check holds the runs that it has read, so any may go."""
        self.database.trim(
            most, "DELETE FROM runs WHERE rowid IN (SELECT rowid FROM runs ORDER BY rowid LIMIT 20)"
        )

    def close(self) -> None:
        self.database.close()
