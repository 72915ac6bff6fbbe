"""Work that a runner repeats in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from patchgate_runner.faults import Fault

logger = logging.getLogger(__name__)

_STOP_WAIT_SECONDS = 2


@contextmanager
def repeating(chore: Callable[[], object], seconds: float) -> Iterator[None]:
    """Does it at once, and then after each pause. A failure is logged, and the next turn tries again."""
    stop = threading.Event()

    def repeat() -> None:
        while True:
            try:
                chore()
            except Exception as error:
                logger.warning("a chore failed: %s", error, exc_info=not isinstance(error, Fault))
            if stop.wait(seconds):
                return

    thread = threading.Thread(target=repeat, name="chore", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_STOP_WAIT_SECONDS)
