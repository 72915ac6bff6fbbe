"""When a worker asks Temporal for checks: only while it can carry them out."""

import asyncio
import logging
import signal
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from patchgate.v1.workers_pb2 import JoinResponse
from patchgate_runner.cluster.attempts import Attempts
from patchgate_runner.cluster.link import Link
from patchgate_runner.cluster.temporal import Temporal
from patchgate_runner.engine import Engine

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 1
_HAND_BACK_SECONDS = 5


class Polling:
    def __init__(
        self,
        temporal: Temporal,
        terms: JoinResponse,
        attempts: Attempts,
        slots: int,
        engine: Engine,
        link: Link,
    ) -> None:
        self.active = False
        self._temporal = temporal
        self._terms = terms
        self._attempts = attempts
        self._slots = slots
        self._engine = engine
        self._link = link
        self._signals: asyncio.Queue[int] = asyncio.Queue()
        self._ending: set[asyncio.Future[Any]] = set()

    async def run(self, drain_seconds: float) -> None:
        """After SIGTERM, attempts have `drain_seconds` to end, or until a second signal. The rest go back."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._signals.put_nowait, number)
        polling = asyncio.create_task(self._temporal.keep(self._session))
        first = await self._signals.get()
        polling.cancel()
        await asyncio.wait([polling])
        ended = asyncio.gather(*self._ending, return_exceptions=True)
        if first == signal.SIGTERM:
            logger.info("draining")
            second = asyncio.create_task(self._signals.get())
            either: list[asyncio.Future[Any]] = [ended, second]
            await asyncio.wait(either, timeout=drain_seconds, return_when=asyncio.FIRST_COMPLETED)
        logger.info("stopping")
        self._attempts.abandoned = True
        with suppress(TimeoutError):  # then Temporal is away, and will miss the heartbeats instead
            await asyncio.wait_for(ended, _HAND_BACK_SECONDS)

    async def _session(self, client: Client) -> None:
        # A worker without an engine would fail checks faster than all the others could judge them.
        if not await self._fit():
            logger.warning(
                "taking no checks until a Docker engine answers. See that `docker info` works here"
            )
            while not await self._fit():
                await asyncio.sleep(_LOOK_SECONDS)
        worker = Worker(
            client,
            task_queue=self._terms.task_queue,
            activities=[self._attempts.attempt],
            max_concurrent_activities=self._slots,
            max_heartbeat_throttle_interval=timedelta(seconds=self._terms.heartbeat_seconds / 5),
            graceful_shutdown_timeout=timedelta(days=30),
        )
        running = asyncio.create_task(worker.run())
        self.active = True
        try:
            while not (await asyncio.wait([running], timeout=_LOOK_SECONDS))[0]:
                if not await self._fit():
                    return
            running.result()
        finally:
            self.active = False
            if not running.done():  # it stops asking at once, and ends with its last attempt
                ending = asyncio.gather(worker.shutdown(), running, return_exceptions=True)
                self._ending.add(ending)
                ending.add_done_callback(self._ending.discard)

    async def _fit(self) -> bool:
        if self._link.dismissal:
            self._signals.put_nowait(signal.SIGINT)
            await asyncio.Event().wait()
        return await asyncio.to_thread(self._engine.answers)
