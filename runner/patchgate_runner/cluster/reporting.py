"""Carries the events of a worker's attempts to the server, and brings back word of those to stop."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from patchgate.checks import Phase
from patchgate.v1 import checks_pb2
from patchgate.v1 import workers_pb2 as pb
from patchgate.wire import to_message
from patchgate_runner.cluster.link import Link
from patchgate_runner.faults import Cancelled
from patchgate_runner.jobs.events import EventLog

REPORT_SECONDS = 0.1
_QUIET_SECONDS = 0.4
_REPORT_BYTES = 16 << 20


class Outbox(EventLog):
    """One attempt's `Progress`."""

    def __init__(self, attempt: pb.Attempt) -> None:
        super().__init__()
        self.attempt = attempt
        self.began_at = time.time()
        self.delivered = 0
        """The sequence number of the last event that the server is known to have."""

    def report(self) -> pb.AttemptReport:
        with self._lock:
            events = self._since(self.delivered, logs=True)
        report = pb.AttemptReport(attempt=self.attempt)
        for sequence, event in events:
            if isinstance(event, Phase):
                report.events.add(sequence=sequence, phase=to_message(event, checks_pb2.Phase))
            else:
                report.events.add(sequence=sequence, log=to_message(event, checks_pb2.Log))
        return report


class Reporter:
    """One call covers all attempts, so the server's load grows with the workers and not with their slots."""

    def __init__(self, link: Link, claims: set[str]) -> None:
        self._link = link
        self._claims = claims
        self._lock = threading.Lock()
        self._open: set[Outbox] = set()
        self._sent_at = 0.0

    def __len__(self) -> int:
        return len(self._open)

    @contextmanager
    def covering(self, outbox: Outbox) -> Iterator[None]:
        with self._lock:
            self._open.add(outbox)
        try:
            yield
        finally:
            with self._lock:
                self._open.discard(outbox)

    @contextmanager
    def idle(self) -> Iterator[bool]:
        """Whether no attempt is under way. None begins until the block ends."""
        with self._lock:
            yield not self._open

    def oldest(self) -> float:
        """When the oldest attempt began, or else now."""
        with self._lock:
            return min((outbox.began_at for outbox in self._open), default=time.time())

    def send(self) -> None:
        """Call it every `REPORT_SECONDS`."""
        with self._lock:
            reports = {outbox: outbox.report() for outbox in self._open if not outbox.cancelled}
        if time.monotonic() - self._sent_at < _QUIET_SECONDS and not any(
            each.events for each in reports.values()
        ):
            return
        self._sent_at = time.monotonic()
        if self._claims and not reports:  # a run may be made after its check, for the sake of later ones
            with suppress(Cancelled):
                self._deliver({})
        while reports:
            batch, size = {}, 0
            while reports and size < _REPORT_BYTES:
                outbox, report = reports.popitem()
                batch[outbox] = report
                size += report.ByteSize()
            with suppress(Cancelled):
                self._deliver(batch)

    def _deliver(self, batch: dict[Outbox, pb.AttemptReport]) -> None:
        request = pb.ReportAttemptsRequest(reports=batch.values(), claims=self._claims.copy())
        unwanted = self._link.call(self._link.stub.ReportAttempts, request).unwanted
        for outbox, report in batch.items():
            if outbox.attempt in unwanted:
                outbox.close(None)
            elif report.events:
                outbox.delivered = report.events[-1].sequence
