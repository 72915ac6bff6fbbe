"""Reads the counts that the pool, the run cache and the image builder keep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

if TYPE_CHECKING:
    from patchgate_runner.machine import Machine


class MachineCollector(Collector):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def collect(self) -> Iterator[Metric]:
        sandbox, environments = self._machine.sandbox, self._machine.environments
        yield GaugeMetricFamily("patchgate_slots", "Containers that may be at work at once.", sandbox.slots)
        yield GaugeMetricFamily(
            "patchgate_pool_containers", "Containers that wait for a run.", len(sandbox.pool)
        )
        yield _outcomes(
            "patchgate_pool_takes",
            "Runs, by whether a container was waiting.",
            sandbox.pool.takes,
            "hit miss",
        )
        yield _outcomes(
            "patchgate_run_cache_lookups",
            "Runs that were found, shared with another check, or made.",
            self._machine.runs.lookups,
            "hit shared miss",
        )
        yield _outcomes("patchgate_image_builds", "Image builds.", environments.builds, "built failed")
        yield CounterMetricFamily(
            "patchgate_image_build_seconds", "The time spent building images.", environments.build_seconds
        )


def _outcomes(name: str, description: str, counts: Mapping[str, int], outcomes: str) -> Metric:
    family = CounterMetricFamily(name, description, labels=["outcome"])
    for outcome in outcomes.split():
        family.add_metric([outcome], counts.get(outcome, 0))
    return family
