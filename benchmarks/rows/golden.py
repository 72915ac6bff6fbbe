"""Golden cases of a small Python program, against a loop that starts it for each and compares the output."""

import time

from benchmarks.contenders.attempt import Attempt, run
from benchmarks.contenders.host import BIN, Checkout
from benchmarks.contenders.ours import patchgate
from benchmarks.figures import Row
from benchmarks.race import Options, Race
from benchmarks.workloads import Change, Workload, commit

CASES = {f"{n} {n * n}\n": f"{n + n * n}\n" for n in range(500)}


def measure(row: Row, options: Options) -> None:
    files = {"total.py": "print(sum(map(int, input().split())))\n"}
    for n, (given, expected) in enumerate(CASES.items()):
        files |= {f"golden/{n}.input.txt": given, f"golden/{n}.expected.txt": expected}
    workload = Workload(options.scratch / "repo", "python total.py", "total.py", ("))))", "))) or 1)"))
    checkout = Checkout(commit(workload, files, 'cases = "golden"\n'), options.scratch)

    def loop(change: Change) -> Attempt:
        checkout.write(change)
        start = time.perf_counter()
        for given, expected in CASES.items():
            done = run([str(BIN / "python"), "total.py"], given, cwd=checkout.root, env=checkout.env)
            if done.returncode or done.stdout != expected:
                return Attempt(time.perf_counter() - start, False, done.stdout + done.stderr)
        return Attempt(time.perf_counter() - start, True, "")

    with patchgate(workload) as ours:
        race = Race(row, workload)
        race.enter("patchgate", ours.judge)
        race.enter("no-sandbox", loop)
        race.apart(options.rounds or 2)
