"""The signals that ask a runner to stop."""

import os
import select
import signal


class StopSignals:
    """SIGTERM and SIGINT, in the order that they came. Make it once, on the main thread.

    The kernel may hand a signal to any thread, and then Python's handler doesn't run while the main thread
    sleeps. The wake-up descriptor is written whichever thread has it.
    """

    def __init__(self) -> None:
        self._reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    def wait(self, seconds: float | None = None) -> int | None:
        """The next signal, or None if none comes in time."""
        return os.read(self._reader, 1)[0] if select.select([self._reader], [], [], seconds)[0] else None
