"""A one-line patch to a large repo, whose gate takes no time, so that the whole check is overhead."""

import random
import time

from benchmarks.contenders.attempt import run, seconds_of, timed
from benchmarks.contenders.ours import patchgate
from benchmarks.figures import ONCE, Row
from benchmarks.race import Options, Race
from benchmarks.workloads import CACHE, Workload, commit
from support import repos

FILES = 50_000
LARGE, SMALL = "runner's peak with 300 MB", "runner's peak with 30 MB"


def _workload(lines: int) -> Workload:
    """Files of `lines` lines of 60 bytes, 25 to a folder. The repo is kept for the next run."""
    repo = CACHE / f"repo-{FILES}x{lines}"
    workload = Workload(repo, "grep -q good state.py", "state.py", ("good", "bad"))
    if not (repo / ".git/refs/heads/main").exists():
        chance = random.Random(0)
        for number in range(FILES):
            name = f"part{number // 1000}/module{number // 25}/file{number}.txt"
            repos.write_files(repo, {name: chance.randbytes(30).hex()[1:] + ("\n" + "x" * 59) * (lines - 1)})
        repos.git(repo, "init", "--quiet", "--initial-branch=main")
        repos.git(repo, "config", "gc.auto", "0")
        time.sleep(1.1)  # git reads a file again while it is as young as the index
        commit(workload, {"state.py": 'STATE = "good"\n'}, '[limits]\ndisk = "1GiB"\n')
    return workload


def measure(row: Row, options: Options) -> None:
    row.unit = "MB"
    with patchgate(_workload(100)) as ours:
        row.add(ONCE, "first check", seconds_of(ours.judge(ours.workload.harmless())))
        time.sleep(1)
        row.add(ONCE, "second check", seconds_of(ours.judge(ours.workload.harmless())))
        row.amounts[LARGE] = ours.peak_memory() / 1e6
        race = Race(row, ours.workload)
        race.enter("patchgate", ours.judge)
        race.judges["git status"] = lambda _: timed(lambda: run(["git", "status"], cwd=ours.workload.repo))
        race.apart(options.rounds or 3)
        race.back_to_back(options.rounds or 3)
    with patchgate(_workload(10)) as ours:
        for _ in range(2):
            seconds_of(ours.judge(ours.workload.harmless()))
        row.amounts[SMALL] = ours.peak_memory() / 1e6
