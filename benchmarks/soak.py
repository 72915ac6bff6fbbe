"""Many clients send mixed checks while the runner is killed again and again. Exits with 1 if one goes wrong."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from support import repos
from support.gates import BROKEN_CALC, CALC, PROJECT, containers, eventually, ruling, spec
from support.runner import Runner

SHELL = {"program.sh": "true\n"} | spec(
    'eval "$(cat program.sh)"',
    limits={"timeout": "6s", "memory": "96MiB", "disk": "16MiB", "pids": 32, "output": "1MiB"},
)
# Weight, project, the file's new content, and the right ruling.
KINDS = (
    (40, "shell", "echo fine", ("pass",)),
    (15, "shell", "exit 1", ("fail", "step_failed")),
    (15, "pytest", CALC, ("pass",)),
    (10, "pytest", BROKEN_CALC, ("fail", "regression")),
    (10, "pytest", None, ("rejected", "no_match")),
    (1, "shell", "trap '' TERM; sleep 600", ("fail", "timeout")),
    (2, "shell", "dd if=/dev/zero of=/dev/null bs=400M count=1", ("fail", "out_of_memory")),
    (3, "shell", "yes", ("fail", "output_limit")),
    (2, "shell", "cat /dev/zero > big", ("fail", "disk_limit")),
    (2, "shell", "bomb() { bomb | bomb & }; bomb; sleep 30", ("fail", "process_limit")),
)
PROJECTS = {"shell": (SHELL, "program.sh"), "pytest": (PROJECT, "calc.py")}


def patch_for(number, project, content):
    """Each is unlike all others, so that the cache answers none."""
    files, path = PROJECTS[project]
    old = (files[path] if content else "not there\n").splitlines()
    new = [f"# {number}", *(content or "").splitlines()]
    return "\n".join(
        [
            f"--- a/{path}",
            f"+++ b/{path}",
            "@@ @@",
            *(f"-{line}" for line in old),
            *(f"+{line}" for line in new),
            "",
        ]
    )


def soak(folder, checks, clients, kills):
    for name, (files, _) in PROJECTS.items():
        repos.write_files(folder / name, files)
    kinds = random.Random(0).choices(KINDS, [weight for weight, *_ in KINDS], k=checks)
    results, lives = {}, [[]]

    def work(first):
        with runner.client() as client:
            for number in range(first, checks, clients):
                _, project, content, _ = kinds[number]
                results[number] = client.check(
                    folder / project, patch_for(number, project, content), label=str(number)
                )

    with Runner(folder / "home", "--pool-idle", "20s") as runner, ThreadPoolExecutor(clients) as threads:
        started = time.monotonic()
        working = [threads.submit(work, first) for first in range(clients)]
        while not all(each.done() for each in working):
            time.sleep(0.5)
            process = psutil.Process(runner.pid)
            lives[-1].append((process.memory_info().rss / 1e6, process.num_fds()))
            # All kills fall in the first half, so that the last runner lives long enough to show a leak.
            if len(lives) <= kills and len(results) >= len(lives) * checks / 2 / kills:
                runner.kill()
                runner.start()
                lives.append([])
        for each in working:
            each.result()
        print(f"{len(results)} checks in {time.monotonic() - started:.0f} s, with {len(lives) - 1} kills")
        with runner.client() as client:
            recorded = client.list(limit=2 * checks)
        eventually(lambda: not containers(runner))
        print("containers left: 0")

    wrong = {number: result for number, result in results.items() if ruling(result) != kinds[number][3]}
    for number, result in wrong.items():
        print(f"wrong: {kinds[number][2]!r} gave {result.verdict}: {result.reasons}")
    once = Counter((check.id, check.verdict) for check in recorded) == Counter(
        (r.id, r.verdict) for r in results.values()
    )
    print(f"wrong: {len(wrong)}; each recorded once, as its client saw it: {once}")
    return all([not wrong, once, len(lives) > kills, is_flat(lives[-1])])


def is_flat(samples):
    quarters = [samples[n * len(samples) // 4 : (n + 1) * len(samples) // 4] for n in range(4)]
    memory, descriptors = (
        [max(sample[column] for sample in quarter) for quarter in quarters] for column in (0, 1)
    )
    print(
        f"peaks in each quarter of the last runner's life: {list(map(round, memory))} MB, {descriptors} descriptors"
    )
    return memory[-1] < 1.15 * memory[1] and descriptors[-1] < descriptors[1] + 16


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in (("--checks", 2000), ("--clients", 16), ("--kills", 5)):
        parser.add_argument(option, type=int, default=default)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not soak(Path(scratch), **vars(parser.parse_args())))
