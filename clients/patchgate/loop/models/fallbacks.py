"""Asks the first model that is ready, waits where told to, and moves down the list when one gives out."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from patchgate.loop.models.model import Conversation, Model, NoReply, Reply, Trouble

_TRIES = 3
_WORTH_WAITING_SECONDS = 20
_REST_SECONDS = 60


class Unanswered(Exception):
    def __init__(self, message: str, *, down: bool) -> None:
        super().__init__(message)
        self.down = down
        """Another prompt would fare no better."""


class Fallbacks:
    def __init__(self, models: Sequence[Model], seconds: float, say: Callable[[str], object]) -> None:
        self._models = models
        self._seconds = seconds
        self._say = say
        self._ready_at = [0.0] * len(models)

    def ask(self, conversation: Conversation, deadline: float) -> Reply:
        """`deadline` is on the monotonic clock. Raises Unanswered."""
        tries = dict.fromkeys(range(len(self._models)), 0)
        failures: dict[str, NoReply] = {}
        while tries:
            soon = min(time.monotonic() + _WORTH_WAITING_SECONDS, deadline)
            index = min(tries, key=lambda index: max(self._ready_at[index], soon))
            model, wait = self._models[index], max(0, self._ready_at[index] - time.monotonic())
            left = deadline - time.monotonic() - wait
            if left <= 0:
                rest = (
                    f"{model.name} can't be asked for {wait:.0f} s, which is past " if wait else "it reached "
                )
                raise Unanswered(f"{rest}the job's time limit", down=wait > _REST_SECONDS)
            if wait:
                self._say(f"waiting {wait:.0f} s for {model.name}")
                time.sleep(wait)
            try:
                return model.ask(conversation, min(self._seconds, left))
            except NoReply as failure:
                self._say(f"{model.name}: {failure}")
                failures[model.name] = failure
                tries[index] += 1
                pause = 0.5 * 2 ** tries[index]
                if failure.trouble is not Trouble.PASSING or tries[index] == _TRIES:
                    del tries[index]
                    pause = 0 if failure.trouble is Trouble.THIS_PROMPT else _REST_SECONDS
                if failure.retry_after is not None:
                    pause = failure.retry_after
                self._ready_at[index] = time.monotonic() + pause
        raise Unanswered(
            "; ".join(f"{name}: {failure}" for name, failure in failures.items()),
            down=all(failure.trouble is not Trouble.THIS_PROMPT for failure in failures.values()),
        )
