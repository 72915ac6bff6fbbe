"""The tokens that callers over TCP show. `patchgate token` changes them beside a running runner."""

import re
import secrets
import time
from pathlib import Path
from typing import NamedTuple

from patchgate.tree import digest_of
from patchgate_runner.callers import OPERATOR, Caller
from patchgate_runner.faults import Refused
from patchgate_runner.storage.database import Database

# A token is 256 random bits, so a slow hash would add nothing.
_MIGRATIONS = (
    """CREATE TABLE IF NOT EXISTS tokens (
        name TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, worker INTEGER NOT NULL, created_at REAL NOT NULL
    );""",
)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")


class Issued(NamedTuple):
    name: str
    worker: bool
    created_at: float


def new_token() -> str:
    return "pg_" + secrets.token_hex(32)


class TokenTable:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _MIGRATIONS)

    def authenticate(self, token: str) -> Caller | None:
        rows = self._database.execute("SELECT name, worker FROM tokens WHERE hash = ?", _hash(token))
        return Caller(rows[0][0], bool(rows[0][1])) if rows else None

    def create(self, name: str, worker: bool = False) -> str:
        if not _NAME.fullmatch(name):
            raise Refused(
                f"{name[:80]!r} can't name a token. Use up to 64 letters, digits and _ . @ -, "
                "starting with a letter or a digit"
            )
        if name == OPERATOR.name:
            raise Refused(f"{name!r} names the runner's own token. Choose another name")
        token = new_token()
        if not self._database.execute(
            "INSERT OR IGNORE INTO tokens VALUES (?, ?, ?, ?) RETURNING 1",
            name,
            _hash(token),
            worker,
            time.time(),
        ):
            raise Refused(
                f"a token named {name!r} exists. To replace it, run `patchgate token revoke {name}` first"
            )
        self._database.sync()
        return token

    def set_operator(self, token: str) -> None:
        if self.authenticate(token) != OPERATOR:
            self._database.execute(
                "INSERT OR REPLACE INTO tokens VALUES (?, ?, 0, ?)", OPERATOR.name, _hash(token), time.time()
            )
            self._database.sync()

    def revoke(self, name: str) -> None:
        if not (
            _NAME.fullmatch(name)
            and self._database.execute("DELETE FROM tokens WHERE name = ? RETURNING 1", name)
        ):
            raise Refused(f"no token is named {name[:80]!r}. `patchgate token list` shows the names")
        self._database.sync()

    def issued(self) -> list[Issued]:
        rows = self._database.execute("SELECT name, worker, created_at FROM tokens ORDER BY name")
        return [Issued(name, bool(worker), created_at) for name, worker, created_at in rows]

    def close(self) -> None:
        self._database.close()


def _hash(token: str) -> str:
    return digest_of(token.strip().encode(errors="replace"))
