"""Runs the collector in the background, for a server or a worker."""

from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Protocol

from patchgate_runner.chores import repeating
from patchgate_runner.collecting import Hoard, collect, default_budget
from patchgate_runner.machine import Machine
from patchgate_runner.storage.downloads import Downloads
from patchgate_runner.storage.images import ImageTable

_COLLECT_SECONDS = 60
_NOTE_SECONDS = 2


class Work(Protocol):
    def idle(self) -> AbstractContextManager[bool]: ...

    def oldest(self) -> float | None: ...


def keep_house(
    stack: ExitStack,
    home: Path,
    budget: int | None,
    weights: dict[Hoard, float],
    machine: Machine | None,
    work: Work,
) -> None:
    """A machine's images and downloads join `weights`, and the budget is divided in proportion."""
    if machine:
        images = ImageTable(home / "data" / "images.sqlite", machine.engine, machine.sandbox.images_used)
        stack.enter_context(closing(images))
        stack.enter_context(repeating(images.note, _NOTE_SECONDS))
        weights = {images: 0.45, Downloads(home / "environments", work.idle): 0.15, **weights}
    shares = {hoard: weight / sum(weights.values()) for hoard, weight in weights.items()}
    most = budget or default_budget(home)
    stack.enter_context(repeating(lambda: collect(shares, most, work.oldest()), _COLLECT_SECONDS))
