from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from patchgate.cli.looping import PATH, default_folder, job_options, models, print_endings, say
from patchgate.cli.signals import exit_on_signals
from patchgate.errors import InvalidRequest, PatchgateError
from patchgate.extras import require_extra
from patchgate.printable import printable

if TYPE_CHECKING:
    from patchgate.loop.models.fallbacks import Fallbacks
    from patchgate.loop.watch.history import History


@click.command()
@job_options(rounds=1)
@click.option("--cron", metavar="EXPR", help="Stay, and tick at these local times.")
@click.option("--once", is_flag=True, help="Tick now and exit, for a crontab or a systemd timer.")
@click.option("--show", is_flag=True, help="Print the history, jobs against time.")
@click.option("--history", "folder", type=PATH, metavar="DIR", help="Default: in the data folder.")
@click.option(
    "--webhook",
    envvar="PATCHGATE_WEBHOOK",
    metavar="URL",
    help="Gets each alert. Default: PATCHGATE_WEBHOOK.",
)
@click.pass_context
def watch(
    context: click.Context,
    /,
    cron: str | None,
    once: bool,
    show: bool,
    folder: Path | None,
    model_timeout: int,
    **arguments: Any,
) -> None:
    """Run JOBS on a schedule, and alert once when a model gets worse.

    \b
    Examples:
      patchgate watch jobs.json --cron "0 * * * *" --history history
      patchgate watch jobs.json --show --history history

    \b
    Exit status of --once:
      0 no news    1 an alert    2 bad usage
      5 the baseline isn't green    6 the model or the gate is down
    """
    from patchgate.loop.jobs import read_jobs
    from patchgate.loop.models.settings import is_web_address
    from patchgate.loop.watch.history import History
    from patchgate.loop.watch.view import view

    if (cron is not None) + once + show != 1:
        raise click.UsageError("Give one of --cron, --once and --show.")
    history = History(folder or default_folder("watches", arguments["jobs_file"], arguments["repo"]))
    if show:
        if not (reports := history.latest(max(20, shutil.get_terminal_size().columns - 40))):
            raise InvalidRequest(
                f"{history.folder} holds no ticks. Give the --history or --repo of the watch."
            )
        print(view(reports))
        return

    require_extra("loop", "cronsim", "prometheus_client")
    from patchgate.loop.watch.schedule import next_time, wait_until

    if arguments["webhook"] and not is_web_address(arguments["webhook"]):
        raise click.UsageError("The webhook must be an http:// or https:// address.")
    read_jobs(arguments["jobs_file"])
    asked = models(model_timeout)
    exit_on_signals()
    if cron is None:
        context.exit(_tick(history, asked, **arguments))
    while True:
        say(f"Next tick: {(moment := next_time(cron))}")
        wait_until(moment)
        try:
            _tick(history, asked, **arguments)
        except (PatchgateError, OSError) as error:
            say(f"This tick failed: {error}")


def _tick(
    history: History,
    asked: Fallbacks,
    *,
    jobs_file: Path,
    repo: Path,
    gate: Path | None,
    ledger: Path | None,
    server: str | None,
    webhook: str | None,
    **limits: Any,
) -> int:
    from patchgate import Client
    from patchgate.loop.disk import Busy, holding
    from patchgate.loop.jobs import read_jobs
    from patchgate.loop.journal import Journal, new_run
    from patchgate.loop.referee import Referee
    from patchgate.loop.rounds import Limits, Loop
    from patchgate.loop.watch.alerts import deliver, write_metrics
    from patchgate.loop.watch.tick import tick

    try:
        with holding(history.folder), Client(server) as client:
            referee = Referee(client, repo, gate, no_cache=True)
            journal = Journal(history.folder, new_run(), ledger or history.folder / "ledger.jsonl")
            loop = Loop(referee, asked, journal, Limits(**limits), say, resumable=False)
            report, endings = tick(loop, read_jobs(jobs_file), history, hooked=bool(webhook))
            write_metrics(history, report)
            if webhook:
                deliver(history, webhook, say)
    except Busy:
        say("The last tick is still running, so this one is skipped.")
        return 0
    say(f"Report: {journal.folder / 'report.json'}")
    print_endings(endings)
    for change in report.changes:
        print(f"ALERT: {printable(change, one_line=True)}", flush=True)
    found = {report.baseline, *(ending.outcome for ending in endings)}
    return 1 if report.changes else 6 if found & {"error", "unanswered"} else 5 if "blocked" in found else 0
