"""Starts containers ahead of need, so that neither starting nor removing one is on a caller's clock.

The pool expects the next runs to be like the last few. No container is ever handed out twice.
"""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from patchgate.tree import Tree
from patchgate_runner.blobs import Blobs
from patchgate_runner.faults import Fault
from patchgate_runner.sandbox.container import Container, Shape

log = logging.getLogger(__name__)

_QUIET_SECONDS = 0.15
"""A short run is over sooner if no container is started beside it."""
_UNHURRIED_SECONDS = 2
"""The same, while another container is ready."""
_REPLY_SECONDS = 0.02
"""Time for a verdict to reach its caller before the engine gets busy."""


@dataclass(frozen=True, slots=True)
class Kind:
    """Containers of one kind can stand in for each other."""

    shape: Shape
    env: tuple[tuple[str, str], ...]
    owner: str
    """A container that has held one caller's source never runs another's."""
    preloaded_command: tuple[str, ...]
    """The words of its first step, if that is pytest alone."""
    golden: bool
    """It runs golden cases, and so must never have held their expected output."""


@dataclass(slots=True)
class Warm:
    kind: Kind
    container: Container
    snapshot: Tree


@dataclass(slots=True)
class _Want:
    snapshot: Tree
    blobs: Blobs
    expires: float


class Pool:
    def __init__(self, start: Callable[[Kind, Tree, Blobs], Warm], size: int, idle_seconds: float) -> None:
        self.takes: Counter[str] = Counter()
        self._start = start
        self._size = size
        self._idle_seconds = idle_seconds
        self._changed = threading.Condition()
        self._wants: dict[Kind, _Want] = {}
        self._ready: list[Warm] = []
        self._spent: list[tuple[Container, bool]] = []
        self._not_before = 0.0
        self._closed = False
        self._thread = threading.Thread(target=self._tend, name="pool", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._ready)

    def take(self, kind: Kind, snapshot: Tree, blobs: Blobs) -> Warm | None:
        with self._changed:
            self._wants.pop(kind, None)
            expires = time.monotonic() + self._idle_seconds
            self._wants[kind] = _Want(snapshot, blobs, expires)
            fitting = [warm for warm in self._ready if warm.kind == kind]
            self._wait(_UNHURRIED_SECONDS if len(fitting) > 1 else _QUIET_SECONDS)
            best = max(fitting, key=lambda warm: warm.snapshot.digest == snapshot.digest, default=None)
            self._ready = [warm for warm in self._ready if warm is not best]
            self.takes["hit" if best else "miss"] += 1
            return best

    def retire(self, container: Container, *, force: bool) -> None:
        """`force` is for a supervisor that may not be listening."""
        with self._changed:
            if not force and not self._closed:
                self._spent.append((container, force))
                self._wait(_REPLY_SECONDS)
                return
        container.channel.close()
        container.remove()

    def drop(self) -> None:
        """The engine lost one idle container, so it has likely lost them all."""
        with self._changed:
            self._spent += [(warm.container, True) for warm in self._ready]
            self._ready = []
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(30)

    def _wait(self, seconds: float) -> None:
        now = time.monotonic()
        # Only ever brought forward, so that a steady stream of runs can't hold the pool up.
        self._not_before = min(self._not_before, now + seconds) if self._not_before > now else now + seconds
        self._changed.notify()

    def _tend(self) -> None:
        while True:
            with self._changed:
                lacking = self._await_work()
                spent, self._spent = self._spent, []
                finished = self._closed
            for container, force in spent:
                container.channel.close()
                if force or finished:
                    container.remove()
            if finished:
                return
            if lacking:
                self._add(*lacking)

    def _await_work(self) -> tuple[Kind, _Want] | None:
        while not self._closed:
            now = time.monotonic()
            if now < self._not_before:
                self._changed.wait(self._not_before - now)
                continue
            lacking = self._balance(now)
            if lacking or self._spent:
                return lacking
            self._changed.wait(min((want.expires - now for want in self._wants.values()), default=None))
        self._wants.clear()
        return self._balance(0)

    def _balance(self, now: float) -> tuple[Kind, _Want] | None:
        """Deals the pool's places out to the kinds wanted most lately, and names one that is short."""
        recent = [(kind, want) for kind, want in self._wants.items() if want.expires > now][-self._size :]
        self._wants = dict(recent) if self._size else {}
        kinds = list(reversed(self._wants))
        places = [kinds[place % len(kinds)] for place in range(self._size)] if kinds else []
        kept = []
        for warm in reversed(self._ready):
            if warm.kind in places:
                places.reverse()
                places.remove(warm.kind)
                places.reverse()
                kept.append(warm)
            else:
                self._spent.append((warm.container, False))
        self._ready = kept[::-1]
        return (places[0], self._wants[places[0]]) if places else None

    def _add(self, kind: Kind, want: _Want) -> None:
        try:
            warm = self._start(kind, want.snapshot, want.blobs)
        except Exception as error:
            # The next run of this kind starts its own container and meets the fault itself.
            log.warning(
                "couldn't start a container ahead of need: %s", error, exc_info=not isinstance(error, Fault)
            )
            with self._changed:
                self._wants.pop(kind, None)
        else:
            with self._changed:
                self._ready.append(warm)
