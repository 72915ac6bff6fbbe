"""Patchgate as users install it: into a new environment, far from the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.repos import commit, git
from support.runner import run_cli

ROOT = Path(__file__).parents[1]
OLDEST_PYTHON = ROOT / ".tools/python3.11/bin/python"  # from `make test-tools`
LOCKED_VERSIONS = ("-c", ROOT / "requirements/dev.txt")


def uv(*args):
    done = subprocess.run([find_uv_bin(), *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repo of its own, so that changes not yet committed are tested too."""
    folder = tmp_path_factory.mktemp("clone")
    for name in (
        git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").decode().split("\0")
    ):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    commit(folder)
    return folder


@pytest.fixture
def install(tmp_path):
    """Installs a requirement, by default at the locked versions, and returns a function that runs its `patchgate`."""

    def run(*args, env=None):
        home = {"PATCHGATE_HOME": tmp_path / "home", "PYTHONPATH": None}
        return run_cli(*args, cwd=tmp_path, env=home | (env or {}), program=[tmp_path / "venv/bin/patchgate"])

    def install(requirement, python=sys.executable, options=LOCKED_VERSIONS):
        uv("venv", "--no-project", "--python", python, tmp_path / "venv")
        uv("pip", "install", "--python", tmp_path / "venv", *options, requirement)
        return run

    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    yield install
    if (tmp_path / "home/runner.json").exists():
        run("stop")


def assert_it_judges(patchgate, env=None):
    for patch, status, verdict in (("good", 0, "pass"), ("inapplicable", 4, "rejected")):
        done = patchgate("check", "durations", "--patch", f"patches/{patch}.diff", "--json", env=env)
        assert done.returncode == status, done.stdout + done.stderr
        assert json.loads(done.stdout)["verdict"] == verdict


def test_from_a_wheel(clone, install, tmp_path):
    uv("build", "--no-build-isolation", "--python", sys.executable, "--out-dir", tmp_path / "dist", clone)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    assert_it_judges(install(wheel))


def test_from_a_git_url(clone, install):
    assert_it_judges(install(f"git+{clone.as_uri()}"))


def test_the_client_alone_talks_to_a_running_server(clone, install, runner, tmp_path):
    patchgate = install(clone / "clients")

    assert_it_judges(patchgate, env=runner.client_env)

    listed = json.loads(uv("pip", "list", "--python", tmp_path / "venv", "--format", "json"))
    assert not {"patchgate", "docker", "uv"} & {package["name"] for package in listed}
    without_server = patchgate("check", "durations", "--patch", "patches/good.diff")
    assert without_server.returncode != 0
    assert "PATCHGATE_SERVER" in without_server.stderr
    assert "Traceback" not in without_server.stderr


def test_client_and_runner_work_on_the_oldest_supported_python(clone, install, tmp_path):
    assert_it_judges(install(f"{clone}[cluster,loop,mcp]", OLDEST_PYTHON))

    program = """
import importlib, pkgutil, sys
assert sys.version_info[:2] == (3, 11), sys.version
for name in ("patchgate", "patchgate_runner"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not module.name.endswith("__main__"):
            print(importlib.import_module(module.name).__name__)
"""
    imported = run_cli(program=[tmp_path / "venv/bin/python", "-I", "-c", program])
    assert imported.returncode == 0, imported.stderr
    assert {"patchgate.mcp_server", "patchgate_runner.cluster.worker"} < set(imported.stdout.split())


def test_the_client_works_with_the_lowest_declared_dependencies(clone, install, runner, tmp_path):
    options = ("--resolution", "lowest-direct", "-r", clone / "clients/pyproject.toml")
    assert_it_judges(install(clone / "clients", OLDEST_PYTHON, options), env=runner.client_env)
    assert "grpcio==1.68.1" in uv("pip", "freeze", "--python", tmp_path / "venv").split()
