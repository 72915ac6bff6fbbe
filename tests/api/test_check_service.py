import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from patchgate.tree import FILE, Entry, Tree, digest_of
from patchgate.v1.checks_pb2 import STATE_CANCELLED, STATE_DONE, STATE_QUEUED, STATE_RUNNING, RunCheckRequest
from patchgate.v1.result_pb2 import VERDICT_PASS, VERDICT_REJECTED
from patchgate_runner.api.checks import MOST_WAITING
from patchgate_runner.api.listeners import CALL_THREADS
from patchgate_runner.host import this_host
from support.gates import eventually
from support.serving import new_token

STAYS = "echo begun; sleep 280"


def test_a_check_is_followed_to_its_result_and_kept(api):
    check = api.submit_command("echo hello; sleep 1", label="mine", options={"no_cache": True})
    assert (check.state, check.label) == (STATE_QUEUED, "mine")
    events = list(api.watch(check.id, logs=True))
    done = events[-1].check
    assert (done.state, done.verdict, done.result.verdict) == (STATE_DONE, VERDICT_PASS, VERDICT_PASS)
    assert (done.result.id, done.result.label, done.result.phases[0].name) == (check.id, "mine", "queued")
    assert done.finished_at >= done.submitted_at > 0
    assert any(event.HasField("phase") for event in events)
    assert b"hello\n" in b"".join(event.log.data for event in events)
    assert api.get(check.id) == api.wait(check.id) == api.cancel(check.id) == done


def test_a_watcher_leaves_and_joins_again_without_repeats(api):
    check = api.submit_command(STAYS + " # left")
    stream, last = api.await_output(check.id, b"begun\n")
    stream.cancel()
    assert api.get(check.id).state == STATE_RUNNING
    again = api.watch(check.id, after=last.sequence, logs=True)
    api.cancel(check.id)
    events = list(again)
    assert all(event.sequence > last.sequence for event in events)
    assert events[-1].check.state == STATE_CANCELLED


def test_cancelling_frees_the_slots_and_spares_the_queue(api):
    running = [api.submit_command(f"{STAYS} # {slot}").id for slot in range(this_host().slots)]
    for check_id in running:
        api.await_output(check_id, b"begun")
    unwanted, wanted = api.submit_command(STAYS).id, api.submit_command("true").id
    states = {check.id: check.state for check in api.list().checks}
    assert (states[running[0]], states[unwanted]) == (STATE_RUNNING, STATE_QUEUED)
    for check_id in (unwanted, *running):
        cancelled = api.cancel(check_id)
        assert cancelled.state == STATE_CANCELLED and not cancelled.HasField("result")
    assert list(api.watch(wanted))[-1].check.verdict == VERDICT_PASS
    assert api.get(wanted).result.phases[0].seconds < 250


def admitted(stream):
    with suppress(grpc.RpcError):
        return next(stream).HasField("phase")
    return False


def test_many_waiting_watchers_block_no_other_call(runner, api, connect_as, refusal):
    check = api.submit_command(STAYS + " # watched")
    api.await_output(check.id, b"begun")
    streams = []
    with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
        for _ in range(MOST_WAITING):
            stream = api.watch(check.id)
            assert next(stream).HasField("phase")
            streams.append(stream)
    assert len(streams) > CALL_THREADS
    refusal("NOT_FOUND", connect_as(runner, new_token(runner, "newcomer")).wait, check.id)
    streams.pop().cancel()
    eventually(lambda: admitted(api.watch(check.id)))
    assert api.cancel(check.id).state == STATE_CANCELLED
    assert {list(stream)[-1].check.state for stream in streams} == {STATE_CANCELLED}


def test_a_request_id_makes_one_check_and_never_answers_for_another_request(api, refusal):
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: api.submit_command("true", request_id="once").id, range(8)))
    (check_id,) = ids
    done = api.wait(check_id)
    assert api.submit_command("true", request_id="once") == done
    assert check_id in refusal("INVALID_ARGUMENT", api.submit_command, "false", request_id="once")


def test_each_missing_blob_is_a_failed_precondition(api, refusal):
    old, new = b"not yet uploaded\n", b"nor this\n"
    before, after = (Tree({"a.txt": Entry(FILE, digest_of(data), len(data))}) for data in (old, new))
    request = {"snapshot": before.digest, "patch": {"tree": after.digest}, "gate": b"[[step]]\nrun = 'true'"}
    for blob in (before.listing, old, after.listing, new):
        assert "lacks" in refusal("FAILED_PRECONDITION", api.submit, **request)
        api.upload(blob)
    assert api.wait(api.submit(**request).id).verdict == VERDICT_PASS


@pytest.mark.parametrize(
    ("listing", "cause"),
    [
        (b"\xff\0", "UTF-8"),
        (b"nonsense\0", "malformed"),
        (f"100644 {digest_of(b'x')} 1 ../x\0".encode(), "unsafe"),
        (f"100644 {digest_of(b'x')} 2 x\0".encode(), "2 bytes"),
        (f"100644 {digest_of(b'x')} 2 {'é/' * 5000}x\0".encode(), "é"),
    ],
    ids=["encoding", "record", "path", "size", "long message"],
)
def test_a_bad_listing_is_an_invalid_argument(api, refusal, listing, cause):
    api.upload(listing, b"x")
    assert cause in refusal("INVALID_ARGUMENT", api.submit, snapshot=digest_of(listing))
    as_patch = {"snapshot": api.snapshot({"x": b"x"}), "patch": {"tree": digest_of(listing)}}
    assert cause in refusal("INVALID_ARGUMENT", api.submit, **as_patch)


def test_a_bad_request_is_refused_and_not_recorded(api, refusal):
    snapshot, newest = api.snapshot({"x": b"x"}), api.list(page_size=1).checks
    for cause, request in {
        "snapshot must be": {},
        "timout": {"snapshot": snapshot, "gate": b"[limits]\ntimout = '1s'"},
        "both": {"snapshot": snapshot, "patch": {"text": b"x", "tree": snapshot}},
        "label": {"snapshot": snapshot, "label": "x" * 1001},
    }.items():
        assert cause in refusal("INVALID_ARGUMENT", api.submit, **request)
    assert [check.id for check in api.list(page_size=1).checks] == [check.id for check in newest]


def test_an_unknown_id_is_not_found(api, refusal):
    for call in (api.get, api.wait, api.cancel):
        assert "nope" in refusal("NOT_FOUND", call, "nope")


def test_lists_come_newest_first_in_pages(start_runner, connect, refusal):
    api = connect(start_runner())
    ids = [api.wait(api.submit_command("true", patch={"text": b""}).id).id for _ in range(4)]
    first = api.list(page_size=2)
    second = api.list(page_size=2, page_token=first.next_page_token, verdict=VERDICT_REJECTED)
    checks = [*first.checks, *second.checks]
    assert [check.id for check in checks] == ids[::-1] and not second.next_page_token
    assert all(check.reason_codes == ["empty"] and not check.HasField("result") for check in checks)
    assert not api.list(verdict=VERDICT_PASS).checks
    for request in ({"page_size": -1}, {"page_token": "x"}, {"verdict": 99}):
        refusal("INVALID_ARGUMENT", api.list, **request)


def test_run_check_takes_a_large_message_and_tells_no_patch_from_an_empty_one(api, make_repo, refusal):
    repo = make_repo({"big": bytes(10 << 20), "patchgate.toml": "[[step]]\nrun = 'test -s big'"})
    tar = subprocess.check_output(["git", "archive", "HEAD"], cwd=repo)
    alone = api.checks.RunCheck(RunCheckRequest(repo_tar=tar)).result
    assert (alone.verdict, alone.baseline_only) == (VERDICT_PASS, True)
    assert api.checks.RunCheck(RunCheckRequest(repo_tar=tar, patch=b"")).result.verdict == VERDICT_REJECTED
    assert "tar" in refusal("INVALID_ARGUMENT", api.checks.RunCheck, RunCheckRequest(repo_tar=b"text"))


def test_a_client_gets_a_verdict_by_reflection_alone(runner, make_repo, diff):
    test = "from answer import ANSWER\n\ndef test_answer():\n    assert ANSWER == 42\n"
    repo = make_repo({"answer.py": "ANSWER = 42\n", "test_answer.py": test})
    tar = subprocess.check_output(["git", "archive", "HEAD"], cwd=repo)

    class Bearer(grpc.StreamStreamClientInterceptor):
        def intercept_stream_stream(self, continuation, details, requests):
            return continuation(details._replace(metadata=metadata), requests)

    metadata = [("authorization", f"Bearer {runner.token}")]
    with grpc.insecure_channel(runner.address) as channel:
        database = ProtoReflectionDescriptorDatabase(grpc.intercept_channel(channel, Bearer()))
        assert "patchgate.v1.CheckService" in database.get_services()
        service = descriptor_pool.DescriptorPool(database).FindServiceByName("patchgate.v1.CheckService")
        method = service.methods_by_name["RunCheck"]
        request, response = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        call = channel.unary_unary(
            f"/{service.full_name}/{method.name}", request.SerializeToString, response.FromString
        )
        answer = call(
            request(repo_tar=tar, patch=diff(repo, {"answer.py": "ANSWER = 41\n"})), metadata=metadata
        )
    result = json_format.MessageToDict(answer)["result"]
    assert result["verdict"] == "VERDICT_FAIL"
    assert result["reasons"][0]["tests"] == ["test_answer.py::test_answer"]
