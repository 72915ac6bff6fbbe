"""Runs a plan once, however many checks need it."""

from __future__ import annotations

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Protocol

import msgspec

from patchgate.fingerprint import get_code_fingerprint
from patchgate.tree import digest_of
from patchgate_runner.faults import Cancelled
from patchgate_runner.progress import Progress
from patchgate_runner.runs import Plan, Run

_DECODER = msgspec.msgpack.Decoder(Run)
_MEMORY_BYTES = 4 << 20
_MAX_AGE_SECONDS = 3600
_DAY_SECONDS = 86_400


class RunStore(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...

    def delete(self, key: str) -> None: ...


def key_of(plan: Plan, runtime: str | None) -> str:
    """Covers all that a run depends on."""
    inputs = (
        plan.image.contents,
        plan.limits,
        plan.env,
        plan.snapshot.digest,
        sorted(plan.changes.items()),
        plan.steps,
    )
    return digest_of(msgspec.msgpack.encode((get_code_fingerprint(), runtime, inputs)))


def is_expired(run: Run, now: float) -> bool:
    """Tests can depend on the time, and above all on the date, so a run also expires at midnight UTC."""
    return (
        abs(now - run.finished_at) > _MAX_AGE_SECONDS
        or now // _DAY_SECONDS != run.finished_at // _DAY_SECONDS
    )


class RunCache:
    def __init__(self, store: RunStore) -> None:
        self.lookups: Counter[str] = Counter()
        self._store = store
        self._lock = threading.Lock()
        self._in_flight: dict[str, Future[Run]] = {}
        self._decoded: OrderedDict[str, tuple[Run, int]] = OrderedDict()
        self._decoded_bytes = 0

    def get(self, key: str) -> Run | None:
        with self._lock:
            if key in self._decoded:
                self.lookups["hit"] += 1
                self._decoded.move_to_end(key)
                return self._decoded[key][0]
        if (stored := self._store.get(key)) is None:
            return None
        try:
            run = _DECODER.decode(stored)
        except msgspec.DecodeError:
            return None
        with self._lock:
            self.lookups["hit"] += 1
            self._forget(key)
            self._decoded[key] = (run, len(stored))
            self._decoded_bytes += len(stored)
            while self._decoded_bytes > _MEMORY_BYTES and len(self._decoded) > 1:
                self._forget(next(iter(self._decoded)))
        return run

    def put(self, key: str, run: Run) -> None:
        self._store.put(key, msgspec.msgpack.encode(run))
        with self._lock:
            self._forget(key)

    def delete(self, key: str) -> None:
        self._store.delete(key)
        with self._lock:
            self._forget(key)

    def _forget(self, key: str) -> None:
        self._decoded_bytes -= self._decoded.pop(key, (None, 0))[1]

    def share(self, key: str, run: Callable[[], Run], progress: Progress) -> Run:
        """Calls `run` and keeps what it returns, unless another check is doing just that."""
        while True:
            mine: Future[Run] = Future()
            with self._lock:
                flight = self._in_flight.setdefault(key, mine)
                self.lookups["miss" if flight is mine else "shared"] += 1
            if flight is mine:
                return self._fly(key, run, mine)
            while not wait([flight], timeout=0.1).done:
                if progress.cancelled:
                    raise Cancelled
            if not isinstance(flight.exception(), Cancelled):  # or else this check takes over
                return flight.result()

    def _fly(self, key: str, run: Callable[[], Run], flight: Future[Run]) -> Run:
        try:
            ran = run()
            # A timeout says as much about the host's load as about the tree.
            if any(step.limit.endswith("timeout") for step in ran.steps):
                self.delete(key)
            else:
                self.put(key, ran)
            flight.set_result(ran)
            return ran
        except BaseException as error:
            flight.set_exception(error)
            raise
        finally:
            with self._lock:
                del self._in_flight[key]
