"""Which runs are being made, so that checks that start together on several workers share their baseline.

A claim only saves work. If it lapses or is forgotten, the run is made twice.
"""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

_LEASE_SECONDS = 4
_WAIT_SECONDS = 1


@dataclass(slots=True)
class _Claim:
    renewed_at: float
    ended: threading.Event = field(default_factory=threading.Event)
    run: bytes = b""


class Claims:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._claims: dict[str, _Claim] = {}
        self._swept_at = time.monotonic()

    def claim(self, key: str) -> tuple[bool, bytes]:
        """Whether the caller is to make the run, and the run if another has made it meanwhile."""
        now = time.monotonic()
        with self._lock:
            if now - self._swept_at > _LEASE_SECONDS:
                self._swept_at = now
                self._claims = {key: held for key, held in self._claims.items() if _holds(held, now)}
            held = self._claims.get(key)
            if held is None or not _holds(held, now):
                self._claims[key] = _Claim(now)
                return True, b""
        # After a run that isn't kept, such as one that timed out, all go at once and not one by one.
        return held.ended.wait(_WAIT_SECONDS) and not held.run, held.run

    def renew(self, keys: Iterable[str]) -> None:
        with self._lock:
            for key in keys:
                if held := self._claims.get(key):
                    held.renewed_at = time.monotonic()

    def end(self, key: str, run: bytes) -> None:
        with self._lock:
            if held := self._claims.pop(key, None):
                held.run = run
                held.ended.set()


def _holds(claim: _Claim, now: float) -> bool:
    return now - claim.renewed_at < _LEASE_SECONDS
