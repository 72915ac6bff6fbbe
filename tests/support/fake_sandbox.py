"""A sandbox without Docker, for unit tests of orchestration and verdict rules.

It runs each plan's steps as host processes in a temporary directory, with the real pytest plug-in and the real
report parsers. It isolates nothing, and of the limits it enforces only the timeouts.
tests/sandbox/test_conformance.py holds it and the real sandbox to the same contract.
"""

import glob
import json
import marshal
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from patchgate.tree import EXECUTABLE, SYMLINK
from patchgate_images.guest import frames
from patchgate_images.guest.workspace import fingerprints
from patchgate_runner.masking import Mask
from patchgate_runner.runs import Run
from patchgate_runner.sandbox.commands import step_environment
from patchgate_runner.sandbox.steps import Budget, StepListener

_GUEST_DIRECTORY = Path(__file__).with_name("fake_guest")


class FakeSandbox:
    runtime = None

    def run(self, plan, blobs, progress, side, owner):
        budget = Budget(plan.limits.timeout, plan.limits.output, plan.limits.case_timeout)
        steps = []
        with tempfile.TemporaryDirectory(prefix="fake-") as directory:
            write_tree(Path(directory), plan.snapshot.with_changes(plan.changes), blobs)
            container = FakeContainer(directory, step_environment(plan.limits.cpus, plan.env))
            try:
                for step in plan.steps:
                    listener = StepListener(
                        step, partial(progress.log, side), lambda: progress.cancelled, Mask(plan.env)
                    )
                    steps.append(result := listener.run(container, budget, plan.stall_limits))
                    if result.limit or (result.exit_code and result.report is None and not step.for_effect):
                        break
            finally:
                container.close()
        return Run(tuple(steps))


def write_tree(directory, tree, blobs):
    for name, entry in tree.files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.mode == SYMLINK:
            path.symlink_to(blobs.read(entry.digest).decode())
        else:
            path.write_bytes(blobs.read(entry.digest))
            path.chmod(0o755 if entry.mode == EXECUTABLE else 0o644)


class FakeContainer:
    """Answers step requests with the frames that the supervisor would send. It is its own channel."""

    def __init__(self, directory, variables):
        self.channel = self
        self._directory = directory
        self._frames = queue.SimpleQueue()
        self._process = self._step_thread = None
        self._variables = variables | {
            "FAKE_SANDBOX_DIRECTORY": directory,
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "PWD": directory,
            "PYTHONPATH": f"{_GUEST_DIRECTORY}:{directory}/src:{directory}",
            "PYTEST_PLUGINS": "patchgate_images.guest.plugin",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def send(self, kind, payload):
        assert kind == frames.STEP
        self._step_thread = threading.Thread(target=self._run_step, args=(marshal.loads(payload),))
        self._step_thread.start()

    def flush(self):
        pass

    def receive(self, timeout_seconds, most):
        with suppress(queue.Empty):
            return self._frames.get(timeout=timeout_seconds)
        return None

    def is_running(self):
        return True

    def close(self):
        while self._step_thread.is_alive():
            self._kill_processes()
            self._step_thread.join(0.01)

    def _kill_processes(self):
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _run_step(self, request):
        start_time = time.monotonic()
        watched_paths = [f"{self._directory}/{path}" for path in request["watched"]]
        old_fingerprints = fingerprints(watched_paths)
        exit_code, limit = (
            self._run_command(request) if request["cases"] is None else self._run_cases(request)
        )
        altered = [
            index for index, new in enumerate(fingerprints(watched_paths)) if new != old_fingerprints[index]
        ]
        end = {"exit_code": exit_code, "limit": limit, "wall_seconds": time.monotonic() - start_time}
        self._frames.put((frames.END, json.dumps(end | {"altered": altered}).encode()))

    def _run_command(self, request):
        def find_reports():
            return sorted(glob.glob(f"{self._directory}/{request['junit']}")) if request["junit"] else []

        for path in find_reports():
            os.unlink(path)
        readers = []
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("\0" + self._directory)
            listener.listen()
            acceptor = threading.Thread(
                target=self._accept_plugins, args=(listener, request["pytest"], readers)
            )
            acceptor.start()
            exit_code, output, _ = self._run_process(
                f"exec 2>&1\n{request['command']}", [], b"", request["timeout"]
            )
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()
        for reader in readers:
            reader.join()
        self._frames.put((frames.LOG, output))
        for path in find_reports():
            self._frames.put((frames.JUNIT, Path(path).read_bytes()))
        return (-signal.SIGKILL, "timeout") if exit_code is None else (exit_code, "")

    def _run_cases(self, request):
        for args, stdin in request["cases"]:
            command = request["command"] + ' "$@"' * bool(args)
            exit_code, stdout, stderr = self._run_process(command, args, stdin, request["case_timeout"])
            if exit_code is None:
                return -signal.SIGKILL, "case_timeout"
            self._frames.put((frames.CASE, frames.CASE_HEADER.pack(exit_code, len(stdout)) + stdout + stderr))
        return 0, ""

    def _run_process(self, command, args, stdin, timeout_seconds):
        """Returns the exit code, which is None after a timeout, and both outputs."""
        self._process = process = subprocess.Popen(
            ["/bin/sh", "-c", command, "sh", *args],
            cwd=self._directory,
            env=self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            stdout, stderr = process.communicate(stdin, timeout_seconds)
        except subprocess.TimeoutExpired:
            self._kill_processes()
            return None, *process.communicate()
        return process.returncode, stdout, stderr

    def _accept_plugins(self, listener, options, readers):
        with suppress(OSError):  # the listener was shut down
            while True:
                connection, _ = listener.accept()
                connection.sendall(frames.frame(frames.STEP, options))
                lines = connection.makefile("rb")
                # Sessions are numbered in the order of their first lines.
                self._frames.put((frames.REPORT, lines.readline()))
                readers.append(threading.Thread(target=self._forward_lines, args=(connection, lines)))
                readers[-1].start()

    def _forward_lines(self, connection, lines):
        with connection, lines, suppress(ConnectionResetError):
            for line in lines:
                self._frames.put((frames.REPORT, line))
