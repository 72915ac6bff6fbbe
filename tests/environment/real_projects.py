"""Compares Patchgate, given no gate spec, with plain pytest on twenty projects. `make real-projects` runs this."""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from uv import find_uv_bin

from support import pypi, repos
from support.runner import Runner

PROJECTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
ENOUGH = 0.9
WITH_LOOPBACK = """
import fcntl, os, socket, struct, sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""
RECORDER = """
import json, os

outcomes = {}


def pytest_runtest_logreport(report):
    expected = hasattr(report, "wasxfail")
    if report.failed:
        outcomes[report.nodeid] = "failed" if report.when == "call" else "error"
    elif outcomes.get(report.nodeid) in ("failed", "error"):
        pass
    elif report.skipped:
        outcomes[report.nodeid] = "xfailed" if expected else "skipped"
    elif report.when == "call":
        outcomes.setdefault(report.nodeid, "xpassed" if expected else "passed")


def pytest_collectreport(report):
    if not report.passed:
        outcomes[report.nodeid] = "error" if report.failed else "skipped"


def pytest_sessionfinish():
    with open(os.environ["OUTCOMES"], "w") as file:
        json.dump(outcomes, file)
"""


def plain_pytest(repo, needs, folder):
    """In a virtual environment with an editable install, with only loopback and without root's rights."""
    uv, venv = find_uv_bin(), folder / "venv"
    subprocess.run([uv, "venv", "-q", "--no-project", "--python", sys.executable, venv], check=True)
    install = [uv, "pip", "install", "-q", "--no-config", "--python", venv, "-e", repo, "pytest", *needs]
    subprocess.run(install, check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("recorder.py").write_text(RECORDER)
    env = {"PATH": f"{venv}/bin:/usr/bin:/bin", "HOME": folder, "LANG": "C.UTF-8", "TZ": "UTC"}
    env |= {"PYTHONHASHSEED": "0", "OUTCOMES": folder / "outcomes.json"}
    offline = ["unshare", "--net", "--map-root-user", sys.executable, "-c", WITH_LOOPBACK]
    pytest = ["unshare", "--map-user=1000", "pytest", "-p", "recorder", "--continue-on-collection-errors"]
    subprocess.run(
        [*offline, *pytest], cwd=repo, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=1800
    )
    return json.loads(env["OUTCOMES"].read_text()) if env["OUTCOMES"].exists() else {}


def renumbered(outcomes, varying):
    """Leaves the part that varies from run to run out of each id, and numbers the ids that are then alike."""
    seen, found = Counter(), {}
    for test, outcome in sorted((re.sub(varying, "", test), outcome) for test, outcome in outcomes.items()):
        seen[test] += 1
        found[f"{test} #{seen[test]}"] = outcome
    return found


def compare(name, client, folder):
    project = PROJECTS[name]
    folder.mkdir()
    repo = pypi.unpack_sdist(name, project["version"], project["sha256"], folder)
    path, right, wrong = project["break"]
    broken = (repo / path).read_bytes().replace(right.encode(), wrong.encode(), 1)
    result = client.check(repo, patch=repos.diff(repo, {path: broken}))
    ours = {test.id: str(test.baseline) for test in result.tests if test.baseline != "missing"}
    plain = plain_pytest(repo, project["needs"], folder)
    if varying := project.get("varying"):
        ours, plain = (renumbered(each, varying) for each in (ours, plain))
    differing = sorted(test for test in {*ours, *plain} if ours.get(test) != plain.get(test))
    red = sum(outcome in ("failed", "error") for outcome in plain.values())
    for test in differing[:5]:
        print(f"{name}: {test}: {plain.get(test)} with plain pytest, {ours.get(test)} here", file=sys.stderr)
    for reason in (*result.reasons, *result.notes):
        print(f"{name}: {reason.code}: {reason.message[:300]}", file=sys.stderr)
    print(
        f"| {name} {project['version']} | {len(plain)} | {red} | {len(differing)} | `{result.verdict}` |",
        flush=True,
    )
    return bool(plain) and not differing and result.verdict == "fail"


def main(names):
    print("| Project | Tests | Red under plain pytest | Outcomes that differ | With a one-line break |")
    print("|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        Runner(Path(folder, "home")) as runner,
        runner.client() as client,
        ThreadPoolExecutor(2 * os.cpu_count()) as pool,
    ):
        jobs = [pool.submit(compare, name, client, Path(folder, name)) for name in names]
        agreeing = sum(job.result() for job in as_completed(jobs))
    print(f"\n{agreeing} of {len(names)} agree and turn `fail`.")
    return agreeing < ENOUGH * len(names)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PROJECTS)))
