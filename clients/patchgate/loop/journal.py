"""A run's folder. Each reply is stored the moment it arrives, so that no round is paid for twice."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from patchgate.errors import InvalidRequest
from patchgate.loop.disk import write_whole
from patchgate.loop.jobs import Job
from patchgate.loop.ledger import Row, append_row, read_ledger
from patchgate.loop.models.model import Reply
from patchgate.loop.referee import Ruling


@dataclass(frozen=True, slots=True)
class Round:
    reply: Reply
    model_seconds: float
    snapshot: str = ""
    ruling: Ruling | None = None
    row: Row | None = None


def new_run() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"


class Journal:
    def __init__(self, folder: Path, run: str, ledger: Path, *, resuming: bool = False) -> None:
        self.run = run
        self.folder = folder / run
        self._ledger = ledger
        ledger.parent.mkdir(parents=True, exist_ok=True)
        # Now, so that a ledger that can't be written costs no tokens.
        os.close(os.open(ledger, os.O_WRONLY | os.O_CREAT, 0o666))
        self._entered = set(read_ledger(ledger, lambda _: None) if resuming else ())

    def bind(self, terms: str) -> None:
        """A verdict that was given for one repo and gate must not be shown as another's."""
        path = self.folder / "terms"
        if not any(self.folder.glob("rounds/*.json")):
            write_whole(path, terms.encode())
        elif path.read_text() != terms:
            raise InvalidRequest(
                f"The run in {self.folder} was for another repo or gate spec, so its verdicts don't hold here. "
                "Pass --fresh to start a new run."
            )

    def load(self, job: Job, number: int) -> Round | None:
        try:
            kept = json.loads(self._path(job, number).read_bytes())
        except FileNotFoundError:
            return None
        for name, kind in (("reply", Reply), ("ruling", Ruling), ("row", Row)):
            kept[name] = kept[name] and kind(**kept[name])
        return Round(**kept)

    def store(self, job: Job, number: int, played: Round) -> None:
        write_whole(self._path(job, number), json.dumps(asdict(played)).encode())

    def enter(self, row: Row) -> None:
        """Does nothing if the ledger has the row, so a crash just before or after it does no harm."""
        if row not in self._entered:
            append_row(self._ledger, row)

    def keep_patch(self, job: Job, ruling: Ruling | None) -> Path | None:
        """Also removes what an earlier wording of the job left, which would pass for this one's."""
        kept = None
        for verdict in ("pass", "review"):
            path = self.folder / verdict / f"{job.file_name}.diff"
            if ruling and ruling.verdict == verdict:
                write_whole(kept := path, ruling.diff.encode(errors="surrogateescape"))
            else:
                path.unlink(missing_ok=True)
        return kept

    def _path(self, job: Job, number: int) -> Path:
        return self.folder / "rounds" / f"{job.file_name}.{job.fingerprint}.{number}.json"
