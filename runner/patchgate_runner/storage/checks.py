"""The table of checks. Requests and results are kept in protobuf's encoding, which tolerates new fields.

An `owner` of None stands for every owner.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from patchgate.checks import Check, CheckRequest, State
from patchgate.results import Result, Verdict
from patchgate.v1 import checks_pb2, result_pb2
from patchgate.wire import from_message, to_message
from patchgate_runner.storage.database import Database

_MIGRATIONS = (
    """CREATE TABLE IF NOT EXISTS checks (
        position INTEGER PRIMARY KEY AUTOINCREMENT, id, request_id, state, label, submitted_at, finished_at,
        verdict, reason_codes, request, result
    );""",
    # A check stays 'queued' here while it runs, since that is what it is again after a restart.
    # What is large has a table of its own, so that a filter reads little.
    """ALTER TABLE checks RENAME TO old;
    CREATE TABLE checks (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        owner TEXT NOT NULL,
        request_id TEXT,
        state TEXT NOT NULL,
        label TEXT NOT NULL,
        submitted_at REAL NOT NULL,
        finished_at REAL NOT NULL DEFAULT 0,
        verdict TEXT,
        reason_codes TEXT NOT NULL DEFAULT '',
        starts INTEGER NOT NULL DEFAULT 0,
        UNIQUE (owner, request_id)
    );
    CREATE TABLE requests (position INTEGER PRIMARY KEY, encoded BLOB NOT NULL);
    CREATE TABLE results (position INTEGER PRIMARY KEY, encoded BLOB NOT NULL);
    INSERT INTO checks SELECT
        position, id, 'operator', request_id, state, label, submitted_at, finished_at, verdict, reason_codes, 0
        FROM old;
    INSERT INTO requests SELECT position, request FROM old;
    INSERT INTO results SELECT position, result FROM old WHERE result IS NOT NULL;
    DROP TABLE old;
    CREATE INDEX unfinished ON checks (position) WHERE state = 'queued';
    CREATE INDEX by_owner ON checks (owner);
    CREATE TRIGGER forget AFTER DELETE ON checks BEGIN
        DELETE FROM requests WHERE position = old.position;
        DELETE FROM results WHERE position = old.position;
    END;""",
)
_SUMMARY = "id, state, label, submitted_at, finished_at, verdict, reason_codes"


@dataclass(frozen=True, slots=True)
class Filter:
    verdict: Verdict | None = None
    reason: str = ""
    """A whole reason code."""
    label: str = ""
    """Any part of the label, in either case for ASCII letters."""
    text: str = ""
    """Any part of the id, the label or a reason code."""


class CheckTable:
    def __init__(self, path: Path) -> None:
        self.database = Database(path, _MIGRATIONS)
        # A search through the history must not hold up a submit.
        self._history = Database(path, _MIGRATIONS)

    def add(self, check: Check, request: CheckRequest, owner: str) -> None:
        encoded = to_message(request, checks_pb2.CheckRequest).SerializeToString()
        with self.database.transaction() as connection:
            added = connection.execute(
                "INSERT INTO checks (id, owner, request_id, state, label, submitted_at) VALUES (?, ?, ?, ?, ?, ?)",
                (check.id, owner, request.request_id or None, check.state, check.label, check.submitted_at),
            )
            connection.execute("INSERT INTO requests VALUES (?, ?)", (added.lastrowid, encoded))

    def count_start(self, check_id: str, by: int = 1) -> None:
        self.database.execute("UPDATE checks SET starts = max(0, starts + ?) WHERE id = ?", by, check_id)

    def end(self, check: Check) -> None:
        encoded = to_message(check.result, result_pb2.Result).SerializeToString() if check.result else None
        with self.database.transaction() as connection:
            connection.execute(
                "UPDATE checks SET state = ?, finished_at = ?, verdict = ?, reason_codes = ? WHERE id = ?",
                (check.state, check.finished_at, check.verdict, " ".join(check.reason_codes), check.id),
            )
            if encoded is not None:
                connection.execute(
                    "INSERT INTO results SELECT position, ? FROM checks WHERE id = ?", (encoded, check.id)
                )

    def get(self, check_id: str, owner: str | None) -> Check | None:
        where, values = _where(owner, Filter())
        rows = self.database.execute(
            f"SELECT encoded, {_SUMMARY} FROM checks LEFT JOIN results USING (position) WHERE id = ? {where}",
            check_id,
            *values,
        )
        if not rows:
            return None
        encoded, *summary = rows[0]
        result = from_message(result_pb2.Result.FromString(encoded), Result) if encoded else None
        return replace(_check(summary), result=result)

    def request(self, check_id: str) -> CheckRequest:
        query = "SELECT encoded FROM checks JOIN requests USING (position) WHERE id = ?"
        ((encoded,),) = self.database.execute(query, check_id)
        return from_message(checks_pb2.CheckRequest.FromString(encoded), CheckRequest)

    def id_for(self, request_id: str, owner: str) -> str | None:
        rows = self.database.execute(
            "SELECT id FROM checks WHERE owner = ? AND request_id = ?", owner, request_id
        )
        return rows[0][0] if rows else None

    def unfinished(self) -> list[tuple[Check, str, int]]:
        """Oldest first, each with its owner and the number of times that a runner died while running it."""
        query = f"SELECT owner, starts, {_SUMMARY} FROM checks WHERE state = 'queued' ORDER BY position"
        return [(_check(summary), owner, starts) for owner, starts, *summary in self.database.execute(query)]

    def page(
        self, owner: str | None, only: Filter, size: int, before: int | None
    ) -> tuple[list[Check], int | None]:
        """Newest first, without results; and the `before` of the next page, if there is one."""
        where, values = _where(owner, only)
        rows = self._history.execute(
            f"SELECT position, {_SUMMARY} FROM checks WHERE position < ? {where} ORDER BY position DESC LIMIT ?",
            2**63 - 1 if before is None else before,
            *values,
            size + 1,
        )
        return [_check(row[1:]) for row in rows[:size]], rows[size - 1][0] if len(rows) > size else None

    def size(self) -> int:
        return self.database.size()

    def trim(self, most: int, needed_since: float) -> None:
        oldest = "SELECT position FROM checks WHERE state != 'queued' AND finished_at < ? ORDER BY position LIMIT 20"
        self.database.trim(most, f"DELETE FROM checks WHERE position IN ({oldest})", needed_since)

    def close(self) -> None:
        self._history.close()
        self.database.close()


def _where(owner: str | None, only: Filter) -> tuple[str, Sequence[object]]:
    terms = {
        "AND owner = ?": owner,
        "AND verdict = ?": only.verdict,
        "AND instr(' ' || reason_codes || ' ', ' ' || ? || ' ')": only.reason or None,
        "AND instr(lower(label), lower(?))": only.label or None,
        "AND instr(lower(id || ' ' || label || ' ' || reason_codes), lower(?))": only.text or None,
    }
    given = {term: value for term, value in terms.items() if value is not None}
    return " ".join(given), list(given.values())


def _check(summary: Any) -> Check:
    check_id, state, label, submitted_at, finished_at, verdict, reason_codes = summary
    return Check(
        id=check_id,
        state=State(state),
        label=label,
        submitted_at=submitted_at,
        finished_at=finished_at,
        verdict=Verdict(verdict) if verdict else None,
        reason_codes=tuple(reason_codes.split()),
    )
