"""Jobs against time, one character for each tick."""

from __future__ import annotations

from collections.abc import Sequence

from patchgate.loop.tables import table
from patchgate.loop.watch.history import Report
from patchgate.printable import printable

_MARKS = {
    "pass": ".",
    "review": "r",
    "fail": "F",
    "rejected": "R",
    "inconclusive": "?",
    "error": "E",
    "unanswered": "_",
    "blocked": "b",
    "obsolete": "o",
}


def view(reports: Sequence[Report]) -> str:
    lines = {"(baseline)": [report.baseline for report in reports]}
    for job in dict.fromkeys(job for report in reports for job in report.jobs):
        lines[job] = [report.jobs.get(job, {}).get("outcome", "") for report in reports]
    grid = table(
        *(
            (name, "".join(_MARKS.get(each, " ") for each in found), found[-1])
            for name, found in lines.items()
        ),
        ("(alerts)", "".join("!" if report.changes else " " for report in reports), ""),
    )
    shown = {outcome for found in lines.values() for outcome in found}
    legend = "   ".join(f"{mark} {outcome}" for outcome, mark in _MARKS.items() if outcome in shown)
    alerts = "\n".join(
        printable(f"{report.time}  {change}", one_line=True)
        for report in reports
        for change in report.changes
    )
    return "\n\n".join(filter(None, [f"{reports[0].time} to {reports[-1].time}", grid, legend, alerts]))
