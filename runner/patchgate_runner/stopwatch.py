"""Times the phases of a check."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from patchgate.results import PhaseTime


class Stopwatch:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Time spent in a phase more than once adds up, also where runs overlap."""
        started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - started

    def times(self) -> tuple[PhaseTime, ...]:
        return tuple(PhaseTime(name, seconds) for name, seconds in self._seconds.items())
