"""The time to one verdict, with everything warm."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.contenders.attempt import seconds_of
from benchmarks.contenders.ours import patchgate
from benchmarks.figures import Row
from benchmarks.race import CONTENDERS, Options, line_up
from benchmarks.workloads import Workload, small


def measure(
    lay_out: Callable[[Path], Workload], rounds: int, without: tuple[str, ...], row: Row, options: Options
) -> None:
    with patchgate(lay_out(options.scratch)) as ours, line_up(row, ours, options, without) as race:
        race.apart(options.rounds or rounds)
        race.back_to_back(options.rounds or rounds)


def measure_repeated(row: Row, options: Options) -> None:
    without = tuple(set(CONTENDERS) - {"docker-run"})
    with patchgate(small(options.scratch)) as ours, line_up(row, ours, options, without) as race:
        seen = ours.workload.harmless()
        seconds_of(ours.judge(seen))
        race.judges = {"patchgate": lambda _: ours.judge(seen, cached=True)} | race.judges
        race.apart(options.rounds or 5)
        race.back_to_back(options.rounds or 5)
