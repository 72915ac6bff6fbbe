"""Times Patchgate beside other ways to test a patch. docs/performance.md gives the method."""

import os
import platform
import tempfile
import time
from pathlib import Path

import click
import docker

from benchmarks.contenders.attempt import Unfit, run
from benchmarks.contenders.host import BIN
from benchmarks.figures import Figures, Row
from benchmarks.race import CONTENDERS, Options
from benchmarks.report import for_terminal, publish
from benchmarks.rows import ON_REQUEST, ROWS
from benchmarks.workloads import CACHE


def machine() -> str:
    engine = "{ServerVersion} on {Driver}".format_map(docker.from_env().info())
    python, pytest = (run([str(BIN / name), "--version"]).stdout.strip() for name in ("python", "pytest"))
    return (
        f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release().split('-')[0]}, "
        f"Docker {engine}, with {python} and {pytest} on the host"
    )


@click.command(help=__doc__)
@click.option(
    "--row", "rows", multiple=True, type=click.Choice(list(ROWS)), help="Default: all but image-build."
)
@click.option("--contender", "contenders", multiple=True, type=click.Choice(CONTENDERS), help="Default: all.")
@click.option("--rounds", type=click.IntRange(1), help="Default: 2 to 7 by row, and 20 breaks.")
@click.option(
    "--json", "saved", type=Path, default=CACHE / "figures.json", help="Where the figures are saved."
)
@click.option("--keep", is_flag=True, help="Keep the saved figures, and measure only what --row names.")
@click.option("--publish", "publishing", is_flag=True, help="Write docs/performance.md's tables and chart.")
def main(
    rows: tuple[str, ...],
    contenders: tuple[str, ...],
    rounds: int | None,
    saved: Path,
    keep: bool,
    publishing: bool,
) -> None:
    if keep and not saved.exists():
        raise click.UsageError(f"There are no figures to keep in {saved}. Run without --keep first.")
    os.environ.pop("PATCHGATE_SERVER", None)
    figures = Figures.load(saved) if keep else Figures(machine())
    names = rows if rows or keep else [name for name in ROWS if name not in ON_REQUEST]
    click.echo(f"{figures.machine}; load {os.getloadavg()[0]:.1f}\nTimes: median (95th percentile, samples)")
    for name in names:
        title, measure = ROWS[name]
        row, start = Row(title), time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                measure(row, Options(Path(scratch), contenders or CONTENDERS, rounds))
            except Unfit as error:
                row = Row(title, problems={"the whole row": str(error)})
        click.echo(f"{for_terminal(name, row)}\n  (this row took {time.monotonic() - start:.0f} s)")
        measured = figures.rows | {name: row}
        figures.rows = {each: measured[each] for each in ROWS if each in measured}
        figures.save(saved)
    click.echo(f"\nThe figures are in {saved}.")
    if publishing:
        publish(Figures.load(saved), Path(__file__).parents[1] / "docs")
    if troubled := [name for name in names if figures.rows[name].problems]:
        raise click.ClickException(f"Something didn't work in: {', '.join(troubled)}. See above.")


if __name__ == "__main__":
    main()
