"""What every contender answers."""

import subprocess
import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.workloads import Change


class Attempt(NamedTuple):
    seconds: float
    passed: bool
    output: str


Judge = Callable[[Change], Attempt]


class Unfit(Exception):
    """A contender doesn't work, or gave the wrong answer."""


def run(command: list[str], stdin: str = "", **options) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace", **options)


def timed(process: Callable[[], subprocess.CompletedProcess[str]]) -> Attempt:
    start = time.perf_counter()
    done = process()
    seconds = time.perf_counter() - start
    if done.returncode not in (0, 1):
        raise Unfit(f"exit status {done.returncode}: {(done.stdout + done.stderr)[-2000:]}")
    return Attempt(seconds, done.returncode == 0, done.stdout + done.stderr)


def seconds_of(attempt: Attempt, *, passed: bool = True) -> float:
    if attempt.passed != passed:
        wrong = "failed a harmless" if passed else "passed a breaking"
        raise Unfit(f"it {wrong} patch: {attempt.output[-2000:]}")
    return attempt.seconds
