"""Patchgate as it comes: a background runner that the first check starts, reached through its Unix socket."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.contenders.attempt import Attempt, Unfit, run, timed
from benchmarks.workloads import Change, Workload
from patchgate import Client, Result
from patchgate.background import stop_runner
from patchgate.home import runner_file


class Patchgate:
    def __init__(self, workload: Workload, home: Path, client: Client) -> None:
        self.workload, self.home, self._client = workload, home, client

    def check(self, change: Change, **options) -> tuple[float, Result]:
        start = time.perf_counter()
        result = self._client.check(self.workload.repo, patch=change.diff.encode(), **options)
        return time.perf_counter() - start, result

    def judge(self, change: Change, *, cached: bool = False) -> Attempt:
        seconds, result = self.check(change)
        if result.verdict not in ("pass", "fail") or result.cached != cached:
            raise Unfit(f"{result.verdict}, cached={result.cached}: {result.reasons}")
        return Attempt(seconds, result.verdict == "pass", str(result.reasons))

    def judge_by_cli(self, change: Change) -> Attempt:
        command = [str(Path(sys.executable).with_name("patchgate")), "check", "--patch", "-"]
        env = os.environ | {"PATCHGATE_HOME": str(self.home)}
        return timed(lambda: run(command, change.diff, cwd=self.workload.repo, env=env))

    def peak_memory(self) -> int:
        pid = json.loads(runner_file(self.home).read_bytes())["pid"]
        return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


@contextmanager
def patchgate(workload: Workload) -> Iterator[Patchgate]:
    """With an empty data folder, so that no row inherits another's pool or caches."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        try:
            with Client(home=home) as client:
                yield Patchgate(workload, home, client)
        finally:
            stop_runner(home)
