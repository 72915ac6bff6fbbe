"""What a check has said so far, for any number of watchers."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import takewhile
from operator import itemgetter

from patchgate.checks import Check, Log, Phase

Event = tuple[int, Phase | Log | Check]
"""With its sequence number."""

OnLeave = Callable[[Callable[[], None]], object]
"""Is given a function to call when the watcher goes away."""

_KEPT_PHASES = 256
_KEPT_LOG_BYTES = 4 << 20
_LOG_PIECE = 64 << 10
_LOG_OVERHEAD = 256  # charged to each piece, or one-byte writes would escape the bound


def sequence_after(previous: int) -> int:
    """Taken from the clock, so that a watcher's position still holds after the runner restarts."""
    return min(max(previous + 1, time.time_ns() // 1000), 2**63 - 1)


class EventLog:
    """Implements `Progress`. It keeps the newest output only: a slow watcher never holds up a run."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Two conditions, so that output doesn't wake the watchers that didn't ask for it.
        self._any_news = threading.Condition(self._lock)
        self._phase_news = threading.Condition(self._lock)
        self._phases: deque[tuple[int, Phase]] = deque(maxlen=_KEPT_PHASES)
        self._logs: deque[tuple[int, Log]] = deque()
        self._log_bytes = 0
        self._sequence = 0
        self._closed = False
        self._ending: Check | None = None

    @property
    def cancelled(self) -> bool:
        return self._closed

    def phase(self, name: str, detail: str = "") -> None:
        with self._lock:
            if not self._closed:
                # A detail may quote a file name that isn't valid Unicode, which protobuf would refuse.
                self._phases.append((self._next(), Phase(name, detail.encode(errors="replace").decode())))
                self._wake()

    def log(self, side: str, step: str, data: bytes) -> None:
        with self._lock:
            if self._closed:
                return
            for start in range(0, len(data), _LOG_PIECE):
                piece = bytes(data[start : start + _LOG_PIECE])
                self._logs.append((self._next(), Log(side, step, piece)))
                self._log_bytes += len(piece) + _LOG_OVERHEAD
                while self._log_bytes > _KEPT_LOG_BYTES:
                    self._log_bytes -= len(self._logs.popleft()[1].data) + _LOG_OVERHEAD
            self._any_news.notify_all()

    def close(self, ending: Check | None) -> None:
        """Ends every watch, with the ended check if there is one, and tells the run to stop."""
        with self._lock:
            if not self._closed:
                self._closed, self._ending = True, ending
                self._wake()

    def follow(self, after: int, logs: bool, on_leave: OnLeave) -> Iterator[Event]:
        news = self._any_news if logs else self._phase_news
        left = closed = False

        def leave() -> None:
            nonlocal left
            with self._lock:
                left = True
                news.notify_all()

        on_leave(leave)
        while not (closed or left):
            with self._lock:
                while not ((events := self._since(after, logs)) or self._closed or left):
                    news.wait()
                closed = self._closed
            yield from events
            after = events[-1][0] if events else after
        if closed and self._ending:
            yield sequence_after(after), self._ending

    def _since(self, after: int, logs: bool) -> list[Event]:
        events: list[Event] = []
        for kept in (self._phases, self._logs) if logs else (self._phases,):
            events += takewhile(lambda event: event[0] > after, reversed(kept))
        return sorted(events, key=itemgetter(0))

    def _next(self) -> int:
        self._sequence = sequence_after(self._sequence)
        return self._sequence

    def _wake(self) -> None:
        self._any_news.notify_all()
        self._phase_news.notify_all()
