"""Which attempt at each check counts.

Nothing here is stored. After a restart the workers' next reports fill it again, so their attempts go on.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from patchgate.checks import CheckRequest
from patchgate.results import Result
from patchgate.v1.workers_pb2 import Attempt, AttemptReport
from patchgate_runner.callers import OPERATOR
from patchgate_runner.faults import Cancelled
from patchgate_runner.jobs.record import Record, Stopping, UnknownCheck
from patchgate_runner.progress import Progress

_SILENT_SECONDS = 10


@dataclass(slots=True)
class _Turn:
    number: int
    request: CheckRequest
    progress: Progress
    sequence: int = 0
    heard_at: float = field(default_factory=time.monotonic)


class Roster:
    def __init__(self, record: Record, owners: dict[str, str]) -> None:
        """`owners` gains each check as it is dispatched."""
        self._owners = owners
        self._record = record
        self._lock = threading.Lock()
        self._turns: dict[str, _Turn] = {}
        self._closed = False

    def start(self, attempt: Attempt) -> tuple[CheckRequest, str] | None:
        """The request and its owner, if the attempt is wanted."""
        with self._open(), self._lock:
            turn = self._turn(attempt)
            owner = self._owners.get(attempt.check_id)
            return (turn.request, owner) if turn and owner else None

    def report(self, report: AttemptReport) -> bool:
        """Whether the attempt is still wanted."""
        with self._open(), self._lock:
            if (turn := self._turn(report.attempt)) is None:
                return False
            turn.heard_at = time.monotonic()
            for event in report.events:
                if event.sequence > turn.sequence:
                    turn.sequence = event.sequence
                    if event.HasField("phase"):
                        turn.progress.phase(event.phase.name, event.phase.detail)
                    else:
                        turn.progress.log(event.log.side, event.log.step, event.log.data)
            return True

    def finish(self, report: AttemptReport, result: Result) -> None:
        with self._open():
            if self.report(report):
                self._record.finish(report.attempt.check_id, result)
                self._forget(report.attempt.check_id)

    def unattended(self) -> Iterator[tuple[str, str]]:
        """The checks that no worker reports on, oldest first, with their owners. Forgets those that have ended."""
        for check_id, owner in self._owners.copy().items():
            turn = self._turns.get(check_id)
            if self._has_ended(check_id):
                self._forget(check_id)
            elif turn is None or time.monotonic() - turn.heard_at > _SILENT_SECONDS:
                yield check_id, owner

    def close(self) -> None:
        """Call it before the record is interrupted."""
        self._closed = True

    @contextmanager
    def _open(self) -> Iterator[None]:
        yield
        # An interrupted record wants no check and drops every result. The next server will want them.
        if self._closed:
            raise Stopping("the server is shutting down")

    def _has_ended(self, check_id: str) -> bool:
        try:
            return bool(self._record.get(OPERATOR, check_id).finished_at)
        except UnknownCheck:  # collected
            return True

    def _forget(self, check_id: str) -> None:
        with self._lock:
            self._turns.pop(check_id, None)
            self._owners.pop(check_id, None)

    def _turn(self, attempt: Attempt) -> _Turn | None:
        turn = self._turns.get(attempt.check_id)
        if turn is None or turn.number < attempt.number:
            try:
                request, progress = self._record.start(attempt.check_id)
            except Cancelled:
                return None
            if turn:
                progress.phase("queued", "starting again, since a worker failed or left")
            turn = self._turns[attempt.check_id] = _Turn(attempt.number, request, progress)
        return turn if turn.number == attempt.number and not turn.progress.cancelled else None
