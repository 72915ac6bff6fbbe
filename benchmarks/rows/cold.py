"""The first check of 20 small tests, through the command line, with no runner and an empty data folder."""

import sys
import time
import uuid

from benchmarks.contenders.attempt import seconds_of
from benchmarks.contenders.ours import patchgate
from benchmarks.figures import ONCE, Row
from benchmarks.race import Options
from benchmarks.workloads import small
from patchgate_runner.engine import Engine
from patchgate_runner.environment import Environments
from support.runner import Runner

# Its images have names of their own, so it finds none of the engine's and shares none with others.
_SALTED_RUNNER = """
from functools import partialmethod
from patchgate.cli import main
from patchgate_runner.environment import Environments

Environments.__init__ = partialmethod(Environments.__init__, salt={salt!r})
main()
"""


def measure_start(row: Row, options: Options) -> None:
    workload = small(options.scratch)
    for number in range(1 + (options.rounds or 3)):
        with patchgate(workload) as ours:
            seconds = seconds_of(ours.judge_by_cli(workload.harmless()))
        if number:  # the first may have built the image
            row.add(ONCE, "start and first check, image present", seconds)


def measure_build(row: Row, options: Options) -> None:
    workload, salt = small(options.scratch), uuid.uuid4().hex[:12]
    program = (sys.executable, "-c", _SALTED_RUNNER.format(salt=salt))
    try:
        with patchgate(workload) as ours:
            change, start = workload.harmless(), time.perf_counter()
            with Runner(ours.home, program=program, env={"UV_CACHE_DIR": options.scratch / "uv"}):
                seconds_of(ours.judge_by_cli(change))
                row.add(ONCE, "start, downloads, image and first check", time.perf_counter() - start)
    finally:
        Environments(Engine(), options.scratch, salt=salt).remove_salted()
