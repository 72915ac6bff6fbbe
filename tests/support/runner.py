"""A real runner in a process of its own, and the real command line."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import patchgate

PATCHGATE = (sys.executable, "-m", "patchgate")
DEADLINE = 120


def environment(*layers):
    """This process's environment with `layers` on top. A value of None unsets the variable."""
    merged = dict(os.environ)
    for layer in layers:
        merged.update(layer or {})
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_cli(*args, stdin="", cwd=None, env=None, program=PATCHGATE):
    """Returns the CompletedProcess, with its output as text. `stdin` is text or bytes."""
    done = subprocess.run(
        [*program, *map(str, args)],
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        cwd=cwd,
        env=environment(env),
        capture_output=True,
    )
    done.stdout, done.stderr = (data.decode(errors="surrogateescape") for data in (done.stdout, done.stderr))
    return done


class Runner:
    """`patchgate serve` on free loopback ports. `args` come last, so they can override the addresses.

    Once started it has `pid`, `address` (gRPC), `http` and `token`. A restart keeps the data folder and
    both addresses, so that clients can join again.
    """

    def __init__(self, home, *args, env=None, program=PATCHGATE):
        self.home = Path(home)
        self.args = [str(arg) for arg in args]
        self.env = env
        self.program = program
        self.address = self.http = "127.0.0.1:0"
        self.process = None
        self._log = self.home.with_name(self.home.name + ".log")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def client_env(self):
        """The variables that point a client at this runner."""
        return {"PATCHGATE_SERVER": self.address, "PATCHGATE_TOKEN": self.token}

    def client(self):
        return patchgate.Client(self.address, token=self.token)

    def start(self):
        self.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.program, "serve", "--listen", self.address, "--http", self.http, *self.args],
                env=environment({"PATCHGATE_HOME": self.home}, self.env),
                cwd=self.home.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.pid = self.process.pid
        card = self._await_card()
        self.address, self.http = card["listen"], card["http"]
        self.token = (self.home / "token").read_text().strip()
        return self

    def stop(self):
        if self.process is None or self.process.poll() is not None:
            return
        self.process.send_signal(signal.SIGINT)  # SIGTERM would wait for running checks
        try:
            self.process.wait(DEADLINE)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"the runner ignored SIGINT:\n{self.log}") from None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def _await_card(self):
        deadline = time.monotonic() + DEADLINE
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                card = json.loads((self.home / "runner.json").read_bytes())
            except (FileNotFoundError, ValueError):
                card = {}
            # A runner that was killed leaves its card behind.
            if card.get("pid") == self.pid:
                return card
            time.sleep(0.02)
        self.kill()
        raise AssertionError(f"the runner didn't start (status {self.process.returncode}):\n{self.log}")
