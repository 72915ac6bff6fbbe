"""Client for asyncio. Each call runs Client's own method in a thread, so that the two can't drift apart."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from patchgate.client import Client, Event, StrPath
from patchgate.interruption import CURRENT, Interruption

P = ParamSpec("P")
T = TypeVar("T")


async def _in_thread(work: Callable[[], T], interruption: Interruption) -> T:
    """Not the loop's executor, whose few threads would all be taken by checks that only wait."""
    outcome: Future[T] = Future()

    def run() -> None:
        CURRENT.set(interruption)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(
        target=contextvars.copy_context().run, args=(run,), name="patchgate", daemon=True
    ).start()
    finished = asyncio.wrap_future(outcome)
    try:
        await asyncio.wait([finished])
    except asyncio.CancelledError:
        interruption.request()
        finished.add_done_callback(asyncio.Future.exception)
        # The thread is cancelling the check, and needs the channel open until it has.
        await asyncio.wait([finished])
        raise
    return finished.result()


def _on_loop(callback: Callable[[Event], object], interruption: Interruption) -> Callable[[Event], None]:
    loop = asyncio.get_running_loop()

    async def deliver(event: Event) -> None:
        if inspect.isawaitable(returned := callback(event)):
            await returned

    def forward(event: Event) -> None:
        delivery = asyncio.run_coroutine_threadsafe(deliver(event), loop)
        with interruption.aborting(delivery.cancel):
            delivery.result()

    return forward


def _twin(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: AsyncClient, /, *args: Any, **kwargs: Any) -> T:
        interruption = Interruption()
        if kwargs.get("on_event"):
            kwargs["on_event"] = _on_loop(kwargs["on_event"], interruption)
        return await _in_thread(lambda: method(self._client, *args, **kwargs), interruption)

    return call


def _streaming_twin(
    method: Callable[Concatenate[Client, P], Generator[T, None, None]],
) -> Callable[Concatenate[AsyncClient, P], AsyncGenerator[T, None]]:
    @functools.wraps(method)
    async def call(self: AsyncClient, /, *args: Any, **kwargs: Any) -> AsyncGenerator[T, None]:
        items, interruption = method(self._client, *args, **kwargs), Interruption()
        try:
            while item := await _in_thread(lambda: next(items, None), interruption):
                yield item
        finally:
            interruption.request()
            await _in_thread(items.close, interruption)

    return call


class AsyncClient:
    """Client's methods as coroutines. Cancelling the task that awaits `check` cancels the check.

    `on_event` is called on the event loop, and may be a coroutine function.
    """

    def __init__(
        self, server: str | None = None, *, token: str | None = None, home: StrPath | None = None
    ) -> None:
        self._client = Client(server, token=token, home=home)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _twin(Client.close)
    check = _twin(Client.check)
    submit = _twin(Client.submit)
    diff = _twin(Client.diff)
    snapshot = _twin(Client.snapshot)
    upload = _twin(Client.upload)
    wait = _twin(Client.wait)
    get = _twin(Client.get)
    list = _twin(Client.list)
    cancel = _twin(Client.cancel)
    watch = _streaming_twin(Client.watch)
    check_many = _streaming_twin(Client.check_many)
