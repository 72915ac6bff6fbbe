"""Starts, replaces and stops the runner that serves a data directory."""

from __future__ import annotations

import fcntl
import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from patchgate.errors import Unavailable
from patchgate.fingerprint import compute_stat_signature, get_code_fingerprint
from patchgate.home import lock_path, runner_file, socket_path
from patchgate.interruption import current_interruption

_TIMEOUT_SECONDS = 120
_MAX_LOG_BYTES = 4 << 20
_KEY_NAME = re.compile(r"^(MODEL|OPENAI|ANTHROPIC)_|KEY|TOKEN|SECRET|PASSW|CREDENTIAL|WEBHOOK", re.IGNORECASE)
_FOR_ENGINE_OR_INDEX = ("DOCKER_", "UV_", "PIP_")
_MIN_KEY_LENGTH = 16
_POLL_SECONDS = 0.01
_WARNING_DELAY_SECONDS = 2

_accepted_fingerprints: set[str] = set()
"""The fingerprints of runners that this process has started or has compared with the installed code."""


def ensure_runner(home: Path) -> None:
    """Return once a runner of any build accepts connections on the data directory's socket."""
    if not _read_record(home):
        with _hold_start_lock(home, fcntl.LOCK_EX):
            if not _wait_for_transition(home):
                _start_runner(home)


@contextmanager
def reserve_runner(home: Path) -> Iterator[bool]:
    """Ensure that the background runner runs the installed code, and that no client replaces it during the block.

    Yields whether a runner had to be started. A runner of another build first finishes the checks that it has
    accepted. Its clients can submit no more meanwhile, because they need the start lock too.
    """
    with _hold_start_lock(home, fcntl.LOCK_SH):
        if (record := _read_record(home)) and not _needs_replacement(record):
            yield False
            return
    with _hold_start_lock(home, fcntl.LOCK_EX):
        while (record := _wait_for_transition(home)) and _needs_replacement(record):
            _retire_runner(home, record)
        if not record:
            _start_runner(home)
        yield not record


def stop_runner(home: Path) -> bool:
    """Stop the runner and wait for its exit. Return whether there was one."""
    if not lock_path(home).exists():
        return False
    # Not under the start lock, which a client holds for as long as it waits for a busy runner to exit.
    if not (record := _read_record(home)):
        was_running = _is_runner_alive(home)
        with _hold_start_lock(home, fcntl.LOCK_SH):
            if not (record := _wait_for_transition(home)):
                return was_running
    _send_signal(home, record, signal.SIGTERM)
    _wait_for_exit(home, record)
    return True


def _needs_replacement(record: dict[str, Any]) -> bool:
    # A runner with a port was started with `patchgate serve`, and may be serving others.
    has_port = not (record.get("listen") or "unix:").startswith("unix:")
    fingerprint = record.get("fingerprint")
    if has_port or fingerprint in _accepted_fingerprints or find_spec("patchgate_runner") is None:
        return False
    if fingerprint and (
        record.get("stat_signature") == compute_stat_signature() or fingerprint == get_code_fingerprint()
    ):
        _accepted_fingerprints.add(fingerprint)
        return False
    return True


def _retire_runner(home: Path, record: dict[str, Any]) -> None:
    # Version 0.1.0 has no handler for SIGUSR1. The next runner restarts the checks that SIGTERM interrupts.
    _send_signal(home, record, signal.SIGUSR1 if "fingerprint" in record else signal.SIGTERM)
    warning_time: float | None = time.monotonic() + _WARNING_DELAY_SECONDS
    while (current := _read_record(home)) and current["pid"] == record["pid"]:
        if warning_time and time.monotonic() > warning_time:
            import logging

            warning_time = None
            logging.getLogger("patchgate").warning(
                "The background runner of %s is another build of Patchgate. Waiting for its unfinished checks; "
                "`patchgate stop` restarts them on this build instead.",
                home,
            )
        current_interruption().pause(10 * _POLL_SECONDS)
    _wait_for_exit(home, record)


def _start_runner(home: Path) -> None:
    if find_spec("patchgate_runner") is None:
        raise Unavailable(
            "No runner is running, and only Patchgate's client is installed here. "
            "Name a runner with --server or PATCHGATE_SERVER, or install the whole of Patchgate."
        )
    log_path = home / "runner.log"
    if log_path.exists() and log_path.stat().st_size > _MAX_LOG_BYTES:
        log_path.replace(home / "runner.log.old")
    with log_path.open("ab") as log:
        start = log.tell()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "patchgate", "serve", "--background"],
            cwd=home,
            env={**_remove_credentials(os.environ), "PATCHGATE_HOME": str(home)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="patchgate-reaper", daemon=True).start()
    for _ in _poll(home, "start"):
        if record := _read_record(home):
            # It may differ from this process's code, if that was upgraded on disk. Another start wouldn't help.
            if record["pid"] == process.pid and "fingerprint" in record:
                _accepted_fingerprints.add(record["fingerprint"])
            return
        # If the lock is held, ours lost to a runner that someone started by hand, which will do as well.
        if process.returncode is not None and not _is_runner_alive(home):
            log_tail = log_path.read_bytes()[start:].decode(errors="replace").splitlines()[-20:]
            raise Unavailable(
                "\n".join(
                    [f"The runner exited with status {process.returncode}. From {log_path}:", *log_tail]
                )
            )


def _remove_credentials(environment: Mapping[str, str]) -> dict[str, str]:
    """The runner outlives this shell. A model's key may have any name, or be a copy of another variable."""
    keys = {
        value
        for name, value in environment.items()
        if name.endswith("_API_KEY") and len(value) >= _MIN_KEY_LENGTH
    }
    return {
        name: value
        for name, value in environment.items()
        if name.startswith(_FOR_ENGINE_OR_INDEX) or not (_KEY_NAME.search(name) or value in keys)
    }


def _send_signal(home: Path, record: dict[str, Any], signal_number: int) -> None:
    if record["pid"] <= 0:
        raise Unavailable(f"The runner of {home} runs in another container. Stop it there.")
    with suppress(ProcessLookupError):
        os.kill(record["pid"], signal_number)


def _wait_for_exit(home: Path, record: dict[str, Any]) -> None:
    for _ in _poll(home, "stop"):
        if not _is_runner_alive(home) or (_read_record(home) or record)["pid"] != record["pid"]:
            return


def _wait_for_transition(home: Path) -> dict[str, Any] | None:
    """Wait while a runner is starting or exiting. Return its record, or None if there is no runner."""
    for _ in _poll(home, "become ready"):
        if (record := _read_record(home)) or not _is_runner_alive(home):
            break
    return record


def _read_record(home: Path) -> dict[str, Any] | None:
    """The runner's record, if a runner answers."""
    path = socket_path(home)
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.connect(str(path))
            record: dict[str, Any] = json.loads(runner_file(home).read_bytes())
        except (FileNotFoundError, ConnectionError, ValueError):
            return None
        if sys.platform == "linux":
            # The file's pid may be a dead runner's or another namespace's. The kernel's is neither.
            record["pid"], _, _ = struct.unpack(
                "3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            )
    return record


def _is_runner_alive(home: Path) -> bool:
    with lock_path(home).open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def _hold_start_lock(home: Path, mode: int) -> Iterator[None]:
    """`mode` is LOCK_EX to start or replace the runner, and LOCK_SH to prevent that."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home / "start.lock").open("a+b") as lock:
        while True:
            try:
                fcntl.flock(lock, mode | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                current_interruption().pause(_POLL_SECONDS)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a forked child may have a copy of the descriptor


def _poll(home: Path, goal: str) -> Iterator[None]:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(_POLL_SECONDS)
    raise Unavailable(f"The runner didn't {goal} within {_TIMEOUT_SECONDS} s. See {home / 'runner.log'}.")
