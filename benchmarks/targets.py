"""What each row aims for, and whether the medians reach it."""

from collections.abc import Callable
from statistics import median

from benchmarks.contenders.containers import PEERS
from benchmarks.figures import APART, Row
from benchmarks.rows.large_repo import LARGE, SMALL
from benchmarks.workloads import SUITES

Measure = Callable[[Row], tuple[str, bool]]


def _median(row: Row, name: str) -> float:
    return median(row.seconds[APART][name])


def _fastest(row: Row, names: tuple[str, ...]) -> str:
    present = [name for name in names if name in row.seconds[APART]]
    return min(present, key=lambda name: _median(row, name), default=names[0])


def _sooner(times: float, than: tuple[str, ...], ours: str = "patchgate") -> Measure:
    def measure(row: Row) -> tuple[str, bool]:
        other = _fastest(row, than)
        ratio = _median(row, other) / _median(row, ours)
        return f"{ratio:.2f}x" + (f" ({other})" if len(than) > 1 else ""), ratio >= times

    return measure


def _within(times: float, of: str) -> Measure:
    def measure(row: Row) -> tuple[str, bool]:
        ratio = _median(row, "patchgate") / _median(row, of)
        return f"{ratio:.2f}x", ratio <= times

    return measure


def _lead(row: Row) -> tuple[str, bool]:
    other = _fastest(row, PEERS)
    lead = _median(row, other) - _median(row, "patchgate")
    return f"{lead:.2f} s ({other})", lead >= 0.25


def _memory(row: Row) -> tuple[str, bool]:
    growth = row.amounts[LARGE] - row.amounts[SMALL]
    return f"{growth:+.0f} MB", growth < 27


def _rate(row: Row) -> tuple[str, bool]:
    other = max(PEERS, key=lambda name: row.amounts.get(name, 0))
    ratio = row.amounts["patchgate"] / row.amounts[other]
    return f"{ratio:.2f}x ({other})", ratio >= 1.4


_HOST, _DOCKER = ("no-sandbox",), ("docker-run",)
_SUITE = {"Sooner than no sandbox": _sooner(1, _HOST), "0.25 s sooner than the fastest container peer": _lead}
_TARGETS: dict[str, dict[str, Measure]] = {
    "no-op": {"10x sooner than the fastest container peer": _sooner(10, PEERS)},
    "small": {
        "4x sooner than the fastest container peer": _sooner(4, PEERS),
        "2x sooner than no sandbox": _sooner(2, _HOST),
        "The CLI 1.7x sooner than `docker run`": _sooner(1.7, _DOCKER, ours="patchgate-cli"),
    },
    **dict.fromkeys(SUITES, _SUITE),
    "cachetools": _SUITE | {"2x sooner than the fastest container peer": _sooner(2, PEERS)},  # the shortest
    "fail-fast": {
        "5x sooner than the whole suite": _sooner(5, ("whole suite, patchgate", "whole suite, no-sandbox"))
    },
    "repeated": {"20x sooner than `docker run`": _sooner(20, _DOCKER)},
    "large-repo": {
        "Within 3x of `git status`": _within(3, "git status"),
        "The runner grows by under a tenth of 270 MB more in the files": _memory,
    },
    "golden": {"Within 1.2x of a plain loop": _within(1.2, "no-sandbox")},
    "sustained": {"1.4x the fastest container peer's rate": _rate},
}


def targets(name: str, row: Row) -> list[tuple[str, str, str]]:
    """Each target, what was measured, and whether that meets it."""
    found = []
    for target, measure in _TARGETS.get(name, {}).items():
        try:
            measured, met = measure(row)
            found.append((target, measured, "met" if met else "missed"))
        except KeyError:
            found.append((target, "", "not measured"))
    return found
