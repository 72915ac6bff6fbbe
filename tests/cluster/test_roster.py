"""The orders of events that are too rare to wait for with real workers."""

from contextlib import closing

import pytest

from patchgate.checks import CheckRequest
from patchgate.results import Result, Verdict
from patchgate.v1.workers_pb2 import Attempt, AttemptReport
from patchgate_runner.callers import OPERATOR
from patchgate_runner.cluster.roster import Roster
from patchgate_runner.jobs.record import Record, Stopping
from patchgate_runner.storage.checks import CheckTable


@pytest.fixture
def start_server(tmp_path):
    with closing(CheckTable(tmp_path / "checks.sqlite")) as table:

        def start():
            owners = {}
            record = Record(table, owners.__setitem__, lambda _: None)
            return record, Roster(record, owners)

        yield start


def report(check, number, *sequences):
    events = [{"sequence": each, "log": {"data": b"%d" % each}} for each in sequences]
    return AttemptReport(attempt=Attempt(check_id=check.id, number=number), events=events)


def test_only_the_latest_attempt_counts(start_server):
    record, roster = start_server()
    check = record.submit(OPERATOR, CheckRequest("0" * 64))
    assert roster.start(report(check, 1).attempt) and roster.start(report(check, 3).attempt)
    assert not roster.start(report(check, 2).attempt) and not roster.report(report(check, 1))
    for number, verdict in ((1, Verdict.PASS), (3, Verdict.FAIL), (4, Verdict.PASS)):
        roster.finish(report(check, number), Result("", verdict))
    assert record.get(OPERATOR, check.id).verdict == "fail"
    assert not list(roster.unattended())


def test_a_result_that_meets_a_shutdown_is_left_for_the_next_server(start_server):
    record, roster = start_server()
    check = record.submit(OPERATOR, CheckRequest("0" * 64))
    roster.start(report(check, 1).attempt)
    roster.close()
    record.interrupt()
    with pytest.raises(Stopping):
        roster.report(report(check, 1))
    with pytest.raises(Stopping):
        roster.finish(report(check, 1), Result("", Verdict.PASS))
    record, roster = start_server()
    roster.finish(report(check, 1), Result("", Verdict.PASS))
    assert record.get(OPERATOR, check.id).verdict == "pass"


def test_a_repeated_report_repeats_no_output(start_server):
    record, roster = start_server()
    check = record.submit(OPERATOR, CheckRequest("0" * 64))
    roster.report(report(check, 1, 1, 2))
    events = record.watch(OPERATOR, check.id, 0, True, lambda _: None)
    first = next(events)
    roster.finish(report(check, 1, 1, 2, 3), Result("", Verdict.PASS))
    assert [event.data for _, event in [first, *events][:-1]] == [b"1", b"2", b"3"]
