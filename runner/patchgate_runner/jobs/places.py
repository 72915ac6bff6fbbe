"""Shares a bounded number of places between owners."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class QueueFull(Exception):
    """The same request may be accepted after `retry_seconds`."""

    retry_seconds = 1.0


class Places:
    """Nobody may hold more places than are left free, so there is room for a newcomer."""

    def __init__(self, bound: int, refusal: str) -> None:
        """`refusal` is the message, with a field for how many places the owner holds."""
        self._bound = bound
        self._refusal = refusal
        self._lock = threading.Lock()
        self.held: Counter[str] = Counter()

    def require_room(self, owner: str) -> None:
        if self.held[owner] >= self._bound - self.held.total():
            raise QueueFull(self._refusal.format(self.held[owner]))

    @contextmanager
    def holding(self, owner: str) -> Iterator[None]:
        with self._lock:
            self.require_room(owner)
            self.held[owner] += 1
        try:
            yield
        finally:
            with self._lock:
                self.held[owner] -= 1
