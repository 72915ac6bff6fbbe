"""The `patchgate` command, as a process."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from patchgate import __version__
from patchgate.printable import printable
from support.gates import BROKEN_CALC, PROJECT, TEST_ADD, spec
from support.runner import PATCHGATE, environment, run_cli


def start(runner, *args, env=None, **streams):
    return subprocess.Popen([*PATCHGATE, *args], env=environment(runner.client_env, env), **streams)


def test_version_and_help():
    assert run_cli("--version").stdout == f"patchgate {__version__}\n"
    assert "serve" in run_cli("--help").stdout
    for verb in ("check", "stop", "serve"):
        assert f"patchgate {verb}" in run_cli(verb, "--help").stdout.partition("Example")[2]


def test_a_break_shows_what_flipped_and_why(cli, make_repo, diff):
    repo = make_repo(PROJECT)
    patch = diff(repo, {"calc.py": BROKEN_CALC})
    shown = cli("check", repo, "--patch", "-", stdin=patch)
    assert shown.returncode == 1
    for text in ("FAIL", f"passed -> failed  {TEST_ADD}", "assert -1 == 5"):
        assert text in shown.stdout
    (repo / "fix.diff").write_bytes(patch)
    (line,) = cli("check", "--patch", "fix.diff", "--json", cwd=repo).stdout.splitlines()
    result = json.loads(line)
    assert (result["verdict"], result["reasons"][0]["code"]) == ("fail", "regression")
    assert "+    return a - b" in result["diff"]


def test_no_change_is_said_plainly(cli, make_repo):
    shown = cli("check", make_repo(PROJECT))
    assert shown.returncode == 0
    assert "2 passed" in shown.stdout
    assert "no change" in shown.stdout


@pytest.mark.parametrize(
    "args", [["--nope"], ["absent"], ["--patch", "absent"], ["--gate", "absent"], ["--server", "no port"]]
)
def test_usage_mistakes_exit_with_2(cli, make_repo, args):
    shown = cli("check", *args, cwd=make_repo(PROJECT))
    assert (shown.returncode, shown.stdout) == (2, "")
    assert args[-1] in shown.stderr
    assert "Traceback" not in shown.stderr


def test_an_unreachable_server_exits_with_6(cli, make_repo):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        shown = cli("check", make_repo(PROJECT), "--server", f"127.0.0.1:{unheard.getsockname()[1]}")
    assert shown.returncode == 6
    assert "No runner answers" in shown.stderr


def test_a_bug_never_looks_like_a_verdict():
    code = "import patchgate.cli, patchgate.client as c; c.Client.check = None; patchgate.cli.main()"
    shown = run_cli("check", program=(sys.executable, "-c", code))
    assert shown.returncode == 6
    assert "a bug in Patchgate" in shown.stderr


def test_a_closed_pipe_never_looks_like_a_verdict(runner, make_repo):
    with start(runner, "check", make_repo(spec("true")), stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 141


def test_a_piped_check_imports_nothing_heavy(cli, make_repo):
    shown = cli("check", make_repo(spec("true")), env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "grpc" in imported
    assert not imported & {"rich", "patchgate_runner", "docker"}


def test_control_characters_are_spelled_out(cli, make_repo):
    shown = cli("check", "-v", make_repo(spec(r"printf 'a\033[2Jb\rc'; exit 3")))
    assert "exited with status 3" in shown.stdout
    for stream in (shown.stdout, shown.stderr):
        assert r"a\x1b[2Jb\rc" in stream
        assert "\x1b" not in stream
    assert printable("é\t\n\x9b\u202e", one_line=True) == "é\t" + r"\n\x9b\u202e"


@pytest.mark.parametrize("no_color", [None, "1"])
def test_a_terminal_gets_progress_and_colour(runner, make_repo, no_color):
    ours, theirs = pty.openpty()
    env, seen = {"TERM": "xterm", "NO_COLOR": no_color}, b""
    repo = make_repo(spec("sleep 2"))
    with start(runner, "check", "--no-cache", repo, env=env, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):
            while data := os.read(ours, 4096):
                seen += data
    os.close(ours)
    assert b"testing" in seen
    assert b"PASS" in seen
    assert (b"\x1b[32m" in seen) == (not no_color)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_check(runner, client, make_repo, number):
    # A shell starts its background jobs with SIGINT ignored, and a child would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start(runner, "check", "-v", make_repo(spec("echo started; sleep 600")), stderr=subprocess.PIPE)
    signal.signal(signal.SIGINT, previous)
    with process:
        next(line for line in process.stderr if b"| started" in line)
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + number
    assert client.list(limit=1)[0].state == "cancelled"
