"""Gets contenders ready for a workload, and times them in turns, so that a change in the host's load hits all."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.contenders import containers
from benchmarks.contenders.attempt import Judge, Unfit, seconds_of
from benchmarks.contenders.host import Checkout
from benchmarks.contenders.ours import Patchgate
from benchmarks.figures import APART, BACK_TO_BACK, Row
from benchmarks.workloads import Workload

CONTENDERS = ("patchgate", "patchgate-cli", "no-sandbox", *containers.PEERS)
PAUSE = 1


@dataclass(frozen=True)
class Options:
    scratch: Path
    contenders: tuple[str, ...]
    rounds: int | None


class Race:
    def __init__(self, row: Row, workload: Workload) -> None:
        self.row, self.workload = row, workload
        self.judges: dict[str, Judge] = {}

    @contextmanager
    def excusing(self, name: str) -> Iterator[None]:
        """A contender that goes wrong loses its figures, and the row says why."""
        try:
            yield
        except Unfit as error:
            self.row.problems[name] = str(error)
            self.judges.pop(name, None)
            for times in self.row.seconds.values():
                times.pop(name, None)

    def enter(self, name: str, judge: Judge) -> None:
        """Warms the contender up, and sees that it tells a breaking patch from a harmless one."""
        with self.excusing(name):
            if self.workload.mistake:
                seconds_of(judge(self.workload.breaking()), passed=False)
            seconds_of(judge(self.workload.harmless()))
            self.judges[name] = judge

    def apart(self, rounds: int) -> None:
        order = random.Random(0)
        for _ in range(rounds):
            for name in order.sample(list(self.judges), len(self.judges)):
                change = self.workload.harmless()
                time.sleep(PAUSE)
                with self.excusing(name):
                    self.row.add(APART, name, seconds_of(self.judges[name](change)))

    def back_to_back(self, rounds: int) -> None:
        """In a burst for each, since another's turn would be a rest. Cleaning up is on the clock here."""
        for name, judge in list(self.judges.items()):
            first, *changes = (self.workload.harmless() for _ in range(rounds + 1))
            time.sleep(PAUSE)
            with self.excusing(name):
                seconds_of(judge(first))
                for change in changes:
                    start = time.perf_counter()
                    seconds_of(judge(change))
                    self.row.add(BACK_TO_BACK, name, time.perf_counter() - start)


@contextmanager
def line_up(row: Row, ours: Patchgate, options: Options, without: tuple[str, ...] = ()) -> Iterator[Race]:
    workload = ours.workload
    race = Race(row, workload)
    names = [name for name in options.contenders if name not in without]
    _, first = ours.check(workload.harmless())
    if first.verdict != "pass":
        raise Unfit(f"a harmless patch got {first.verdict}: {first.reasons}")
    with ExitStack() as stack:
        if set(names) & set(containers.PEERS):
            image = stack.enter_context(containers.derived_image(first.manifest.image, workload))

        def ready(name: str) -> Judge:
            match name:
                case "patchgate":
                    return ours.judge
                case "patchgate-cli":
                    return ours.judge_by_cli
                case "no-sandbox":
                    return Checkout(workload, options.scratch).judge
                case "docker-run":
                    return containers.docker_run(image, workload)
            return stack.enter_context(containers.library(name, image, workload))

        for name in names:
            with race.excusing(name):
                race.enter(name, ready(name))
        yield race
