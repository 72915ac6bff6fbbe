"""One tick: run the jobs afresh, compare with what was seen before, and record it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime

from patchgate.loop.jobs import Job
from patchgate.loop.referee import Referee, outcomes
from patchgate.loop.rounds import Ending, Loop
from patchgate.loop.watch.alerts import alert_of
from patchgate.loop.watch.changes import baseline_changes, job_changes, model_changes
from patchgate.loop.watch.history import History, Memory, Report


def tick(loop: Loop, jobs: Sequence[Job], history: History, *, hooked: bool) -> tuple[Report, list[Ending]]:
    """If `hooked`, an alert is queued for the webhook."""
    began, memory, referee = datetime.now(UTC), history.recall(), loop.referee
    standings = {job: _standing(job, memory, referee) for job in jobs}
    worked = {
        ending.job: ending for ending in loop.work([j for j in jobs if standings[j] != "already_applied"])
    }
    endings = [worked.get(job) or Ending(job, "obsolete", "already_applied") for job in jobs]
    for ending in worked.values():
        ruling = ending.last and ending.last.ruling
        if ruling and ruling.accepted:
            memory.accepted[ending.job.fingerprint] = ruling.diff
            memory.mended_baseline[ending.job.fingerprint] = not referee.green
        # While the last accepted diff still applies, a reply that seems applied is merely wrong.
        elif ruling and ruling.codes == ["already_applied"] and standings[ending.job]:
            ending.outcome = "obsolete"

    changes = [
        *baseline_changes(memory, outcomes(referee.baseline)),
        *(change for ending in endings for change in job_changes(memory, ending)),
        *model_changes(memory, endings),
    ]
    lines = {
        ending.job.id: {
            "outcome": ending.outcome,
            "why": ending.note,
            "model_returned": ending.rows[-1].model_returned if ending.rows else None,
            "check_id": ending.rows[-1].check_id if ending.rows else None,
        }
        for ending in endings
    }
    report = Report(
        loop.journal.run, began.isoformat(timespec="seconds"), referee.baseline.verdict, lines, changes
    )
    if changes:
        memory.alerts += 1
        memory.undelivered += [alert_of(report)] * hooked
    history.add(report)
    history.remember(memory)
    return report, endings


def _standing(job: Job, memory: Memory, referee: Referee) -> str:
    """Why the job's last accepted diff no longer applies, or "" if it does."""
    if job.fingerprint not in memory.accepted:
        return "none"
    if job.expect_fix and memory.mended_baseline[job.fingerprint] and referee.green:
        return "already_applied"
    return referee.standing(memory.accepted[job.fingerprint])
