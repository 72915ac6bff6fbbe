"""Temporal's development server, workers, and a runner that uses them. Each is a process of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from patchgate_runner.storage.folder import open_tokens
from support.gates import eventually
from support.runner import DEADLINE, PATCHGATE, Runner, environment

NO_ENGINE = {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}
_TOOLS = Path(__file__).parents[2] / ".tools/temporal/bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class _Process:
    process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process.poll() is None:
            self.signal(signal.SIGCONT)
            self.signal(signal.SIGINT)
            try:
                self.process.wait(DEADLINE)
            finally:
                self.kill()

    def _spawn(self, command, env, ready):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                env=environment(env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            eventually(lambda: self.process.poll() is not None or ready())
            assert self.process.poll() is None, self.log
        except BaseException:
            self.kill()
            raise
        return self


class Temporal(_Process):
    """A restart keeps its address and its database. It has the namespaces `default` and `other`."""

    stop = _Process.kill

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._log = self.folder / "temporal.log"
        self._program = shutil.which("temporal", path=f"{_TOOLS}{os.pathsep}{os.environ['PATH']}")
        assert self._program, "Temporal's command line is missing. `make test-cluster` installs it."

    def start(self):
        options = ["--headless", "--ip", "127.0.0.1", "--port", self.port, "--namespace", "other"]
        options += ["--db-filename", self.folder / "temporal.db"]
        options += ["--sqlite-pragma", "journal_mode=wal", "--sqlite-pragma", "synchronous=off"]
        return self._spawn([self._program, "server", "start-dev", *options], None, self._answers)

    def cli(self, *args):
        done = self._run(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def history(self, check_id, *args):
        return json.loads(self.cli("workflow", "show", "-w", f"check-{check_id}", "-o", "json", *args))[
            "events"
        ]

    def _answers(self):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.port)):
                return False
        return self._run("operator", "namespace", "describe", "-n", "default").returncode == 0

    def _run(self, *args):
        return subprocess.run(
            [self._program, *args, "--address", self.address], capture_output=True, text=True
        )


class Worker(_Process):
    """Once started it has `http`, and `home`: its own folder, by which its containers are labelled."""

    token = None

    def __init__(self, server, name, *args, env=None, program=PATCHGATE):
        self._data = server.home.with_name(f"{server.home.name}-{name}")
        self._log = self._data.with_name(f"{self._data.name}.log")
        self.home = self._data / "workers" / "1"
        self.command = [
            *program,
            "worker",
            "--temporal",
            server.temporal.address,
            "--server",
            server.address,
        ]
        self.command += args
        self._env = {"PATCHGATE_HOME": self._data, "PATCHGATE_TOKEN": server.worker_token} | (env or {})

    def start(self):
        connections = self.log.count("connected to Temporal") if self._log.exists() else 0
        self._spawn(self.command, self._env, lambda: self.log.count("connected to Temporal") > connections)
        self.http = json.loads((self.home / "worker.json").read_bytes())["http"]
        return self


class Cluster(Runner):
    """A `Runner` that has no engine, and hands its checks to workers. They end with it, but outlast its restarts."""

    def __init__(self, temporal, home, *args, workers=1, env=None, **options):
        super().__init__(home, "--temporal", temporal.address, *args, env=NO_ENGINE | (env or {}), **options)
        self.temporal = temporal
        self.workers = []
        self._numbers = count()
        self._first_workers = workers
        self._worker_env = env or {}
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self.start()
            stack.callback(self.stop)
            self._stack = stack
            self.worker_token = self.new_worker_token("workers")
            for _ in range(self._first_workers):
                self.add_worker()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def new_worker_token(self, name):
        with closing(open_tokens(self.home)) as tokens:
            return tokens.create(name, worker=True)

    def add_worker(self, *args, env=None, **options):
        name = f"worker{next(self._numbers)}"
        worker = Worker(self, name, *args, env=self._worker_env | (env or {}), **options)
        self.workers.append(self._stack.enter_context(worker))
        return worker
