"""Checks a second, with more callers than cores. Each contender has two turns, the second in reverse order."""

import os
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from benchmarks.contenders.attempt import seconds_of
from benchmarks.contenders.ours import patchgate
from benchmarks.figures import Row
from benchmarks.race import PAUSE, Options, line_up
from benchmarks.workloads import small


def measure(row: Row, options: Options) -> None:
    callers = 2 * os.cpu_count()
    jobs = callers * (options.rounds or 4)
    row.unit = "checks a second"
    with (
        patchgate(small(options.scratch)) as ours,
        line_up(row, ours, options, without=("patchgate-cli", "no-sandbox")) as race,
        ThreadPoolExecutor(callers) as threads,
    ):
        spent: dict[str, float] = defaultdict(float)
        for name, judge in [*race.judges.items(), *reversed(race.judges.items())]:
            changes = [ours.workload.harmless() for _ in range(callers + jobs)]
            time.sleep(PAUSE)
            with race.excusing(name):
                # The first wave is off the clock: it uses up the containers that were started during the rest.
                list(threads.map(judge, changes[:callers]))
                start = time.perf_counter()
                list(map(seconds_of, threads.map(judge, changes[callers:])))
                spent[name] += time.perf_counter() - start
        row.amounts = {name: 2 * jobs / spent[name] for name in race.judges}
