"""All that one host needs to carry out checks: its engine, images, containers and cached runs."""

from __future__ import annotations

import contextvars
import copy
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from patchgate.tree import digest_of
from patchgate_runner.engine import Engine
from patchgate_runner.environment import Environments
from patchgate_runner.host import Host, this_host
from patchgate_runner.run_cache import RunCache, RunStore
from patchgate_runner.sandbox import Sandbox

T = TypeVar("T")


def runner_name(home: Path) -> str:
    """Tells this runner's containers from those of others on the same engine."""
    return digest_of(f"{socket.gethostname()}:{home.resolve()}".encode())[:16]


class Machine:
    def __init__(
        self,
        home: Path,
        runs: RunStore,
        slots: int,
        host: Host | None = None,
        pool_idle_seconds: float = 600,
        runtime: str | None = None,
    ) -> None:
        """`slots` is how many containers may be at work at once, and `runtime` the OCI runtime."""
        host = host or this_host()
        self.engine = Engine()
        self.environments = Environments(self.engine, home / "environments", runtime)
        self.sandbox = Sandbox(
            self.engine,
            runner_name(home),
            slots=slots,
            memory=host.room,
            pool_size=host.pool_size,
            idle_seconds=pool_idle_seconds,
            runtime=runtime,
        )
        self.runs = RunCache(runs)
        self.threads = _Threads()
        self.owner = ""
        self._store = runs
        self._views: dict[str, Machine] = {}

    def for_owner(self, owner: str) -> Machine:
        """The same machine with a run cache of its own: a hit would tell what another owner has checked."""
        if owner not in self._views:
            view = copy.copy(self)
            view.owner = owner
            view.runs = RunCache(_OwnRuns(self._store, owner))
            view.runs.lookups = self.runs.lookups
            self._views.setdefault(owner, view)
        return self._views[owner]

    def __enter__(self) -> Machine:
        return self

    def __exit__(self, *_: object) -> None:
        self.sandbox.close()


@dataclass(frozen=True, slots=True)
class _OwnRuns:
    store: RunStore
    owner: str

    def get(self, key: str) -> bytes | None:
        return self.store.get(f"{self.owner}/{key}")

    def put(self, key: str, value: bytes) -> None:
        self.store.put(f"{self.owner}/{key}", value)

    def delete(self, key: str) -> None:
        self.store.delete(f"{self.owner}/{key}")


class _Threads:
    """Python waits for a ThreadPoolExecutor's threads at exit, even for one that an engine never answers."""

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=contextvars.copy_context().run, args=(work,), name="run", daemon=True).start()
        return future
