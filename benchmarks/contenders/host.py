"""No sandbox: a developer's checkout, in which the tests have run before."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

from benchmarks.contenders.attempt import Attempt, run, timed
from benchmarks.workloads import CACHE, Change, Workload

BIN = CACHE / "host" / "bin"
"""Of an environment that is installed from the image's own lock."""


class Checkout:
    def __init__(self, workload: Workload, scratch: Path) -> None:
        self.root = shutil.copytree(workload.repo, scratch / "checkout")
        self.env = {"PATH": f"{BIN}:{os.defpath}", "PYTHONPATH": "src:.", "LANG": "C.UTF-8"}
        self._command = workload.command
        self._stamps = itertools.count(1_000_000_000)

    def write(self, change: Change) -> None:
        (self.root / change.path).write_text(change.content)
        # Python would take two edits of one size within a second for the same file, and not compile it.
        os.utime(self.root / change.path, (next(self._stamps),) * 2)

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        return run(["sh", "-c", command], cwd=self.root, env=self.env)

    def judge(self, change: Change) -> Attempt:
        self.write(change)
        return timed(lambda: self.run(self._command))
