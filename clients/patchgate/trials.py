"""Small checks that show whether a runner's host confines its steps.

Each oversteps one limit by a fixed amount, so none harms a host where that limit doesn't hold.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from patchgate.checks import Log, Phase
from patchgate.client import Client
from patchgate.results import Result, Verdict

_ENGINE = (
    "On the runner's host, `docker info` must work for the runner's user: install Docker, start it with "
    "`sudo systemctl enable --now docker`, and add the user to the group `docker` or set DOCKER_HOST. "
    "Restart the runner after a change of groups or variables."
)
_CGROUPS = (
    "`docker info` on the runner's host warns of each missing cgroup controller. A rootless engine needs "
    "cgroup v2, and `Delegate=cpu memory pids` under [Service] in /etc/systemd/system/user@.service.d/"
    "delegate.conf. On a Raspberry Pi, add `cgroup_enable=memory` to the kernel's command line."
)
_RUNTIME = (
    "The engine ignores a setting that it was given. Look for a proxy in front of it, or try its default "
    "runtime, runc."
)
_DOWNLOADS = "The runner's host needs free disk space, and must reach a Debian mirror and a Python index."

_ISOLATION = """
import os, re
status = open("/proc/self/status").read()
assert os.getuid() != 0, "steps run as root"
assert not int(re.search(r"CapEff:\\s*(\\w+)", status)[1], 16), "steps have capabilities"
assert not re.search(r"NoNewPrivs:\\s*0", status), "steps can gain privileges"
assert os.statvfs("/").f_flag & os.ST_RDONLY, "the root is writable"
"""
_NETWORK = """
routes = [line for line in open("/proc/net/route").readlines()[1:] if not line.startswith("lo\\t")]
assert not routes, "the container has a route out"
"""
_CPUS = """
import time
began, used = time.monotonic(), time.process_time()
while time.monotonic() - began < 1.5:
    pass
share = (time.process_time() - used) / (time.monotonic() - began)
assert share < 0.4, f"a busy loop got {share:.2f} of a core under a limit of 0.25"
"""
_PIDS = """
import os, time
for _ in range(100):
    if not os.fork():
        time.sleep(3)
        os._exit(0)
"""


@dataclass(frozen=True, slots=True)
class Trial:
    name: str
    program: str
    claim: str
    advice: str
    limits: dict[str, str | float] = field(default_factory=dict)
    stopped: bool = True
    """The limit of this name must end the program. Otherwise the program must succeed."""


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    ok: bool
    seen: str
    advice: str = ""


TRIALS = (
    Trial("engine", "", "a container started, with its limits set", _ENGINE, stopped=False),
    Trial("isolation", _ISOLATION, "no root, no capabilities, a read-only system", _RUNTIME, stopped=False),
    Trial("network", _NETWORK, "no route out of the container", _RUNTIME, stopped=False),
    Trial("cpus", _CPUS, "a busy loop was held to its quarter of a core", _CGROUPS, {"cpus": 0.25}, False),
    Trial("memory", "b'x' * (160 << 20)", "taking 160 MiB was stopped at 64", _CGROUPS, {"memory": "64MiB"}),
    Trial("pids", _PIDS, "starting 100 processes was stopped at 32", _CGROUPS, {"pids": 32}),
    Trial("disk", "open('big', 'wb').write(bytes(16 << 20))", "writing 16 MiB was stopped at 8", _RUNTIME),
    Trial(
        "output", "print('x' * (2 << 20))", "printing 2 MiB was stopped at 1", _RUNTIME, {"output": "1MiB"}
    ),
    Trial(
        "timeout", "import time; time.sleep(30)", "a 30 s sleep was stopped at 1", _RUNTIME, {"timeout": "1s"}
    ),
)


def attempt(trial: Trial, client: Client, on_event: Callable[[Phase | Log], object] | None) -> Finding:
    limits = {"memory": "128MiB", "disk": "8MiB"} | trial.limits
    gate = '[[step]]\nname = "trial"\nrun = "python trial.py"\n[limits]\n'
    gate += "".join(f"{key} = {json.dumps(value)}\n" for key, value in limits.items())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.py").write_text(trial.program)
        result = client.check(
            client.snapshot(folder),
            gate=gate.encode(),
            label=f"doctor: {trial.name}",
            no_cache=True,
            on_event=on_event,
            logs=False,
        )
    return conclude(trial, result)


def conclude(trial: Trial, result: Result) -> Finding:
    if result.verdict is Verdict.ERROR or not result.steps:
        reason = result.reasons[0]
        advice = _CGROUPS if "cgroup" in reason.message else _ENGINE
        advice = {"engine": advice, "environment": _DOWNLOADS}.get(reason.code, "Read the runner's log.")
        return Finding(trial.name, False, reason.message, advice)
    step = result.steps[0]
    if step.limit == trial.name if trial.stopped else not (step.exit_code or step.limit):
        return Finding(trial.name, True, trial.claim)
    if step.limit:
        seen = f"the trial hit the {step.limit} limit instead"
    elif step.exit_code:
        seen = step.log_tail.strip().rpartition("\n")[2].removeprefix("AssertionError: ")
    else:
        seen = "the trial went past the limit, and nothing stopped it"
    return Finding(trial.name, False, seen or f"the trial exited with status {step.exit_code}", trial.advice)
