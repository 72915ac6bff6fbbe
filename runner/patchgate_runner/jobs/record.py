"""The state of every check, and the only place where it changes.

Whatever executes checks is handed each id and owner through `dispatch`, and answers with `start`,
then `finish` or `fail`.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from patchgate.checks import Check, CheckRequest, State
from patchgate.results import PhaseTime, Reason, Result, Verdict
from patchgate_runner import logs
from patchgate_runner.callers import Caller
from patchgate_runner.faults import Cancelled, Fault, Refused
from patchgate_runner.jobs.events import Event, EventLog, OnLeave, sequence_after
from patchgate_runner.jobs.places import Places
from patchgate_runner.progress import Progress
from patchgate_runner.storage.checks import CheckTable, Filter

logger = logging.getLogger(__name__)

_MOST_DEATHS = 5
_SUSPECT_DEATHS = 2


class UnknownCheck(Exception):
    """No check that the caller may see has this id."""


class Stopping(Exception):
    """The runner is shutting down."""


@dataclass(slots=True)
class _Live:
    check: Check
    owner: str
    deaths: int = 0
    """How many runners died while running it."""
    events: EventLog = field(default_factory=EventLog)
    queued_seconds: float = 0


class Record:
    def __init__(
        self,
        table: CheckTable,
        dispatch: Callable[[str, str], None],
        on_result: Callable[[Result], None],
        bound: int = 100_000,
        sync: Callable[[], None] = lambda: None,
    ) -> None:
        """Dispatches the checks that an earlier runner left unfinished. Neither callback may block.

        At most `bound` checks are unfinished at a time. `sync` is called before a caller learns that a check
        is recorded or has ended.
        """
        self._table = table
        self._dispatch = dispatch
        self._on_result = on_result
        self._sync = sync
        self._lock = threading.Lock()
        self._live: dict[str, _Live] = {}
        self._places = Places(
            bound,
            "the runner's queue has no more room for you: {:,} of your checks are unfinished. "
            "Submit again when some have ended",
        )
        self._unsaved: list[Check] = []
        self._stopping = False
        for check, owner, deaths in table.unfinished():
            self._hold(_Live(check, owner, deaths))
            if deaths < _MOST_DEATHS:
                dispatch(check.id, owner)
            else:
                message = (
                    f"the runner died {deaths} times while running this check, so it isn't tried again. "
                    "See whether the runner's host ran out of memory"
                )
                self.finish(check.id, Result(check.id, Verdict.ERROR, (Reason("internal", message),)))

    @property
    def busy(self) -> bool:
        return bool(self._live)

    @contextmanager
    def idle(self) -> Iterator[bool]:
        """Whether all checks have ended. None is accepted until the block ends."""
        with self._lock:
            yield not self._live

    def oldest(self) -> float | None:
        """When the oldest unfinished check was submitted."""
        with self._lock:
            return min((live.check.submitted_at for live in self._live.values()), default=None)

    def owner(self, check_id: str) -> str | None:
        """None once the check has ended."""
        live = self._live.get(check_id)
        return live.owner if live else None

    def suspect(self, check_id: str) -> bool:
        """Whether this check may be what kills runners."""
        live = self._live.get(check_id)
        return live is not None and live.deaths >= _SUSPECT_DEATHS

    def depth(self) -> tuple[int, int]:
        """How many checks wait, and how many run."""
        with self._lock:
            states = [live.check.state for live in self._live.values()]
        return states.count(State.QUEUED), states.count(State.RUNNING)

    def submit(self, caller: Caller, request: CheckRequest) -> Check:
        with self._lock:
            first = self._table.id_for(request.request_id, caller.name) if request.request_id else None
            if first is None:
                self._admit(caller.name)
                check = Check(secrets.token_hex(8), State.QUEUED, request.label, time.time())
                self._table.add(check, request, caller.name)
                self._hold(_Live(check, caller.name))
                self._dispatch(check.id, caller.name)
        self._sync()
        if first is None:
            with logs.about(check.id):
                logger.info("accepted", extra={"owner": caller.name})
            return check
        # Answering with the first check would pass off one patch's verdict as another's.
        if replace(self._table.request(first), label=request.label) != request:
            raise Refused(
                f"the request id {request.request_id!r} belongs to check {first}, which judges something "
                "else. Give each new request an id of its own"
            )
        return self.get(caller, first)

    def get(self, caller: Caller, check_id: str) -> Check:
        # A check leaves `_live` only after the table has its end, so this order needs no lock.
        if live := self._visible(caller, check_id):
            return live.check
        if check := self._table.get(check_id, caller.scope):
            return check
        raise UnknownCheck(f"this runner has no check with the id {check_id!r}")

    def page(
        self, caller: Caller, only: Filter, size: int, before: int | None = None
    ) -> tuple[list[Check], int | None]:
        """Newest first, without results; and the `before` of the next page, if there is one."""
        checks, rest = self._table.page(caller.scope, only, size, before)
        return [
            replace(live.check, result=None) if (live := self._live.get(check.id)) else check
            for check in checks
        ], rest

    def watch(
        self, caller: Caller, check_id: str, after: int, logs: bool, on_leave: OnLeave
    ) -> Iterator[Event]:
        """The last event is the ended check, unless the watcher leaves first."""
        if live := self._visible(caller, check_id):
            event = None
            for sequence, event in live.events.follow(after, logs, on_leave):
                yield sequence, event
            if self._stopping and not isinstance(event, Check):
                raise Stopping(f"the runner is shutting down. Check {check_id} will run when it is back")
        else:
            yield sequence_after(after), self.get(caller, check_id)

    def cancel(self, caller: Caller, check_id: str) -> Check:
        with self._lock:
            if (live := self._visible(caller, check_id)) and not live.check.finished_at:
                check = replace(live.check, state=State.CANCELLED, finished_at=time.time())
                self._end(live, check)
                return check
        return self.get(caller, check_id)

    def start(self, check_id: str) -> tuple[CheckRequest, Progress]:
        """Raises `Cancelled` if the check is no longer wanted."""
        with self._lock:
            live = self._wanted(check_id)
            if live is None:
                raise Cancelled
            if live.check.state is State.QUEUED:
                self._count_start(check_id, 1)
            live.check = replace(live.check, state=State.RUNNING)
            live.queued_seconds = max(0, time.time() - live.check.submitted_at)
        return self._table.request(check_id), live.events

    def finish(self, check_id: str, result: Result) -> None:
        """A result that comes after a cancel, a shutdown or another result is dropped."""
        with self._lock:
            live = self._wanted(check_id)
            if live is None:
                return
            phases = (PhaseTime("queued", live.queued_seconds), *result.phases)
            result = replace(result, id=check_id, label=live.check.label, phases=phases)
            check = replace(
                live.check,
                state=State.DONE,
                finished_at=time.time(),
                verdict=result.verdict,
                reason_codes=tuple(dict.fromkeys(reason.code for reason in result.reasons)),
                result=result,
            )
            self._end(live, check)
            self._on_result(result)

    def save(self) -> None:
        """Tries again to store the ends that the disk refused."""
        with self._lock:
            while self._unsaved:
                self._table.end(self._unsaved[-1])
                del self._live[self._unsaved.pop().id]

    def fail(self, check_id: str, error: Exception) -> None:
        """Ends a check whose execution raised. Even `Cancelled` is an error if nobody asked for it."""
        if self._wanted(check_id) is None:
            return
        with logs.about(check_id):
            logger.error("failed", exc_info=error)
        reason = Reason("internal", f"Patchgate failed with {error!r:.500}. The runner's log has the details")
        self.finish(check_id, Result(check_id, Verdict.ERROR, (reason,)))

    def refuse_more(self) -> None:
        self._stopping = True

    def interrupt(self) -> None:
        """Stops all runs and watches for a shutdown. The checks stay in the table, to be run again."""
        with self._lock:
            self._stopping = True
            for live in self._live.values():
                if live.check.state is State.RUNNING and not live.events.cancelled:
                    self._count_start(live.check.id, -1)
                live.events.close(None)

    def _admit(self, owner: str) -> None:
        if self._stopping:
            raise Stopping("the runner is shutting down. Submit again once it is back")
        self._places.require_room(owner)

    def _hold(self, live: _Live) -> None:
        self._live[live.check.id] = live
        self._places.held[live.owner] += 1

    def _count_start(self, check_id: str, by: int) -> None:
        """A start that is never taken back, nor followed by an end, is a runner's death."""
        with suppress(Fault):
            self._table.count_start(check_id, by)

    def _end(self, live: _Live, check: Check) -> None:
        with logs.about(check.id):
            try:
                self._table.end(check)
            except Fault as fault:
                logger.error("its end is kept in memory until it can be stored: %s", fault)
                live.check = check
                self._unsaved.append(check)
            else:
                with suppress(Fault):
                    self._sync()
                del self._live[check.id]
            self._places.held[live.owner] -= 1
            live.events.close(check)
            seconds = round(check.finished_at - check.submitted_at, 3)
            facts = {
                "owner": live.owner,
                "verdict": check.verdict,
                "reasons": check.reason_codes,
                "seconds": seconds,
            }
            logger.info(check.state, extra=facts)

    def _visible(self, caller: Caller, check_id: str) -> _Live | None:
        live = self._live.get(check_id)
        return live if live and caller.scope in (None, live.owner) else None

    def _wanted(self, check_id: str) -> _Live | None:
        live = self._live.get(check_id)
        return live if live and not live.events.cancelled else None
