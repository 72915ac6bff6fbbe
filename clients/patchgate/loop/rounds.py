"""Works through jobs: ask, judge, feed back, and ask again."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from patchgate import PatchgateError, Verdict
from patchgate.loop.jobs import Job
from patchgate.loop.journal import Journal, Round
from patchgate.loop.ledger import Row
from patchgate.loop.models.fallbacks import Fallbacks, Unanswered
from patchgate.loop.models.model import Conversation
from patchgate.loop.prompts import first_prompt
from patchgate.loop.referee import Referee, Ruling

_CUT_OFF = Ruling(
    Verdict.REJECTED, ["cut_off"], "Your reply was cut off, so none of it was used. Send a shorter one."
)


@dataclass(frozen=True, slots=True)
class Limits:
    """For each job."""

    rounds: int
    tokens: int
    seconds: float
    allow_unknown_usage: bool


@dataclass(slots=True)
class Ending:
    job: Job
    outcome: str = "unanswered"
    """The last round's verdict; or `unanswered`, `blocked` by the baseline, or in a watch `obsolete`."""
    note: str = ""
    rows: list[Row] = field(default_factory=list)
    last: Round | None = None
    patch: Path | None = None


@dataclass(slots=True)
class Loop:
    referee: Referee
    models: Fallbacks
    journal: Journal
    limits: Limits
    say: Callable[[str], object]
    resumable: bool = True
    _halted: bool = False

    def work(self, jobs: Sequence[Job]) -> Iterator[Ending]:
        # All of them first, so that a mistake in the last job is found before the first is paid for.
        prompts = [first_prompt(job, self.referee.snapshot) for job in jobs]
        for job, prompt in zip(jobs, prompts, strict=True):
            ending = Ending(job)
            self._play(ending, prompt)
            ending.patch = self.journal.keep_patch(job, ending.last.ruling if ending.last else None)
            yield ending

    def _play(self, ending: Ending, prompt: str) -> None:
        job = ending.job
        conversation: Conversation = [("user", prompt)]
        for number in range(1, self.limits.rounds + 1):
            played = self.journal.load(job, number)
            if not (played and played.row):
                played = self._round(ending, number, conversation, played)
            if not (played and played.ruling and played.row):
                return
            self.journal.enter(played.row)
            ending.rows.append(played.row)
            ending.last, ending.outcome = played, played.ruling.verdict
            ending.note = ", ".join(played.ruling.codes)
            if played.snapshot != self.referee.snapshot.digest:
                ending.note = _and(ending.note, "judged before the repo last changed")
            if played.ruling.accepted or played.ruling.verdict == Verdict.ERROR:
                return
            # Some endpoints refuse an empty message.
            attempt = played.reply.text.encode(errors="replace").decode().strip() or "(no reply)"
            again = "None of that was applied. Reply again in full, against the files as first shown."
            feedback = f"{played.ruling.feedback}\n\n{again}"
            conversation = [("user", prompt), ("assistant", attempt), ("user", feedback)]

    def _round(
        self, ending: Ending, number: int, conversation: Conversation, paid: Round | None
    ) -> Round | None:
        """Plays a round, or the rest of one. If it can't, `ending` says why."""
        job = ending.job
        if not self.referee.can_judge(job):
            ending.outcome, ending.note = "blocked", "the baseline isn't green"
            return None
        if paid is None or self._lacks_usage(paid):
            paid = self._ask(ending, conversation)
            if paid is None:
                return None
            self.journal.store(job, number, paid)
        if self._lacks_usage(paid):
            raise PatchgateError(
                f"{paid.reply.source} reported no token usage, so neither the ledger nor the token limit can "
                "count it. Pass --allow-unknown-usage to record it as unknown."
            )
        played = self._judge(job, number, paid)
        assert played.ruling
        self.say(f"{job.id}, round {number}: {_and(played.ruling.verdict, ', '.join(played.ruling.codes))}")
        if played.ruling.verdict == Verdict.ERROR:
            self.say(played.ruling.feedback)
            self._halted = True
            if self.resumable:
                ending.outcome, ending.note = Verdict.ERROR, "the gate failed; run again to judge the reply"
                return None
        self.journal.store(job, number, played)
        return played

    def _ask(self, ending: Ending, conversation: Conversation) -> Round | None:
        seconds = self.limits.seconds - sum(row.wall_seconds or 0 for row in ending.rows)
        if self._halted:
            ending.outcome, ending.note = "unanswered", "not asked, after the failure above"
        elif sum(row.tokens or 0 for row in ending.rows) >= self.limits.tokens:
            ending.note = _and(ending.note, "token limit reached")
        elif seconds <= 0:
            ending.note = _and(ending.note, "time limit reached")
        else:
            start = time.monotonic()
            try:
                return Round(self.models.ask(conversation, start + seconds), time.monotonic() - start)
            except Unanswered as silence:
                self._halted = silence.down
                ending.outcome, ending.note = "unanswered", str(silence)
        return None

    def _judge(self, job: Job, number: int, paid: Round) -> Round:
        reply, start = paid.reply, time.monotonic()
        # What is left of a reply that was cut off may well apply, and even pass.
        ruling = (
            _CUT_OFF if reply.cut_off else self.referee.judge(job, reply.text, f"{job.id}, round {number}")
        )
        gate_seconds = time.monotonic() - start
        row = Row(
            task=job.id,
            round=number,
            exit_code=Verdict(ruling.verdict).exit_code,
            verdict=ruling.verdict,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
            model_returned=reply.model_returned,
            gate_seconds=round(gate_seconds, 3),
            wall_seconds=round(paid.model_seconds + gate_seconds, 3),
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
            check_id=ruling.check_id,
            run=self.journal.run,
        )
        return replace(paid, snapshot=self.referee.snapshot.digest, ruling=ruling, row=row)

    def _lacks_usage(self, paid: Round) -> bool:
        return paid.reply.usage_withheld and not self.limits.allow_unknown_usage


def _and(*parts: str) -> str:
    return "; ".join(filter(None, parts))
