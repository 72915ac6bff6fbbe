"""The container peers. All use Patchgate's image with the repo and its bytecode added, so a job is only a patch."""

import json
import shlex
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.contenders.attempt import Attempt, Judge, Unfit, run, timed
from benchmarks.workloads import CACHE, Change, Workload

LIBRARIES = ("epicbox", "llm-sandbox", "llm-sandbox-pool", "swe-bench")
PEERS = ("docker-run", *LIBRARIES)

_ROOT = "/testbed"  # the SWE-bench harness knows no other place


def _docker(*args: str) -> str:
    done = run(["docker", *args])
    if done.returncode:
        raise Unfit(f"docker {args[0]} failed: {(done.stdout + done.stderr)[-2000:]}")
    return done.stdout.strip()


@contextmanager
def derived_image(image: str, workload: Workload) -> Iterator[str]:
    """Commits a container, since a build may ask a registry about its base."""
    script = (
        f"rm -f /usr/{{,local/}}lib/python3*/*-packages/patchgate.pth && chown -R 0:0 . && {workload.command}"
    )
    options = ["--pull", "never", "--network", "none", "--workdir", _ROOT]
    options += ["--stop-signal", "SIGKILL", "--env", f"PYTHONPATH={_ROOT}/src:{_ROOT}"]
    container = _docker("create", *options, image, "bash", "-c", script)
    try:
        _docker("cp", f"{workload.repo}/.", f"{container}:{_ROOT}")
        _docker("start", "--attach", container)
        derived = _docker("commit", "--change", 'CMD ["bash"]', container)
    finally:
        _docker("rm", "--force", container)
    try:
        yield derived
    finally:
        _docker("rmi", "--no-prune", derived)


def _script(workload: Workload, change: Change) -> str:
    return f"cd {_ROOT} && printf %s {shlex.quote(change.diff)} | git apply || exit 99; {workload.command}"


def docker_run(image: str, workload: Workload) -> Judge:
    command = ["docker", "run", "--rm", "--network", "none", "--pull", "never", image, "sh", "-c"]
    return lambda change: timed(lambda: run([*command, _script(workload, change)]))


@contextmanager
def library(name: str, image: str, workload: Workload) -> Iterator[Judge]:
    """Keeps driver.py running in the peers' environment."""
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "log"), "w+") as log:
        address = str(Path(scratch, "socket"))

        def complaint() -> Unfit:
            return Unfit(Path(log.name).read_text(errors="replace")[-2000:])

        def judge(change: Change) -> Attempt:
            job = {"script": _script(workload, change), "diff": change.diff, "command": workload.command}
            with socket.socket(socket.AF_UNIX) as link:
                link.connect(address)
                link.sendall(json.dumps(job).encode() + b"\n")
                if not (answer := link.makefile().readline()):
                    raise complaint()
            return Attempt(*json.loads(answer))

        command = [
            CACHE / "peers/bin/python",
            "-P",
            Path(__file__).with_name("driver.py"),
            name,
            image,
            address,
        ]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=scratch, stdin=pipe, stdout=pipe, stderr=log) as driver:
            if not driver.stdout.readline():
                raise complaint()
            yield judge
