"""Puts a worker together, and takes it apart in the reverse order."""

import asyncio
import fcntl
import json
import logging
import os
import signal
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from patchgate.servers import Server
from patchgate.v1.workers_pb2 import JoinRequest
from patchgate.version import __version__
from patchgate_runner import ceilings
from patchgate_runner.api.http import serving_http
from patchgate_runner.api.tls import own_certificate
from patchgate_runner.chores import repeating
from patchgate_runner.cluster.attempts import Attempts
from patchgate_runner.cluster.blobs import FetchedBlobs
from patchgate_runner.cluster.link import Link
from patchgate_runner.cluster.machine import OwnersMachines, ServerRuns, agree
from patchgate_runner.cluster.polling import Polling
from patchgate_runner.cluster.pulse import BEAT_SECONDS, Pulse
from patchgate_runner.cluster.reporting import REPORT_SECONDS, Reporter
from patchgate_runner.cluster.temporal import Temporal
from patchgate_runner.faults import Cancelled, Fault
from patchgate_runner.host import this_host
from patchgate_runner.housekeeping import keep_house
from patchgate_runner.machine import Machine
from patchgate_runner.metrics import Metrics
from patchgate_runner.settings import Settings
from patchgate_runner.storage.blobs import BlobStore
from patchgate_runner.storage.folder import open_tokens, publish

logger = logging.getLogger(__name__)


def run(home: Path, server: Server, settings: Settings) -> None:
    """Works until SIGTERM or SIGINT. Raises `Fault` if it can't start, or if the server dismisses it."""
    assert settings.temporal and settings.http
    temporal = Temporal(settings.temporal)
    host = replace(this_host(), memory=settings.memory) if settings.memory else this_host()
    slots = settings.slots or host.slots
    ceilings.enforce(ceilings.Ceilings.of(host, timeout=1 << 31))  # the server has limited the timeout
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # until there is work to drain

    link = Link(server, home)
    with suppress(Cancelled, KeyboardInterrupt), ExitStack() as stack:
        terms = link.call(link.stub.Join, JoinRequest())
        link.require_version(terms.version)
        tokens = stack.enter_context(closing(open_tokens(home)))
        folder = _free_folder(home, stack)

        runs = ServerRuns(link)
        reporter = Reporter(link, runs.claims)
        store = stack.enter_context(closing(BlobStore(folder / "data" / "blobs")))
        blobs = FetchedBlobs(store, link, reporter.oldest)
        runtime = settings.runtime or terms.runtime or None
        machine = stack.enter_context(Machine(folder, runs, slots, host, settings.pool_idle, runtime))
        machine.environments.agree = partial(agree, link)
        keep_house(stack, folder, settings.disk_budget, {blobs: 0.4}, machine, reporter)

        metrics = Metrics(folder)
        metrics.watch_machine(machine)
        metrics.watch_queue(lambda: (0, len(reporter)))
        pulse = Pulse()
        stack.enter_context(repeating(pulse.beat, BEAT_SECONDS))
        machines = OwnersMachines(machine, runs, pulse)
        attempts = Attempts(link, reporter, blobs, machine, machines, metrics.count)
        polling = Polling(temporal, terms, attempts, slots, machine.engine, link)
        http = stack.enter_context(
            serving_http(
                settings.http,
                metrics,
                healthy=lambda: polling.active,
                authenticate=tokens.authenticate,
                tls=None if settings.http.loopback else own_certificate(home),
            )
        )
        stack.enter_context(repeating(reporter.send, REPORT_SECONDS))
        stack.callback(link.close)

        card = folder / "worker.json"
        stack.callback(card.unlink, missing_ok=True)
        publish(card, json.dumps({"pid": os.getpid(), "version": __version__, "http": str(http)}) + "\n")
        logger.info("Patchgate %s works for %s, with its data in %s", __version__, server.address, folder)
        logger.info("/metrics is on %s://%s", "http" if http.loopback else "https", http)
        logger.info("checks at a time: %d, within %d MiB", slots, host.room >> 20)
        asyncio.run(polling.run(settings.drain))
    if link.dismissal:
        raise Fault(link.dismissal)


def _free_folder(home: Path, stack: ExitStack) -> Path:
    """The first that no other worker holds, so that workers and a server can share a data folder."""
    numbers = count(1)
    (home / "workers").mkdir(mode=0o700, exist_ok=True)
    while True:
        (folder := home / "workers" / str(next(numbers))).mkdir(exist_ok=True)
        lock = stack.enter_context((folder / "lock").open("a"))
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return folder
