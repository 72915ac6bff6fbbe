"""Lays out the charts of verdicts and of latency. Coordinates are percentages of the plot, from its top left."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from patchgate.checks import Check
from patchgate.results import Verdict

_FEWEST_BARS, _MOST_BARS = 12, 40
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400)


@dataclass(frozen=True, slots=True)
class Bar:
    verdict: Verdict
    count: int
    x: float
    y: float
    height: float


@dataclass(frozen=True, slots=True)
class Dot:
    check: Check
    seconds: float
    x: float
    y: float


@dataclass(frozen=True, slots=True)
class Chart:
    start: float
    end: float
    step: float
    """The seconds that one bar stands for."""
    bar_width: float
    bars: list[Bar]
    count_ticks: list[tuple[int, float]]
    dots: list[Dot]
    latency_ticks: list[tuple[float, float]]
    totals: Counter[Verdict]
    median: float
    slowest_twentieth: float


def chart_of(checks: Sequence[Check]) -> Chart | None:
    done = [(check, check.verdict) for check in checks if check.verdict]
    if not done:
        return None
    first, last = (pick(check.submitted_at for check, _ in done) for pick in (min, max))
    least = (last - first) / (_MOST_BARS - 1)
    step = next((step for step in _STEPS if step >= least), math.ceil(least / 86400) * 86400)
    end = (last // step + 1) * step
    start = min(first // step * step, end - _FEWEST_BARS * step)

    def across(moment: float) -> float:
        return (moment - start) / (end - start) * 100

    slots: dict[float, Counter[Verdict]] = {}
    for check, verdict in done:
        slots.setdefault(check.submitted_at // step * step, Counter())[verdict] += 1
    top = 2 * math.ceil(max(slot.total() for slot in slots.values()) / 2)
    bars = []
    for moment, slot in slots.items():
        y = 100.0
        for verdict in reversed(Verdict):
            if count := slot[verdict]:
                y -= (height := count / top * 100)
                bars.append(Bar(verdict, count, across(moment), y, height))

    # A clock that was set back can make a time negative, and the scale is logarithmic.
    times = [max(check.finished_at - check.submitted_at, 0.001) for check, _ in done]
    low = math.floor(math.log10(min(times)))
    high = max(math.ceil(math.log10(max(times))), low + 1)

    def down(seconds: float) -> float:
        return (high - math.log10(seconds)) / (high - low) * 100

    return Chart(
        start,
        end,
        step,
        bar_width=80 * step / (end - start),
        bars=bars,
        count_ticks=[(top, 0), (top // 2, 50), (0, 100)],
        dots=[
            Dot(check, seconds, across(check.submitted_at), down(seconds))
            for (check, _), seconds in zip(done, times, strict=True)
        ],
        latency_ticks=[(10.0**power, down(10.0**power)) for power in range(low, high + 1)],
        totals=Counter(verdict for _, verdict in done),
        median=statistics.median(times),
        slowest_twentieth=sorted(times)[math.ceil(0.95 * len(times)) - 1],
    )
