"""A worker's machine: its own engine and images, with the server's run cache and resolved dependencies."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import msgspec

from patchgate.v1 import workers_pb2 as pb
from patchgate_runner.cluster.link import Link, pieces
from patchgate_runner.cluster.pulse import Pulse
from patchgate_runner.faults import Cancelled
from patchgate_runner.machine import Machine
from patchgate_runner.progress import Progress
from patchgate_runner.run_cache import RunCache
from patchgate_runner.runs import Run

_DECODER = msgspec.msgpack.Decoder(Run)


@dataclass(frozen=True, slots=True)
class ServerRuns:
    """Implements `RunStore`."""

    link: Link
    prefix: str = ""
    claims: set[str] = field(default_factory=set)
    """The runs that this worker is making, for its reports to renew."""

    def get(self, key: str) -> bytes | None:
        return self.link.call(self.link.stub.GetRun, pb.GetRunRequest(key=self.prefix + key)).run or None

    def put(self, key: str, value: bytes) -> None:
        messages = [
            pb.PutRunRequest(key=self.prefix + key, piece=piece, last=last) for piece, last in pieces(value)
        ]
        self.link.persist(lambda: self.link.stub.PutRun(iter(messages), metadata=self.link.metadata))

    def delete(self, key: str) -> None:
        self.put(key, b"")

    def once(self, key: str, run: Callable[[], Run], progress: Progress) -> Run:
        """Calls `run`, unless another worker is doing just that."""
        request = pb.ClaimRunRequest(key=self.prefix + key)
        while not (claim := self.link.call(self.link.stub.ClaimRun, request)).granted:
            if claim.run:
                return _DECODER.decode(claim.run)
            if progress.cancelled:
                raise Cancelled
        self.claims.add(request.key)
        try:
            return run()
        finally:
            self.claims.discard(request.key)


class _SharedCache(RunCache):
    def __init__(self, runs: ServerRuns, pulse: Pulse) -> None:
        super().__init__(runs)
        self._runs = runs
        self._pulse = pulse

    def get(self, key: str) -> Run | None:
        """Remembers nothing: another worker may have replaced the run, or found it flaky."""
        if (stored := self._runs.get(key)) is None:
            return None
        try:
            run = _DECODER.decode(stored)
        except msgspec.DecodeError:
            return None
        self.lookups["hit"] += 1
        return run

    def share(self, key: str, run: Callable[[], Run], progress: Progress) -> Run:
        vouched = partial(self._pulse.vouch, run)
        return super().share(key, partial(self._runs.once, key, vouched, progress), progress)


class OwnersMachines:
    """`Machine.for_owner`, with the server's run cache."""

    def __init__(self, machine: Machine, runs: ServerRuns, pulse: Pulse) -> None:
        self._machine = machine
        self._runs = runs
        self._pulse = pulse
        self._views: dict[str, Machine] = {}

    def __call__(self, owner: str) -> Machine:
        if owner not in self._views:
            view = copy.copy(self._machine.for_owner(owner))
            view.runs = _SharedCache(ServerRuns(self._runs.link, f"{owner}/", self._runs.claims), self._pulse)
            view.runs.lookups = self._machine.runs.lookups
            self._views.setdefault(owner, view)
        return self._views[owner]


def agree(link: Link, key: str, make: Callable[[], bytes]) -> bytes:
    """The first answer that any worker has given for `key`."""
    known = link.call(link.stub.Agree, pb.AgreeRequest(key=key)).answer
    return known or link.call(link.stub.Agree, pb.AgreeRequest(key=key, proposal=make())).answer
