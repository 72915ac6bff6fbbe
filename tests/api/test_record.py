"""Orders of events that a real runner can't be made to produce on demand."""

from contextlib import closing

import pytest

from patchgate.checks import Check, CheckRequest, Log, Phase, State
from patchgate.results import Reason, Result, Verdict
from patchgate_runner.callers import OPERATOR
from patchgate_runner.faults import Cancelled
from patchgate_runner.jobs.events import EventLog
from patchgate_runner.jobs.record import Record
from patchgate_runner.jobs.workers import Workers
from patchgate_runner.storage.checks import CheckTable

REQUEST = CheckRequest(snapshot="0" * 64)
PASS = Result("", Verdict.PASS)


def ignore(*_):
    pass


@pytest.fixture
def table(tmp_path):
    with closing(CheckTable(tmp_path / "checks.sqlite")) as opened:
        yield opened


def test_a_cancelled_check_never_starts_and_its_late_result_is_dropped(table):
    results = []
    record = Record(table, ignore, results.append)
    queued, running = record.submit(OPERATOR, REQUEST).id, record.submit(OPERATOR, REQUEST).id
    _, progress = record.start(running)
    record.cancel(OPERATOR, queued)
    record.cancel(OPERATOR, running)
    with pytest.raises(Cancelled):
        record.start(queued)
    assert progress.cancelled
    record.finish(running, PASS)
    assert (record.get(OPERATOR, running).state, results, table.unfinished()) == (State.CANCELLED, [], [])


def test_an_error_caused_by_shutdown_is_not_recorded(table):
    record = Record(table, ignore, ignore)
    ids = [record.submit(OPERATOR, REQUEST).id for _ in range(3)]
    record.start(ids[0])
    record.interrupt()
    record.finish(ids[0], Result("", Verdict.ERROR))
    dispatched = []
    Record(table, lambda check_id, _: dispatched.append(check_id), ignore)
    assert dispatched == ids


def test_watchers_get_a_result_that_the_table_refuses(table):
    record = Record(table, ignore, ignore)
    check_id = record.submit(OPERATOR, REQUEST).id
    table.close()
    record.finish(check_id, PASS)
    assert list(record.watch(OPERATOR, check_id, 0, False, ignore))[-1][1].verdict == "pass"


def test_a_crash_or_an_unsendable_result_is_an_error_and_the_worker_goes_on(table):
    def evaluate(check_id, owner, request, progress):
        if request.label == "crash":
            raise KeyError("oops")
        if request.label == "unasked":
            raise Cancelled
        return Result("", Verdict.PASS, notes=(Reason("note", "\udc80"),)) if request.label else PASS

    workers = Workers(evaluate, slots=1)
    record = Record(table, workers.dispatch, ignore)
    with workers.running(record):
        ids = [
            record.submit(OPERATOR, CheckRequest("0" * 64, label=label)).id
            for label in ("crash", "unasked", "odd", "")
        ]
        ends = [list(record.watch(OPERATOR, check_id, 0, False, ignore))[-1][1] for check_id in ids]
    assert [(end.verdict, end.reason_codes) for end in ends] == [("error", ("internal",))] * 3 + [
        ("pass", ())
    ]


def test_a_flood_of_output_is_bounded_and_spares_the_phases():
    log = EventLog()
    log.phase("baseline")
    log.log("baseline", "tests", bytes(10 << 20) + b"end")
    log.close(ended := Check("id", State.DONE))
    sequences, events = zip(*log.follow(0, True, ignore), strict=True)
    output = b"".join(event.data for event in events if isinstance(event, Log))
    assert (events[0], events[-1]) == (Phase("baseline"), ended)
    assert output.endswith(b"end") and 1 << 20 < len(output) <= 4 << 20
    assert list(sequences) == sorted(set(sequences))


def test_a_watcher_that_leaves_stops_waiting():
    log, leavers = EventLog(), []
    log.phase("patch")
    events = log.follow(0, False, leavers.append)
    next(events)
    leavers[0]()
    assert list(events) == []
