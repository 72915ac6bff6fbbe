"""What can be shown of deploy/ without systemd as PID 1 or a registry."""

import subprocess
import sys
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "patchgate.service"
    text = (DEPLOY / "systemd/patchgate.service").read_text()
    unit.write_text(text.replace("/opt/patchgate/current", sys.prefix))
    done = run("systemd-analyze", "verify", unit)
    assert (done.returncode, "patchgate" in done.stdout + done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize("arguments", [["gate:7600"], ["https://gate"], ["--help"], ["a/b"], ["a", "b"]])
def test_the_installer_refuses_a_bad_host_before_it_changes_anything(arguments):
    done = run(DEPLOY / "install", *arguments)
    assert (done.returncode, done.stderr[:6]) == (1, "Usage:")
