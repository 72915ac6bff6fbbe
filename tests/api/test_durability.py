"""Crashes, full disks, damage, collection and old folders."""

import json
import os
import sqlite3
import threading
import time
from contextlib import closing, nullcontext, suppress

import pytest

from patchgate.checks import Check, CheckRequest, State
from patchgate.errors import ServerError
from patchgate.results import Result, Verdict
from patchgate.tree import FILE, Entry, Tree, digest_of
from patchgate.v1 import checks_pb2, result_pb2
from patchgate.v1.checks_pb2 import SubmitCheckRequest
from patchgate_runner.api.auth import AsOperator
from patchgate_runner.api.checks import CheckService
from patchgate_runner.callers import OPERATOR, Caller
from patchgate_runner.collecting import GRACE_SECONDS, collect
from patchgate_runner.jobs.record import Record
from patchgate_runner.storage.blobs import MissingBlobs
from patchgate_runner.storage.checks import Filter
from patchgate_runner.storage.downloads import Downloads
from patchgate_runner.storage.folder import open_folder
from support.gates import eventually, ruling, spec
from support.root import small_disk
from support.runner import DEADLINE

MIB = 1 << 20
REQUEST = CheckRequest("0" * 64)


def ignore(*_):
    pass


@pytest.fixture
def stores(tmp_path):
    with open_folder(tmp_path) as opened:
        yield opened


def test_sigterm_lets_running_checks_end_and_keeps_the_queued(start_runner, connect, refusal):
    runner = start_runner("--slots", "1")
    api = connect(runner)
    running, queued = api.submit_command("echo begun; sleep 3"), api.submit_command("true")
    stream, _ = api.await_output(running.id, b"begun")
    runner.process.terminate()
    eventually(lambda: "draining" in runner.log)
    assert list(stream)[-1].check.verdict == result_pb2.VERDICT_PASS
    assert runner.process.wait(DEADLINE) == 0
    lines = [json.loads(line) for line in runner.log.splitlines()]
    told = {
        check.id: [line["message"] for line in lines if line.get("check") == check.id]
        for check in (running, queued)
    }
    assert told == {running.id: ["accepted", "done"], queued.id: ["accepted"]}
    assert connect(runner.start()).wait(queued.id).verdict == result_pb2.VERDICT_PASS


def test_a_check_that_keeps_killing_runners_is_given_up_but_shutdowns_dont_count(stores):
    check_id = Record(stores.checks, ignore, ignore).submit(OPERATOR, REQUEST).id
    for life in range(10):
        record = Record(stores.checks, ignore, ignore)
        record.start(check_id)
        if life < 5:
            record.interrupt()
    ended = Record(stores.checks, lambda *_: pytest.fail("run again"), ignore).get(OPERATOR, check_id)
    assert ruling(ended.result) == ("error", "internal") and "died 5 times" in ended.result.reasons[0].message


def test_a_full_disk_is_named_and_heals_once_there_is_room(start_runner, make_repo, tmp_path):
    with small_disk(tmp_path / "home" / "data", "8m") as data:
        runner = start_runner(home=data.parent)
        with runner.client() as client:
            check = client.submit(make_repo(spec("sleep 2")))
            with suppress(OSError):
                (data / "filler").write_bytes(bytes(8 * MIB))
            repos = [make_repo(spec("true") | {"file": os.urandom(size)}) for size in (50_000, MIB)]
            for repo in repos:
                with pytest.raises(ServerError, match="disk is full"):
                    client.check(repo)
            ended = client.wait(check.id)
            assert ended.verdict == "error" and "disk is full" in ended.reasons[0].message

            (data / "filler").unlink()
            assert [ruling(client.check(repo)) for repo in repos] == [("pass",)] * 2
            with closing(sqlite3.connect(data / "checks.sqlite")) as table:
                eventually(
                    lambda: not table.execute("SELECT 1 FROM checks WHERE state = 'queued'").fetchall()
                )
        runner.stop()


def test_a_damaged_blob_is_our_error_and_the_next_check_mends_it(runner, client, make_repo):
    content = os.urandom(MIB)
    repo = make_repo(spec("true") | {"file": content})
    client.upload(client.snapshot(repo))
    (runner.home / "data/blobs/large" / digest_of(content)).write_bytes(bytes(MIB))
    damaged = client.check(repo)
    assert damaged.verdict == "error" and "damaged" in damaged.reasons[0].message
    assert ruling(client.check(repo)) == ("pass",)


def test_a_large_snapshot_log_and_error_meet_no_message_limit(judge):
    script = "head -c 10000000 /dev/zero | tr '\\0' x; yes 'error: no' | head -c 20000 >&2; exit 1"
    files = {"big": os.urandom(10 * MIB), "build.sh": "true\n"} | spec('eval "$(cat build.sh)"')
    events = []
    result = judge(files, {"build.sh": script + "\n"}, on_event=events.append)
    assert ruling(result) == ("fail", "step_failed") and result.steps[-1].log_tail.endswith("error: no\n")
    assert sum(len(getattr(event, "data", b"")) for event in events) > 3 * MIB


def store_snapshot(blobs, *contents):
    files = {
        str(number): Entry(FILE, blobs.write(each, "a"), len(each)) for number, each in enumerate(contents)
    }
    blobs.require_tree(digest := blobs.write(Tree(files).listing, "a"), owner="a")
    return digest


def test_collection_drops_the_oldest_and_spares_what_an_unfinished_check_needs(stores, tmp_path, monkeypatch):
    blobs, shared, clock = stores.blobs, os.urandom(MIB), [1e9]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    record, snapshots, ids = Record(stores.checks, ignore, ignore), [], []
    for number in range(6):
        clock[0] += 2 * GRACE_SECONDS
        snapshots.append(store_snapshot(blobs, shared, os.urandom(MIB), os.urandom(200_000)))
        ids.append(record.submit(OPERATOR, CheckRequest(snapshots[-1])).id)
        stores.runs.put(str(number), bytes(MIB))
        if number != 3:
            record.finish(ids[-1], Result("", Verdict.PASS, diff=bytes(MIB)))
    clock[0] += 2 * GRACE_SECONDS

    def whole():
        for number, snapshot in enumerate(snapshots):
            with suppress(MissingBlobs):
                assert all(blobs.read(entry.digest) for entry in blobs.tree(snapshot).files.values())
                yield number

    shares = {blobs: 0.8, stores.checks: 0.1, stores.runs: 0.1}
    collect(shares, 100 * MIB, record.oldest())
    assert list(whole()) == [0, 1, 2, 3, 4, 5]
    collect(shares, 1, record.oldest())
    assert list(whole()) == [3, 4, 5]
    assert [check.id for check in record.page(OPERATOR, Filter(), 10)[0]] == ids[:2:-1]
    record.cancel(OPERATOR, ids[3])
    collect(shares, 4 * MIB, record.oldest())
    assert list(whole()) == [5] and sum(hoard.size() for hoard in shares) <= 4 * MIB
    assert (tmp_path / "data/runs.sqlite").stat().st_size < MIB
    with pytest.raises(MissingBlobs):
        blobs.require_tree(snapshots[0], owner="a")


def test_collection_spares_every_tree_of_an_unfinished_check(stores, monkeypatch):
    blobs, clock = stores.blobs, [1e9]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    contents = [b"snapshot", b"base", b"tree", b"unused"]
    snapshot, base, tree, unused = trees = [store_snapshot(blobs, each) for each in contents]
    clock[0] += 2 * GRACE_SECONDS
    record = Record(stores.checks, ignore, ignore)
    submit = AsOperator().intercept_service(lambda _: CheckService(record, blobs, ignore).SubmitCheck, None)
    for patch in ({"text": b"x", "base": base}, {"tree": tree}):
        submit(SubmitCheckRequest(request={"snapshot": snapshot, "patch": patch}), None)
    clock[0] += 100 * GRACE_SECONDS
    collect({blobs: 1}, 1, Record(stores.checks, ignore, ignore).oldest())  # as after a restart
    assert blobs.missing([*trees, *map(digest_of, contents)]) == [unused, digest_of(b"unused")]


def test_small_blobs_are_trimmed_to_fit_too(stores):
    for number in range(40):
        with stores.blobs.intake("a") as intake:
            files = {}
            for name in range(100):
                intake.append(content := f"{number} {name}".encode())
                files[str(name)] = Entry(FILE, intake.finish(), len(content))
        stores.blobs.require_tree(latest := stores.blobs.write(Tree(files).listing))
    stores.blobs.trim(most := stores.blobs.size() // 2, time.time() + 1)
    assert stores.blobs.size() <= most and not stores.blobs.missing([latest])


def test_a_snapshot_accepted_during_a_sweep_stays_whole(stores):
    contents = [[os.urandom(100) for _ in range(100)] for _ in range(30)]
    snapshots = [store_snapshot(stores.blobs, *each) for each in contents]
    sweep = threading.Thread(target=stores.blobs.trim, args=(0, time.time()))
    sweep.start()
    accepted = []
    for snapshot, files in zip(snapshots, contents, strict=True):
        with suppress(MissingBlobs):
            stores.blobs.require_tree(snapshot, owner="a")
            accepted += [snapshot, *map(digest_of, files)]
    sweep.join()
    assert stores.blobs.missing(accepted, "a") == []


@pytest.mark.parametrize("idle", [False, True])
def test_downloads_go_only_while_no_check_is_under_way(make_repo, idle):
    downloads = Downloads(make_repo({"uv/wheel": "12345"}, git=False), lambda: nullcontext(idle))
    downloads.trim(0, 0)
    assert downloads.size() == (0 if idle else 5)


def test_trimming_downloads_keeps_dependency_resolutions(make_repo):
    retained = ["bases/key.json", "locks/key", "projects/key.json", "resolutions/key.json"]
    caches = ["debian/package.deb", "tmpabandoned/file", "uv/wheel", "wheels/key/built.whl"]
    directory = make_repo(dict.fromkeys(retained + caches, "12345"), git=False)
    downloads = Downloads(directory, lambda: nullcontext(True))
    assert downloads.size() == 5 * len(caches)
    downloads.trim(0, 0)
    assert (
        sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())
        == retained
    )
    assert downloads.size() == 0


def test_the_history_is_filtered_and_scoped(stores):
    rows = {
        "a": ("x", "Fix parser", "tests_missing flaky"),
        "b": ("x", "100%", "tests"),
        "c": ("y", "fix", "flaky"),
    }
    for check_id, (owner, label, codes) in rows.items():
        stores.checks.add(Check(check_id, State.QUEUED, label), REQUEST, owner)
        stores.checks.end(
            Check(check_id, State.DONE, verdict=Verdict.FAIL, reason_codes=tuple(codes.split()))
        )
    record = Record(stores.checks, ignore, ignore)

    def found(caller, **only):
        return "".join(check.id for check in record.page(caller, Filter(**only), 10)[0])

    assert (found(OPERATOR, label="FIX"), found(Caller("x"), label="FIX"), found(OPERATOR, label="%")) == (
        "ca",
        "a",
        "b",
    )
    assert (found(OPERATOR, reason="tests"), found(OPERATOR, reason="flaky")) == ("b", "ca")
    assert (found(OPERATOR, verdict=Verdict.PASS), found(OPERATOR, text="missing")) == ("", "a")


def test_a_folder_of_format_1_is_migrated_with_all_that_it_holds(tmp_path):
    (tmp_path / "data/blobs").mkdir(parents=True)
    (tmp_path / "data/format").write_text("1\n")
    request = checks_pb2.CheckRequest(snapshot="0" * 64).SerializeToString()
    result = result_pb2.Result(id="done", verdict=result_pb2.VERDICT_PASS).SerializeToString()
    with closing(sqlite3.connect(tmp_path / "data/checks.sqlite")) as old, old:
        old.executescript(
            "CREATE TABLE checks (position INTEGER PRIMARY KEY AUTOINCREMENT, id UNIQUE, request_id UNIQUE, state,"
            " label, submitted_at, finished_at, verdict, reason_codes, request, result);"
            "CREATE INDEX unfinished ON checks (position) WHERE state = 'queued';"
        )
        old.execute(
            "INSERT INTO checks VALUES (1, 'done', NULL, 'done', '', 1, 2, 'pass', '', ?, ?)",
            (request, result),
        )
        old.execute(
            "INSERT INTO checks VALUES (2, 'waits', 'r', 'queued', '', 1, 0, NULL, '', ?, NULL)", (request,)
        )
    with closing(sqlite3.connect(tmp_path / "data/blobs/blobs.sqlite")) as old, old:
        old.execute("CREATE TABLE blobs (digest TEXT PRIMARY KEY, size, content)")
        old.execute("INSERT INTO blobs VALUES (?, 1, ?)", (digest_of(b"x"), b"x"))

    for _ in range(2):
        with open_folder(tmp_path) as stores:
            dispatched = []
            record = Record(stores.checks, lambda *check: dispatched.append(check), ignore)  # noqa: B023
            assert dispatched == [("waits", "operator")] and stores.checks.request("waits") == REQUEST
            assert record.get(OPERATOR, "done").result.verdict == "pass"
            assert stores.blobs.read(digest_of(b"x")) == b"x"
    assert (tmp_path / "data/format").read_text() == "2\n"
