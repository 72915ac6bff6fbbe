import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from patchgate.home import runner_file, socket_path, token_path
from patchgate.results import Verdict
from patchgate.v1.result_pb2 import VERDICT_ERROR, VERDICT_PASS
from patchgate.version import __version__
from patchgate_runner.api import connections, listeners
from patchgate_runner.api.address import Address
from patchgate_runner.api.http import serving_http
from patchgate_runner.metrics import Metrics
from support.runner import DEADLINE, PATCHGATE, environment, run_cli


def fetch(runner, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{runner.http}{path}") as response:
        return response.read().decode()


def samples(runner, name):
    return {
        next(iter(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(fetch(runner, "/metrics"))
        for sample in family.samples
        if sample.name == name
    }


def test_health_needs_no_token(runner):
    with grpc.insecure_channel(runner.address) as channel:
        for service in ("", "patchgate.v1.CheckService"):
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert answer.status == health_pb2.HealthCheckResponse.SERVING
    assert fetch(runner, "/healthz") == "ok\n"


def test_health_calls_that_never_send_their_request_block_no_other_call(runner, connect_as):
    release = threading.Event()
    with grpc.insecure_channel(runner.address) as channel:
        check = channel.stream_unary("/grpc.health.v1.Health/Check")
        try:
            calls = [check.future(iter(release.wait, True)) for _ in range(listeners.CALL_THREADS)]
            assert connect_as(runner, runner.token).missing() == []
            assert not any(call.done() for call in calls)
        finally:
            release.set()


@pytest.fixture
def dial(tmp_path):
    """dial(data) connects to an HTTP port in this process, and sends the data."""
    with ExitStack() as stack:
        address = stack.enter_context(
            serving_http(Address("127.0.0.1", 0), Metrics(tmp_path), healthy=lambda: True)
        )

        def send(data):
            connection = stack.enter_context(socket.create_connection(address, DEADLINE))
            connection.sendall(data)
            return connection

        yield send


def until_closed(connection):
    seen = b""
    with suppress(ConnectionResetError):
        while piece := connection.recv(4096):
            seen += piece
    return seen


HEALTH = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n"


def test_an_unfinished_http_request_is_hung_up_on(dial, monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 0.2)
    unfinished = [b"", HEALTH, HEALTH + b"\r\n" + HEALTH, HEALTH + b"content-length: 9\r\n\r\nx"]
    assert [until_closed(each).count(b"200 OK") for each in list(map(dial, unfinished))] == [0, 0, 1, 1]


def test_past_the_cap_the_oldest_http_connection_makes_room(dial, monkeypatch):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 2 * DEADLINE)
    oldest, *others = (dial(HEALTH) for _ in range(connections.MOST_CONNECTIONS + 1))
    assert until_closed(oldest) == b""
    for each in others:
        each.sendall(b"connection: close\r\n\r\n")
        assert b"200 OK" in until_closed(each)


def test_the_token_and_the_data_are_private(runner):
    assert token_path(runner.home).stat().st_mode & 0o777 == 0o600
    assert (runner.home / "data").stat().st_mode & 0o777 == 0o700
    assert runner.token not in runner.log


def test_without_an_engine_the_runner_serves_and_counts_errors(start_runner, connect, tmp_path):
    runner = start_runner(env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    api = connect(runner)
    assert samples(runner, "patchgate_checks_total") == dict.fromkeys(Verdict, 0)
    done = api.wait(api.submit_command("true").id)
    assert (done.verdict, done.reason_codes) == (VERDICT_ERROR, ["engine"])
    assert samples(runner, "patchgate_checks_total") == dict.fromkeys(Verdict, 0) | {"error": 1}
    assert samples(runner, "patchgate_phase_seconds_count")["queued"] == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda n: n.name)
def test_an_accepted_check_finishes_after_a_restart(start_runner, connect, refusal, number):
    runner = start_runner("--drain", "1ms")
    api, token = connect(runner), runner.token
    check = api.submit_command("echo begun; sleep 2", request_id="kept")
    stream, last = api.await_output(check.id, b"begun")
    # A signal goes to whichever thread the kernel picks. On Linux, naming a thread makes it pick that one.
    os.kill(psutil.Process(runner.pid).threads()[1].id if sys.platform == "linux" else runner.pid, number)
    message = refusal("UNAVAILABLE", list, stream)
    if runner.process.wait(DEADLINE) != -signal.SIGKILL:
        assert runner.process.returncode == 0 and check.id in message
        assert not runner_file(runner.home).exists() and not socket_path(runner.home).exists()
        assert "Traceback" not in runner.log

    api = connect(runner.start())
    events = list(api.watch(check.id, after=last.sequence))
    assert events[0].HasField("phase") and events[-1].check.verdict == VERDICT_PASS
    assert api.submit_command("echo begun; sleep 2", request_id="kept").id == check.id
    assert runner.token == token


def test_frequent_keepalive_pings_are_tolerated(runner, connect):
    pings = [("grpc.keepalive_time_ms", 100), ("grpc.http2.max_pings_without_data", 0)]
    api = connect(runner, pings)
    assert api.wait(api.submit_command("sleep 2").id).verdict == VERDICT_PASS


def test_a_second_runner_is_refused_and_the_first_is_unharmed(runner, api, tmp_path):
    free = "127.0.0.1:0"
    for home, listen, http, advice in (
        (runner.home, free, free, "patchgate stop"),
        (tmp_path, runner.address, free, "--listen"),
        (tmp_path, free, runner.http, "--http"),
    ):
        done = run_cli("serve", "--listen", listen, "--http", http, env={"PATCHGATE_HOME": home})
        assert done.returncode == 6 and advice in done.stderr and "Traceback" not in done.stderr
    assert json.loads(runner_file(runner.home).read_text())["pid"] == runner.pid
    assert api.missing() == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [("example.org:0", "IP address"), (":0", "IP address"), ("7600", "HOST:PORT")],
)
def test_an_address_is_one_ip_address_and_a_port(text, cause):
    with pytest.raises(ValueError, match=cause):
        Address.parse(text)


def test_the_background_runner_opens_no_port(tmp_path, connect):
    command = [*PATCHGATE, "serve", "--background"]
    with subprocess.Popen(command, env=environment({"PATCHGATE_HOME": tmp_path})) as process:
        try:
            while process.poll() is None and not runner_file(tmp_path).exists():
                time.sleep(0.02)
            facts = json.loads(runner_file(tmp_path).read_text())
            assert (facts["pid"], facts["version"]) == (process.pid, __version__)
            assert (facts["listen"], facts["http"]) == (f"unix:{socket_path(tmp_path)}", None)
            assert connect(SimpleNamespace(home=tmp_path)).missing() == []
            assert not [
                one for one in psutil.Process(process.pid).net_connections() if one.status == "LISTEN"
            ]
        finally:
            process.terminate()


def test_an_idle_runner_exits_without_having_loaded_http(tmp_path):
    program = (
        "import pathlib, sys; from patchgate_runner import server;"
        "server.run(pathlib.Path(sys.argv[1]), server.Settings(idle_seconds=0.2));"
        "print({'uvicorn', 'starlette', 'prometheus_client', 'cryptography'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], timeout=DEADLINE) == b"set()\n"
    assert not runner_file(tmp_path).exists()
