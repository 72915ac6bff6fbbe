"""Client and AsyncClient against a real runner."""

import asyncio
import dataclasses
import os
import socket
import threading
from contextlib import suppress

import pytest

import patchgate
from patchgate import AsyncClient, Client, Log, Options, Phase
from patchgate.client import OptionArguments
from patchgate.snapshots import Snapshotter
from support.gates import BROKEN_CALC, PROJECT, eventually, ruling, spec
from support.repos import write_files

ENDLESS = spec("echo started; sleep 600")


def test_every_option_is_a_typed_argument():
    assert set(OptionArguments.__annotations__) == {field.name for field in dataclasses.fields(Options)}


def test_every_exported_name_loads():
    assert [getattr(patchgate, name).__name__ for name in patchgate.__all__] == patchgate.__all__


def test_no_patch_an_empty_patch_and_a_working_tree_change_differ(client, make_repo):
    repo = make_repo(PROJECT)
    alone = client.check(repo, label="mine")
    assert (alone.verdict, alone.baseline_only, alone.label) == ("pass", True, "mine")
    assert ruling(client.check(repo, patch="")) == ("rejected", "empty")
    write_files(repo, {"calc.py": BROKEN_CALC})
    broken = client.check(repo)
    assert ruling(broken) == ("fail", "regression")
    assert client.get(broken.id).result == broken
    assert [check.id for check in client.list(verdict="fail", limit=1)] == [broken.id]


def test_large_and_empty_files_arrive_whole(client, make_repo):
    files = {"big": os.urandom(10 << 20), "empty": b""}
    repo = make_repo(files | spec("test $(wc -c < big) = 10485760 && test -f empty"), git=False)
    assert client.check(repo).verdict == "pass"


def test_a_file_that_changes_before_its_upload_is_listed_again(client, make_repo, monkeypatch):
    repo = make_repo({"data": os.urandom(2 << 20)} | spec("grep -q final data"), git=False)
    real = Snapshotter.take_change

    def take_then_edit(*args):
        taken = real(*args)
        write_files(repo, {"data": "final" * 300_000})
        return taken

    monkeypatch.setattr(Snapshotter, "take_change", take_then_edit)
    assert client.check(repo).verdict == "pass"


def test_refusals_are_typed(client, runner, make_repo):
    with pytest.raises(patchgate.NotFound):
        client.get("absent")
    with pytest.raises(patchgate.InvalidRequest, match="limitz"):
        client.check(make_repo(PROJECT), gate=b"[limitz]\n")
    with Client(runner.address, token="wrong") as stranger, pytest.raises(patchgate.Unauthenticated):
        stranger.list()


def test_a_shared_data_folder_gives_the_token(runner):
    with Client(runner.address, home=runner.home) as neighbour, pytest.raises(patchgate.NotFound):
        neighbour.get("absent")


def test_an_exception_from_on_event_cancels_the_check(client, make_repo):
    def interrupt(event):
        if isinstance(event, Log):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.check(make_repo(ENDLESS), on_event=interrupt)
    (check,) = client.list(limit=1)
    assert check.state == "cancelled"
    with pytest.raises(patchgate.CheckCancelled):
        client.wait(check.id)


def test_a_watch_joins_again_without_repeats(runner, make_repo):
    host, port = runner.address.split(":")
    listener, links, output = socket.create_server(("127.0.0.1", 0)), [], []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def relay():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((host, int(port)))
                links.extend(ends)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    def cut(event):
        if isinstance(event, Log):
            output.append(event.data)
            for link in links[:2]:
                with suppress(OSError):
                    link.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=relay, daemon=True).start()
    with listener, Client(f"127.0.0.1:{listener.getsockname()[1]}", token=runner.token) as client:
        result = client.check(make_repo(spec("echo one; sleep 1; echo two")), on_event=cut)
    for link in links:
        link.close()
    assert (result.verdict, b"".join(output)) == ("pass", b"one\ntwo\n")
    assert len(links) > 2


def test_the_async_client_runs_checks_side_by_side(runner, make_repo, diff):
    repo, seen = make_repo(PROJECT), []

    async def note(event):
        seen.append((type(event), threading.current_thread()))

    async def main():
        async with AsyncClient(runner.address, token=runner.token) as client:
            results = await asyncio.gather(
                client.check(repo, no_cache=True, on_event=note),
                client.check(repo, diff(repo, {"calc.py": BROKEN_CALC})),
            )
            return results, [event async for event in client.watch(results[1].id)]

    results, events = asyncio.run(main())
    assert [result.verdict for result in results] == ["pass", "fail"]
    assert events[-1].result == results[1]
    assert set(seen) == {(Phase, threading.main_thread()), (Log, threading.main_thread())}


@pytest.mark.parametrize("slow_callback", [False, True])
def test_cancelling_the_task_cancels_the_check(runner, client, make_repo, slow_callback):
    async def main():
        started = asyncio.Event()

        async def note(event):
            if isinstance(event, Log):
                started.set()
                await asyncio.sleep(600 * slow_callback)

        async with AsyncClient(runner.address, token=runner.token) as twin:
            task = asyncio.create_task(twin.check(make_repo(ENDLESS), on_event=note))
            await started.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())
    assert client.list(limit=1)[0].state == "cancelled"


def test_leaving_an_async_watch_leaves_the_check_running(runner, client, make_repo):
    check = client.submit(make_repo(ENDLESS))

    async def main():
        async with AsyncClient(runner.address, token=runner.token) as twin:
            async for _ in twin.watch(check.id):
                break

    asyncio.run(main())
    eventually(lambda: client.get(check.id).state == "running")
    assert client.cancel(check.id).state == "cancelled"


def test_a_check_that_ended_before_it_was_watched_still_gives_its_output(client, make_repo):
    ended, events = client.check(make_repo(spec("echo quick"))), []
    client.wait(ended.id, on_event=events.append)
    assert [event.data for event in events if hasattr(event, "data")] == [b"quick\n"]
