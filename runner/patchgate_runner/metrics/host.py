"""The host's CPU, memory and disk."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class HostCollector(Collector):
    def __init__(self, home: Path) -> None:
        self._home = home

    def collect(self) -> Iterator[Metric]:
        times, memory = psutil.cpu_times(), psutil.virtual_memory()
        cpu = CounterMetricFamily("patchgate_host_cpu_seconds", "CPU time, over all cores.", labels=["mode"])
        for mode in ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"):
            cpu.add_metric([mode], getattr(times, mode, 0))
        yield cpu
        yield GaugeMetricFamily("patchgate_host_memory_bytes", "All memory.", memory.total)
        yield GaugeMetricFamily(
            "patchgate_host_memory_available_bytes", "Memory to be had without swapping.", memory.available
        )
        with suppress(OSError):  # a lost data folder must not take the other metrics with it
            disk = psutil.disk_usage(str(self._home))
            yield GaugeMetricFamily("patchgate_host_disk_bytes", "The data folder's disk.", disk.total)
            yield GaugeMetricFamily("patchgate_host_disk_free_bytes", "What is free of that disk.", disk.free)
