"""A burst of checks with the runner, a Docker engine and all containers in one cgroup of one core and 1 GiB."""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.soak import KINDS, PROJECTS, patch_for
from support import repos
from support.gates import eventually, ruling
from support.root import PrivateEngine, as_root
from support.runner import Runner

ROOT = Path("/sys/fs/cgroup")
NAME = f"patchgate-small-{os.getpid()}"
V2 = (ROOT / "cgroup.controllers").exists()
GROUPS = [ROOT / NAME] if V2 else [ROOT / "memory" / NAME, ROOT / "cpu" / NAME]
BURST = 50


def write(path, value):
    as_root("sh", "-c", 'echo "$1" > "$0"', path, value)


@contextmanager
def small_cgroup():
    as_root("mkdir", "-p", *(group / "services" for group in GROUPS))
    try:
        write(GROUPS[0] / ("memory.max" if V2 else "memory.limit_in_bytes"), 1 << 30)
        write(GROUPS[-1] / ("cpu.max" if V2 else "cpu.cfs_quota_us"), 100_000)
        yield
    finally:
        made = [ROOT / NAME] if V2 else ROOT.glob(f"*/{NAME}")
        as_root("find", *{group.resolve() for group in made}, "-depth", "-type", "d", "-delete")


def confine(pid):
    for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
        for group in GROUPS:
            write(group / "services" / "cgroup.procs", process.pid)


def trial(folder):
    repos.write_files(repo := folder / "repo", PROJECTS["pytest"][0])
    with Runner(folder / "builder") as builder, builder.client() as client:
        image = client.check(repo).manifest.image
    kinds = [kind for kind in KINDS if kind[1] == "pytest" and kind[2]] * (BURST // 2)

    with (
        small_cgroup(),
        PrivateEngine(f"--cgroup-parent=/{NAME}", "--exec-opt=native.cgroupdriver=cgroupfs") as engine,
    ):
        confine(int((engine.folder / "pid").read_text()))
        engine.copy_in(image)
        # The runner waits until it is confined, since it sizes itself as it starts.
        wait = f'until grep -q {NAME} /proc/$$/cgroup; do sleep 0.1; done; sleep 1; exec "$@"'
        runner = Runner(folder / "home", "--pool-idle", "10s", env=engine.env)
        runner.program = ("sh", "-c", wait, "sh", *runner.program)
        with ThreadPoolExecutor() as threads:
            starting = threads.submit(runner.start)
            confine(eventually(lambda: runner.process).pid)
            starting.result()
        try:
            before = psutil.Process(runner.pid).memory_info().rss / 1e6
            started = time.monotonic()
            with runner.client() as client:
                checks = [
                    client.submit(repo, patch_for(n, "pytest", kind[2])) for n, kind in enumerate(kinds)
                ]
                eventually(lambda: any(GROUPS[0].glob("[0-9a-f]" * 64)))  # the containers are inside too
                right = sum(
                    ruling(client.wait(check.id)) == kind[3]
                    for check, kind in zip(checks, kinds, strict=True)
                )
            print(f"{right} of {BURST} right in {time.monotonic() - started:.0f} s")
            eventually(lambda: not engine.client.containers.list(all=True, ignore_removed=True))
            after = psutil.Process(runner.pid).memory_info().rss / 1e6
            peak = int((GROUPS[0] / ("memory.peak" if V2 else "memory.max_usage_in_bytes")).read_text())
            print(f"peak of the cgroup, page cache included: {peak >> 20} MiB")
            print(f"idle runner: {before:.0f} MB before, {after:.0f} MB after; its pool is empty")
            return right == BURST and after < 100 and "checks at a time: 1," in runner.log
        finally:
            runner.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not trial(Path(scratch)))
