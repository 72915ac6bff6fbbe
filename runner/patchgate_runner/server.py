"""Puts a runner together, and takes it apart in the reverse order."""

from __future__ import annotations

import json
import logging
import os
import signal
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchgate.fingerprint import compute_stat_signature, get_code_fingerprint
from patchgate.home import runner_file, socket_path
from patchgate.version import __version__
from patchgate_runner import ceilings
from patchgate_runner.api.address import Address
from patchgate_runner.api.blobs import BlobService
from patchgate_runner.api.checks import CheckService
from patchgate_runner.api.listeners import Listeners
from patchgate_runner.blobs import Blobs
from patchgate_runner.chores import repeating
from patchgate_runner.evaluate import evaluate, validate
from patchgate_runner.host import this_host
from patchgate_runner.housekeeping import keep_house
from patchgate_runner.jobs.record import Record
from patchgate_runner.jobs.workers import Workers
from patchgate_runner.machine import Machine
from patchgate_runner.settings import Settings
from patchgate_runner.signals import StopSignals
from patchgate_runner.storage.folder import ensure_operator_token, open_folder, publish

if TYPE_CHECKING:
    from patchgate_runner.api.tls import Tls
    from patchgate_runner.cluster.fleet import Fleet

logger = logging.getLogger(__name__)

_HEALTH_SECONDS = 2
_DRAIN_POLL_SECONDS = 0.05


def run(home: Path, settings: Settings) -> None:
    """Serves until SIGTERM, SIGINT or `idle_seconds` without work. Raises `Fault` if it can't start."""
    signals = StopSignals()
    if settings.idle_seconds is not None:
        signal.signal(signal.SIGUSR1, lambda *_: None)  # `signals.wait` reports it
    # The signature comes first, so that a file that changes in between invalidates it.
    build = {"stat_signature": compute_stat_signature(), "fingerprint": get_code_fingerprint()}
    host = replace(this_host(), memory=settings.memory) if settings.memory else this_host()
    slots = settings.slots or host.slots
    ceilings.enforce(ceilings.Ceilings.of(host, settings.max_timeout))
    listen, http = settings.listen, settings.http

    with ExitStack() as stack:
        blobs, checks, runs, tokens = stores = stack.enter_context(open_folder(home))
        runner_file(home).unlink(missing_ok=True)  # left by a runner that was killed

        metrics = None
        if http:
            # The background runner starts on a caller's clock, and needs neither of these.
            from patchgate_runner.api.http import serving_http
            from patchgate_runner.metrics import Metrics

            metrics = Metrics(home)

        listeners = Listeners(metrics.calls) if metrics else Listeners()
        tls = _tls(home, settings, listen)
        trust = tls.trust() if tls else ""
        if listen:
            ensure_operator_token(home, tokens)
            listen = listeners.bind_port(listen, tokens.authenticate, tls)
        socket = socket_path(home)
        stack.callback(socket.unlink, missing_ok=True)
        listeners.bind_socket(socket)

        machine = None
        workers: Workers | Fleet
        if settings.temporal:
            from patchgate_runner.cluster import fleet

            workers = fleet.Fleet(
                home, stores, settings.temporal, settings.heartbeat_timeout, settings.runtime
            )
            healthy = workers.answers
        else:
            machine = stack.enter_context(
                Machine(home, runs, slots, host, settings.pool_idle, settings.runtime)
            )
            workers, healthy = _workers(machine, blobs, slots), machine.engine.answers
        record = Record(
            checks,
            workers.dispatch,
            metrics.count if metrics else lambda _: None,
            settings.queue,
            # Only a caller on another machine outlives a power cut, so only a port is worth the wait for the disk.
            stores.sync if listen else lambda: None,
        )
        if not isinstance(workers, Workers):
            listeners.add_to_port(stack.enter_context(workers.service(record)).add_to)
        if http and metrics:
            if machine:
                metrics.watch_machine(machine)
            metrics.watch_queue(record.depth)
            http = stack.enter_context(
                serving_http(
                    http,
                    metrics,
                    healthy=lambda: listeners.healthy,
                    authenticate=tokens.authenticate,
                    record=record,
                    tls=_tls(home, settings, http),
                )
            )
        if listen:
            listeners.report(healthy())
            stack.enter_context(repeating(lambda: listeners.report(healthy()), _HEALTH_SECONDS))
        service = CheckService(record, blobs, lambda request: validate(request, blobs))
        stack.enter_context(listeners.serving(BlobService(blobs), service))
        # Stopped before the listeners, so that watchers are told why their streams end.
        stack.enter_context(workers.running(record))
        keep_house(stack, home, settings.disk_budget, {blobs: 0.2, checks: 0.15, runs: 0.05}, machine, record)
        stack.enter_context(repeating(record.save, _HEALTH_SECONDS))

        stack.callback(runner_file(home).unlink, missing_ok=True)
        _announce(home, build, listen, http, trust)
        if machine:
            logger.info("checks at a time: %d, within %d MiB", slots, host.room >> 20)
        if settings.idle_seconds is not None:
            _wait_until_idle(settings.idle_seconds, signals, socket, listeners, record)
        elif signals.wait() == signal.SIGTERM and isinstance(workers, Workers):  # a fleet goes on without us
            logger.info("draining")
            listeners.report_stopping()
            record.refuse_more()
            workers.drain()
            _wait_until_drained(settings.drain, signals, record)
        logger.info("stopping")


def _tls(home: Path, settings: Settings, address: Address | None) -> Tls | None:
    if address is None or (address.loopback and not settings.tls_cert):
        return None
    from patchgate_runner.api.tls import Tls, own_certificate

    return (
        Tls(settings.tls_cert, settings.tls_key)
        if settings.tls_cert and settings.tls_key
        else own_certificate(home)
    )


def _workers(machine: Machine, blobs: Blobs, slots: int) -> Workers:
    return Workers(
        lambda check_id, owner, request, progress: evaluate(
            check_id, request, blobs, machine.for_owner(owner), progress
        ),
        slots,
    )


def _announce(
    home: Path, build: dict[str, str], listen: Address | None, http: Address | None, trust: str
) -> None:
    facts = {
        "pid": os.getpid(),
        "version": __version__,
        **build,
        # Never null, or a client of version 0.1.0 would kill this runner to start its own.
        "listen": str(listen) if listen else f"unix:{socket_path(home)}",
        "http": str(http) if http else None,
    }
    publish(runner_file(home), json.dumps(facts | ({"trust": trust} if trust else {})) + "\n")
    logger.info("Patchgate %s is serving on %s", __version__, socket_path(home))
    if listen:
        logger.info(
            "gRPC is on %s, %s TLS. `patchgate token create` lets callers in",
            listen,
            "with" if trust else "without",
        )
    if http:
        logger.info("the web page and /metrics are on %s://%s", "http" if http.loopback else "https", http)


def _wait_until_drained(seconds: float, signals: StopSignals, record: Record) -> None:
    """A second signal ends the wait."""
    deadline = time.monotonic() + seconds
    while record.depth()[1] and time.monotonic() < deadline:
        if signals.wait(_DRAIN_POLL_SECONDS):
            return


def _wait_until_idle(
    seconds: float, signals: StopSignals, socket: Path, listeners: Listeners, record: Record
) -> None:
    """Return after `seconds` without work, or on SIGTERM or SIGINT.

    After SIGUSR1, which a client of another build sends, return as soon as no check is unfinished. Do the same
    once `socket` has been deleted, since nobody can call or stop such a runner.
    """
    is_retiring = False
    last_busy = time.monotonic()
    while time.monotonic() - max(last_busy, listeners.last_call) < seconds:
        signal_number = signals.wait(_DRAIN_POLL_SECONDS if is_retiring else min(seconds, 10))
        if signal_number == signal.SIGUSR1:
            is_retiring = True
            logger.info("a client of another build is waiting; exiting once all checks have finished")
        elif signal_number:
            return
        if record.busy:
            last_busy = time.monotonic()
        elif is_retiring or not socket.exists():
            return
