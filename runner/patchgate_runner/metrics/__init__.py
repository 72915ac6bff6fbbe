"""What a runner or a worker tells Prometheus. No label takes its value from a request.

The rest of the runner only keeps plain counts, which are read at each scrape. So a runner without an HTTP
port never imports this package.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Gauge, Info, ProcessCollector, disable_created_metrics

from patchgate.version import __version__
from patchgate_runner.metrics.calls import CallCounter
from patchgate_runner.metrics.host import HostCollector
from patchgate_runner.metrics.machine import MachineCollector
from patchgate_runner.metrics.results import ResultCounter

if TYPE_CHECKING:
    from patchgate_runner.machine import Machine


class Metrics:
    def __init__(self, home: Path) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.count = ResultCounter(self.registry).count
        self.calls = CallCounter(self.registry)
        ProcessCollector(registry=self.registry)
        self.registry.register(HostCollector(home))
        Info("patchgate_build", "The version that is running.", registry=self.registry).info(
            {"version": __version__}
        )

    def watch_machine(self, machine: Machine) -> None:
        self.registry.register(MachineCollector(machine))

    def watch_queue(self, depth: Callable[[], tuple[int, int]]) -> None:
        """`depth` gives the numbers of queued and of running checks."""
        self._gauge("patchgate_checks_queued", "Checks that wait for a slot.", lambda: depth()[0])
        self._gauge("patchgate_checks_running", "Checks that are being worked on.", lambda: depth()[1])

    def watch_health(self, healthy: Callable[[], bool]) -> None:
        self._gauge("patchgate_healthy", "1 if the runner can carry out checks, else 0.", healthy)

    def _gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        Gauge(name, description, registry=self.registry).set_function(read)
