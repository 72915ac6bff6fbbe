"""Measures what a cluster adds to a check, how it scales, and its server's ceiling. All of it runs on this host."""

import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click
import psutil

from benchmarks.workloads import Workload, commit, no_op, small
from patchgate import Client
from support.cluster import Cluster, Temporal
from support.runner import Runner

WARM_UP_ROUNDS = 3
ROUNDS = 15
CALLERS = 16
SLOTS = 8


def table(*headings: str) -> None:
    click.echo()
    row(*headings)
    click.echo("|---" * len(headings) + "|")


def row(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


def new_patches(workload: Workload, count: int) -> list[str]:
    return [workload.harmless().diff for _ in range(count)]


def judge_all(client: Client, workload: Workload, patches: list[str]) -> float:
    """Checks a second."""
    snapshot = client.snapshot(workload.repo)
    start = time.perf_counter()
    with ThreadPoolExecutor(CALLERS) as callers:
        results = list(callers.map(lambda patch: client.check(snapshot, patch), patches))
    seconds = time.perf_counter() - start
    if wrong := [result for result in results if result.verdict != "pass"]:
        raise click.ClickException(f"a check didn't pass: {wrong[0].reasons}")
    return len(patches) / seconds


def latency(scratch: Path, temporal: Temporal) -> None:
    table("Gate", "One machine", "Cluster", "Added")
    with ExitStack() as stack:
        runners = (Runner(scratch / "alone"), Cluster(temporal, scratch / "home"))
        clients = [stack.enter_context(stack.enter_context(runner).client()) for runner in runners]
        for name, workload in {"`true`": no_op(scratch / "a"), "20 tests": small(scratch / "b")}.items():
            times: list[list[float]] = [[], []]
            for patch in new_patches(workload, WARM_UP_ROUNDS + ROUNDS):
                for client, taken in zip(clients, times, strict=True):
                    time.sleep(0.5)  # for the pool to refill
                    taken.append(1000 / judge_all(client, workload, [patch]))
            alone, cluster = (round(statistics.median(taken[WARM_UP_ROUNDS:])) for taken in times)
            row(name, f"{alone} ms", f"{cluster} ms", f"{cluster - alone} ms")


def scaling(scratch: Path, temporal: Temporal) -> None:
    table("Workers", "Checks a second", "Against one")
    workload, rates = commit(Workload(scratch / "repo", "sleep 3", "a.py"), {"a.py": ""}), []
    with Cluster(temporal, scratch / "home", workers=0) as cluster, cluster.client() as client:
        for count in (1, 4):
            while len(cluster.workers) < count:
                cluster.add_worker("--slots", "1")
            judge_all(client, workload, new_patches(workload, count))
            rates.append(judge_all(client, workload, new_patches(workload, 6 * count)))
            row(count, f"{rates[-1]:.2f}", f"{rates[-1] / rates[0]:.2f}x")


def ceiling(scratch: Path, temporal: Temporal) -> None:
    table("Checks", "A second, on this host", "Server's CPU", "Temporal's", "Worker's", "Ceiling, a second")
    workload = no_op(scratch)
    with Cluster(temporal, scratch / "home", workers=0) as cluster, cluster.client() as client:
        worker = cluster.add_worker("--slots", str(CALLERS))
        processes = [psutil.Process(each.process.pid) for each in (cluster, temporal, worker)]
        known = new_patches(workload, 1)
        judge_all(client, workload, known * 50)
        for name, patches in {"Cached": known * 400, "New, `true`": new_patches(workload, 80)}.items():
            before = [sum(process.cpu_times()[:2]) for process in processes]
            rate = judge_all(client, workload, patches)
            costs = [
                (sum(process.cpu_times()[:2]) - used) / len(patches)
                for process, used in zip(processes, before, strict=True)
            ]
            most = round(1 / costs[0])
            row(name, f"{rate:.0f}", *(f"{cost * 1000:.1f} ms" for cost in costs), most)

    table("Seconds a check", "Workers that one server feeds", "Checks running at once")
    for seconds in (1, 5, 20, 60):
        workers = most * seconds // 2 // SLOTS
        row(seconds, f"{workers:,}", f"{workers * SLOTS:,}")


TRIALS = {"latency": latency, "scaling": scaling, "ceiling": ceiling}


@click.command(help=__doc__)
@click.argument("trials", nargs=-1, type=click.Choice(list(TRIALS)))
def main(trials: tuple[str, ...]) -> None:
    click.echo(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", err=True)
    with tempfile.TemporaryDirectory() as scratch, Temporal(scratch) as temporal:
        for name in trials or TRIALS:
            (folder := Path(scratch, name)).mkdir()
            TRIALS[name](folder, temporal)


if __name__ == "__main__":
    main()
