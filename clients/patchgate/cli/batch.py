"""Judges many patches: a line for each as it finishes, a progress bar, and a table at the end."""

from __future__ import annotations

import sys
import threading
from collections import Counter, defaultdict
from contextlib import closing
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from patchgate.checks import Log
from patchgate.cli.log_lines import LogLines
from patchgate.cli.outputs import Outputs
from patchgate.cli.patches import Source
from patchgate.client import Client
from patchgate.printable import printable
from patchgate.results import Result, Verdict

_WIDTH = max(map(len, Verdict))


def check_batch(
    client: Client, sources: list[Source], outputs: Outputs, arguments: dict[str, Any], *, verbose: bool
) -> Verdict:
    """Returns the worst verdict."""
    verdicts: Counter[Verdict] = Counter()
    codes: dict[Verdict, Counter[str]] = defaultdict(Counter)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=verbose or not sys.stderr.isatty(),
    )
    task = bar.add_task("", total=len(sources))
    patches = ((source.label, source.read()) for source in sources)
    lines, lock = LogLines(sys.stderr), threading.Lock()

    def show(label: str, piece: Log) -> None:
        with lock:
            lines.add(piece, label)

    checks = client.check_many(patches=patches, on_log=show if verbose else None, **arguments)
    with closing(checks) as results, bar:
        for result in results:
            verdicts[result.verdict] += 1
            codes[result.verdict].update({reason.code for reason in result.reasons})
            line = outputs.take(result, one_of_many=True) or _line(result)
            if outputs.form == "markdown":
                console.out(line, highlight=False)
            elif sys.stdout.isatty() and not bar.disable:
                console.out(line, highlight=False)  # above the bar
            else:
                print(line, flush=True)
            bar.advance(task)
    lines.end()

    table = [f"{'verdict':{_WIDTH}}  patches  reasons"]
    for verdict in filter(verdicts.get, reversed(Verdict)):
        reasons = ", ".join(f"{code} {count}" for code, count in codes[verdict].most_common())
        table.append(f"{verdict:{_WIDTH}}  {verdicts[verdict]:7}  {reasons}".rstrip())
    print(printable("\n".join(["", *table])), file=sys.stderr if outputs.form else sys.stdout)
    return min(verdicts, key=lambda verdict: verdict.rank)


def _line(result: Result) -> str:
    why = [f"{reason.code}: {reason.message}".partition("\n")[0] for reason in result.reasons[:1]]
    return printable("  ".join([f"{result.verdict.upper():{_WIDTH}}", result.label, *why]), one_line=True)
