"""Keeps what a runner stores within its disk budget."""

import logging
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

logger = logging.getLogger(__name__)

GRACE_SECONDS = 600
"""How long an upload may wait for its check, and a result for its caller."""

_GIB = 1 << 30


class Hoard(Protocol):
    def size(self) -> int: ...

    def trim(self, most: int, needed_since: float, /) -> None:
        """Drops the oldest until `most` bytes are left, but nothing that has been used since `needed_since`."""


def default_budget(home: Path) -> int:
    return min(20 * _GIB, max(2 * _GIB, shutil.disk_usage(home).total // 4))


def collect(hoards: Mapping[Hoard, float], budget: int, oldest_check: float | None) -> None:
    """Each hoard comes with its share of the budget, which binds it only once the whole is overdrawn.

    `oldest_check` is when the oldest unfinished check was submitted.
    """
    needed_since = min(time.time(), oldest_check or time.time()) - GRACE_SECONDS
    sizes = {hoard: hoard.size() for hoard in hoards}
    if (before := sum(sizes.values())) <= budget:
        return
    for hoard, share in hoards.items():
        if sizes[hoard] > share * budget:
            hoard.trim(
                int(0.8 * share * budget), needed_since
            )  # with room to spare, or it would trim again at once
    after = sum(hoard.size() for hoard in hoards)
    logger.info(
        "collected %d MiB, and %d of %d MiB are in use",
        max(0, before - after) >> 20,
        after >> 20,
        budget >> 20,
    )
