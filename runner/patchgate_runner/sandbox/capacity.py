"""Lets a run start only when the host can keep what its limits promise."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from patchgate_runner.faults import Cancelled
from patchgate_runner.gate import Limits
from patchgate_runner.progress import Progress

_CANCEL_SECONDS = 0.1


class Capacity:
    """First come, first served, so that small runs never starve a large one."""

    def __init__(self, slots: int, memory: int) -> None:
        self._all_slots = self._slots = slots
        self._all_memory = self._memory = memory
        self._changed = threading.Condition()
        self._line: deque[object] = deque()

    @contextmanager
    def holding(self, limits: Limits, progress: Progress) -> Iterator[None]:
        slots = min(math.ceil(limits.cpus), self._all_slots)
        memory = min(limits.memory, self._all_memory)
        with self._changed:
            self._line.append(me := object())
            try:
                while self._line[0] is not me or slots > self._slots or memory > self._memory:
                    if progress.cancelled:
                        raise Cancelled
                    self._changed.wait(_CANCEL_SECONDS)
            finally:
                self._line.remove(me)
                self._changed.notify_all()
            self._slots -= slots
            self._memory -= memory
        try:
            yield
        finally:
            with self._changed:
                self._slots += slots
                self._memory += memory
                self._changed.notify_all()
