"""Keeps a few calls in flight, out of any number."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from patchgate.interruption import CURRENT, Interruption, current_interruption

T = TypeVar("T")


def as_finished(calls: Iterable[Callable[[], T]], in_flight: int) -> Generator[T, None, None]:
    """An exception, or closing the generator, interrupts the calls under way and waits for them to leave."""
    waiting, stop = iter(calls), Interruption()
    running: list[Future[T]] = []
    with (
        ThreadPoolExecutor(in_flight, "patchgate", CURRENT.set, (stop,)) as threads,
        current_interruption().aborting(stop.request),
    ):
        while True:
            running += map(threads.submit, islice(waiting, in_flight - len(running)))
            if not running:
                return
            wait(running, return_when=FIRST_COMPLETED)
            # Results go out before an exception does, so that none that has arrived is lost.
            for call in sorted(filter(Future.done, running), key=lambda call: bool(call.exception())):
                running.remove(call)
                yield call.result()
