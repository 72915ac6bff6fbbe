import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from patchgate.cli import main
from support.models import QUICK_PROJECT, ScriptedServer


@pytest.fixture(autouse=True)
def _no_real_model(monkeypatch):
    """The developer's own endpoint, keys, webhook and proxy must never be reached."""
    for name in list(os.environ):
        if name.startswith(("MODEL_", "OPENAI_", "PATCHGATE_WEBHOOK")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def scripted():
    with ExitStack() as stack:
        yield lambda *script: stack.enter_context(ScriptedServer(*script))


class Bench:
    """A repo, a jobs file and an output folder, with the command line pointed at them."""

    def __init__(self, cli, repo, folder, jobs):
        self._cli, self.repo = cli, repo
        self.out, self.jobs = folder / "out", folder / "jobs.json"
        self.jobs.write_text(json.dumps(jobs))
        self.arguments = (self.jobs, "--repo", repo)

    def loop(self, env, *args):
        return self._cli("loop", *self.arguments, "--out", self.out, *args, env=env)

    def watch(self, env, *args):
        return self._cli("watch", *self.arguments, "--history", self.out, *args, env=env)

    def rows(self):
        ledger = self.out / "ledger.jsonl"
        return [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []

    def patches(self):
        return {f"{path.parent.name}/{path.name}": path.read_bytes() for path in self.out.glob("*/*/*.diff")}


@pytest.fixture
def cli_here(runner, capfd):
    """As `cli`, but in this process, which spares each call a second for importing the SDK."""

    def run(*args, env):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        capfd.readouterr()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as leaving:
            for name, value in (runner.client_env | env).items():
                patch.setenv(name, value)
            patch.setattr(sys, "argv", ["patchgate", *map(str, args)])
            main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return subprocess.CompletedProcess(args, leaving.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def bench(cli_here, make_repo, tmp_path):
    """bench(*jobs, files=QUICK_PROJECT): each job is what it adds to an ordinary one."""

    def make(*jobs, files=QUICK_PROJECT):
        ordinary = {"id": "swap", "prompt": "Swap the operands in calc.py."}
        return Bench(cli_here, make_repo(files), tmp_path, [ordinary | job for job in jobs or [{}]])

    return make
