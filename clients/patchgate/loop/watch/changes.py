"""Decides what deserves an alert. Each function also notes what it saw, so that it says a thing only once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from patchgate.loop.rounds import Ending
from patchgate.loop.watch.history import Memory

_LISTED = 5


def baseline_changes(memory: Memory, outcomes: Mapping[str, bool]) -> Iterator[str]:
    if broken := _broken(memory, "baseline", outcomes):
        yield f"the repo itself passed and now fails {broken}"


def job_changes(memory: Memory, ending: Ending) -> Iterator[str]:
    if not (ending.last and (ruling := ending.last.ruling)):
        return
    # A fix that leaves the baseline as red as it was is `inconclusive` to the gate, but it is the model's miss.
    missed = (
        ending.job.expect_fix and ending.outcome == "inconclusive" and ruling.codes == ["baseline_failed"]
    )
    if not (missed or ending.outcome in ("pass", "review", "fail", "rejected")):
        return
    # A fallback is compared only with itself: that it is weaker than a model that is down is no news.
    subject = f"{ending.job.fingerprint} by {ending.last.reply.source}"
    cases = _broken(memory, subject, ruling.cases or {})
    if _broken(memory, subject, {"job": ruling.accepted}):
        yield f"job {ending.job.id} was green and is now {ending.outcome} ({ending.note})"
    elif cases:
        yield f"job {ending.job.id} passed and now fails {cases}"


def model_changes(memory: Memory, endings: Sequence[Ending]) -> Iterator[str]:
    returned: dict[str, set[str]] = {}
    for ending in endings:
        if ending.last and (reply := ending.last.reply).model_returned:
            returned.setdefault(reply.source, set()).add(reply.model_returned)
    for source, names in returned.items():
        before = memory.models.setdefault(source, sorted(names))
        if new := names.difference(before):
            memory.models[source] = sorted(names)
            yield f"{source} returned {', '.join(before)} and now returns {', '.join(sorted(new))}"


def _broken(memory: Memory, subject: str, outcomes: Mapping[str, bool]) -> str:
    broken = [
        name for name, passed in outcomes.items() if not passed and memory.passing.get(f"{subject}/{name}")
    ]
    memory.passing.update((f"{subject}/{name}", passed) for name, passed in outcomes.items())
    more = len(broken) - _LISTED
    return ", ".join(broken[:_LISTED]) + (f" and {more} more" if more > 0 else "")
