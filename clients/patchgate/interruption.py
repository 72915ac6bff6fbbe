"""Lets an event loop interrupt a blocking client call in another thread, as Ctrl-C does in the main one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Interrupted(BaseException):
    pass


class Interruption:
    def __init__(self) -> None:
        self._requested = threading.Event()
        self._aborts: list[Callable[[], object]] = []

    def request(self) -> None:
        self._requested.set()
        for abort in self._aborts.copy():
            abort()

    def pause(self, seconds: float = 0) -> None:
        if self._requested.wait(seconds):
            raise Interrupted

    @contextmanager
    def aborting(self, abort: Callable[[], object]) -> Iterator[None]:
        """Calls `abort` on an interruption, and also when the block ends."""
        self._aborts.append(abort)
        try:
            self.pause()
            yield
        finally:
            self._aborts.remove(abort)
            abort()


CURRENT: ContextVar[Interruption] = ContextVar("interruption")


def current_interruption() -> Interruption:
    return CURRENT.get(None) or Interruption()
