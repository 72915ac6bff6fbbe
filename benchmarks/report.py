"""Figures as text: for the terminal, and as the tables of docs/performance.md."""

from pathlib import Path
from statistics import median

from benchmarks.chart import chart
from benchmarks.figures import APART, BACK_TO_BACK, ONCE, Figures, Row, duration, p95
from benchmarks.targets import targets

_BEGIN, _END = "<!-- figures -->", "<!-- /figures -->"


def _lines(row: Row) -> list[list[str]]:
    """A name, then its figure when rested and its figure back to back."""

    def cell(times: list[float] | None) -> str:
        if not times:
            return ""
        return duration(median(times)) + (f" ({duration(p95(times))}, n={len(times)})" if times[1:] else "")

    rested = row.seconds.get(APART, {}) | row.seconds.get(ONCE, {})
    bursts = row.seconds.get(BACK_TO_BACK, {})
    lines = [
        [name, cell(rested[name]), cell(bursts.get(name))]
        for name in sorted(rested, key=lambda name: median(rested[name]))
    ]
    lines += [[name, f"{round(amount, 1):g} {row.unit}", ""] for name, amount in row.amounts.items()]
    return lines + [[name, "didn't work", ""] for name in row.problems]


def for_terminal(name: str, row: Row) -> str:
    lines = [f"\n{row.title:<44}{APART:<30}{BACK_TO_BACK}"]
    lines += [f"  {who:<42}{rested:<30}{burst}".rstrip() for who, rested, burst in _lines(row)]
    lines += [
        f"  {verdict.upper()}: {target}: {measured}" for target, measured, verdict in targets(name, row)
    ]
    lines += [f"  {who} didn't work: {problem}" for who, problem in row.problems.items()]
    return "\n".join(lines)


def _table(header: list[str], groups: dict[str, list]) -> str:
    lines = [header, ["---"] * len(header)]
    lines += [["" if n else title, *line] for title, group in groups.items() for n, line in enumerate(group)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def publish(figures: Figures, docs: Path) -> None:
    rows = figures.rows
    parts = [
        f"Measured on {figures.machine}.",
        "![Median time to a verdict, for each contender](images/performance.svg)",
        _table(["Work", "Target", "Measured", ""], {r.title: targets(name, r) for name, r in rows.items()}),
        "Times are medians, with the 95th percentile and the number of samples in brackets.",
        _table(["Work", "", "Figure", "Back to back"], {row.title: _lines(row) for row in rows.values()}),
    ]
    page = docs / "performance.md"
    head, rest = page.read_text().split(_BEGIN)
    page.write_text("\n\n".join([head + _BEGIN, *parts, _END + rest.split(_END)[1]]))
    (docs / "images").mkdir(exist_ok=True)
    (docs / "images/performance.svg").write_text(chart(figures))
