from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from patchgate.cli.looping import PATH, default_folder, job_options, models, print_endings, say
from patchgate.cli.signals import exit_on_signals
from patchgate.printable import printable

# Worst first.
_STATUSES = {
    "error": 6,
    "unanswered": 6,
    "fail": 1,
    "rejected": 1,
    "inconclusive": 5,
    "blocked": 5,
    "review": 3,
    "pass": 0,
}


@click.command()
@job_options(rounds=3)
@click.option("--out", type=PATH, metavar="DIR", help="For patches and replies. Default: in the data folder.")
@click.option("--fresh", is_flag=True, help="Start a new run in place of resuming the last.")
@click.pass_context
def loop(
    context: click.Context,
    /,
    jobs_file: Path,
    repo: Path,
    gate: Path | None,
    ledger: Path | None,
    out: Path | None,
    fresh: bool,
    model_timeout: int,
    server: str | None,
    **limits: Any,
) -> None:
    """Ask a model for each change in JOBS, judge it, and feed failures back.

    Accepted patches are saved, and the repo is left as it is. The same command resumes an interrupted loop.

    \b
    Example:
      export MODEL_BASE_URL=http://localhost:8080/v1 MODEL_NAME=coder
      patchgate loop jobs.json --repo app --out results

    \b
    Exit status:
      0 all passed     1 some job failed     2 bad usage
      3 some need review    5 the gate can't tell    6 the model or the gate is down
    """
    from patchgate import Client, Verdict
    from patchgate.cli.report import render
    from patchgate.loop.disk import holding, write_whole
    from patchgate.loop.jobs import read_jobs
    from patchgate.loop.journal import Journal, new_run
    from patchgate.loop.referee import Referee
    from patchgate.loop.rounds import Limits, Loop

    jobs, asked = read_jobs(jobs_file), models(model_timeout)
    out = out or default_folder("loops", jobs_file, repo, gate, ledger)
    ledger = ledger or out / "ledger.jsonl"
    exit_on_signals()
    with holding(out), Client(server) as client:
        referee = Referee(client, repo, gate)
        if not referee.green:
            say(f"The baseline isn't green.\n{click.unstyle(render(referee.baseline))}")
        last_run = out / "last-run"
        if resuming := last_run.exists() and not fresh:
            say("Resuming the last run. --fresh starts a new one.")
        else:
            write_whole(last_run, new_run().encode())
        journal = Journal(out, last_run.read_text().strip(), ledger, resuming=resuming)
        journal.bind(referee.terms)
        endings = list(Loop(referee, asked, journal, Limits(**limits), say).work(jobs))
    print_endings(endings)
    print(printable(f"\nPatches and replies: {journal.folder}\nLedger: {ledger}"))
    found = {ending.outcome for ending in endings} | {referee.baseline.verdict} & {Verdict.ERROR}
    context.exit(next(status for outcome, status in _STATUSES.items() if outcome in found))
