"""Executes checks on this machine. Owners take turns, and each one's checks start in the order submitted."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from patchgate.checks import CheckRequest
from patchgate.results import Result
from patchgate_runner import logs
from patchgate_runner.jobs.record import Record
from patchgate_runner.progress import Progress

Evaluate = Callable[[str, str, CheckRequest, Progress], Result]
"""Takes the check's id and its owner first."""

_STOP_WAIT_SECONDS = 5


class Workers:
    def __init__(self, evaluate: Evaluate, slots: int) -> None:
        self._evaluate = evaluate
        self._slots = slots
        self._changed = threading.Condition()
        self._waiting: dict[str, deque[str]] = {}
        self._running: Counter[str] = Counter()
        self._draining = False
        # A check that kills the runner must not take the checks that ran beside it down with it.
        self._one_suspect = threading.Lock()

    def dispatch(self, check_id: str, owner: str) -> None:
        with self._changed:
            self._waiting.setdefault(owner, deque()).append(check_id)
            self._changed.notify()

    def drain(self) -> None:
        """Starts no more checks."""
        with self._changed:
            self._draining = True
            self._changed.notify_all()

    @contextmanager
    def running(self, record: Record) -> Iterator[None]:
        # Daemons, so that a call that the engine never answers can't keep the process alive.
        threads = [
            threading.Thread(target=self._work, args=(record,), name=f"check-{slot}", daemon=True)
            for slot in range(self._slots)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self.drain()
            record.interrupt()
            deadline = time.monotonic() + _STOP_WAIT_SECONDS
            for thread in threads:
                thread.join(deadline - time.monotonic())

    def _work(self, record: Record) -> None:
        while turn := self._next():
            check_id, owner = turn
            with logs.about(check_id), self._one_suspect if record.suspect(check_id) else nullcontext():
                try:
                    record.finish(check_id, self._evaluate(check_id, owner, *record.start(check_id)))
                except Exception as error:
                    record.fail(check_id, error)
            with self._changed:
                self._running[owner] -= 1
                if owner in self._waiting:
                    self._waiting[owner] = self._waiting.pop(owner)

    def _next(self) -> tuple[str, str] | None:
        """Of the owners with the fewest checks running, the one that has gone longest without a turn."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._draining)
            if self._draining:
                return None
            owner = min(self._waiting, key=self._running.__getitem__)
            check_id = self._waiting[owner].popleft()
            if not self._waiting[owner]:
                del self._waiting[owner]
            self._running[owner] += 1
            return check_id, owner
