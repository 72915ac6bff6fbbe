"""Waits for the times that a cron expression names, in local time."""

from __future__ import annotations

import time
from datetime import datetime

from cronsim import CronSim, CronSimError

from patchgate.errors import InvalidRequest

_LONGEST_NAP_SECONDS = 30


def next_time(cron: str) -> datetime:
    try:
        return next(CronSim(cron, datetime.now()))
    except (CronSimError, StopIteration) as error:
        raise InvalidRequest(
            f'--cron {cron!r} names no time: {str(error) or "it never comes"}. Every hour is "0 * * * *".'
        ) from None


def wait_until(moment: datetime) -> None:
    """In naps, because the clock may be set, or the machine suspended, meanwhile."""
    while (left := (moment - datetime.now()).total_seconds()) > 0:
        time.sleep(min(left, _LONGEST_NAP_SECONDS))
