"""Starting, replacing and stopping the background runner."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from patchgate import Client, Log, Unavailable, background
from patchgate.background import stop_runner
from patchgate.home import runner_file, socket_path
from support.gates import spec
from support.runner import run_cli


@pytest.fixture
def home(tmp_path):
    """Too long a path for a socket."""
    folder = tmp_path / ("long name é " * 8)
    yield folder
    stop_runner(folder)


def call(home):
    """The pid of the runner that answered."""
    with Client(home=home) as client:
        client.list()
    return json.loads(runner_file(home).read_text())["pid"]


def test_racing_clients_start_one_runner_and_stop_ends_it(home):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(call, [home] * 8))) == 1
    assert (home / "runner.log").read_text().count("is serving") == 1
    assert socket_path(home).parent.stat().st_mode & 0o077 == 0
    answers = [run_cli("stop", env={"PATCHGATE_HOME": home}).stdout for _ in range(2)]
    assert answers == ["The runner has stopped.\n", "No runner was running.\n"]
    assert not runner_file(home).exists()


def test_a_runner_started_by_hand_is_never_replaced(start_runner, make_repo):
    runner = start_runner()
    record = json.loads(runner_file(runner.home).read_text())
    runner_file(runner.home).write_text(
        json.dumps(record | {"fingerprint": "other", "stat_signature": "other"})
    )
    try:
        with Client(home=runner.home) as client:
            client.diff(make_repo(spec("true")), {"new.txt": "new\n"})
        assert call(runner.home) == runner.pid
    finally:
        stop_runner(runner.home)


def test_the_runner_gets_no_model_key(home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
    assert "OPENAI_API_KEY" not in psutil.Process(call(home)).environ()


def test_a_check_survives_a_killed_runner(home, make_repo):
    alive = [call(home)]

    def kill(event):
        if isinstance(event, Log) and alive:
            os.kill(alive.pop(), signal.SIGKILL)

    with Client(home=home) as client:
        result = client.check(make_repo(spec("echo started; sleep 1")), on_event=kill)
        assert (result.verdict, alive, len(client.list())) == ("pass", [], 1)


def test_a_runner_that_dies_at_start_has_its_log_shown(home):
    (home / "data").mkdir(parents=True)
    (home / "data/format").write_text("999")
    with pytest.raises(Unavailable, match="has format '999'"):
        call(home)


def test_a_lone_client_says_what_is_missing(home, monkeypatch):
    monkeypatch.setattr(background, "find_spec", lambda _: None)
    with pytest.raises(Unavailable, match="only Patchgate's client is installed"):
        call(home)
