"""Runs the snippets of docs/integrations.md as they are written."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from patchgate.loop.jobs import read_jobs
from support import repos
from support.gates import BROKEN_CALC, PROJECT
from support.models import GOOD_CALC
from support.runner import environment

ROOT = Path(__file__).parents[2]
PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), str(ROOT / ".tools/grpcurl/bin"), os.environ["PATH"]]
)


def snippet(heading, page="integrations.md"):
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"^## {heading}\n.*?^```\w+\n(.*?)^```", text, re.S | re.M)[1]


@pytest.fixture
def repo(make_repo, diff):
    """Its trees are those of other tests, so that the runner's cache serves."""
    repo = make_repo(PROJECT)
    repos.write_files(repo, {".git/info/exclude": "*.diff\n"})
    patches = {"change.diff": BROKEN_CALC, "good.diff": GOOD_CALC}
    repos.write_files(repo, {name: diff(repo, {"calc.py": text}) for name, text in patches.items()})
    return repo


@pytest.fixture
def env(runner):
    outside_git = {name: None for name in os.environ if name.startswith("GIT_")}
    settings = {"PATH": PATH, "PATCHGATE_HOME": runner.home, "GIT_CONFIG_GLOBAL": os.devnull}
    return environment(outside_git, runner.client_env, settings)


@pytest.fixture
def run(repo, env):
    return lambda *command: subprocess.run(command, cwd=repo, env=env, capture_output=True, text=True)


@pytest.fixture
def branch(repo, tmp_path):
    """The repo is on a branch whose breaking commit lies under an empty one."""
    repos.git(tmp_path, "init", "--quiet", "--bare")
    repos.git(repo, "remote", "add", "origin", tmp_path)
    repos.git(repo, "push", "--quiet", "origin", "main")
    repos.git(repo, "switch", "--quiet", "--create", "topic")
    for files in ({"calc.py": BROKEN_CALC}, {}):
        repos.write_files(repo, files)
        repos.commit(repo)


def test_python(run):
    printed = run(sys.executable, "-c", snippet("Python")).stdout
    assert printed.startswith("fail\n") and "test_add" in printed


def test_asyncio(run):
    assert run(sys.executable, "-c", snippet("asyncio")).stdout == "change.diff fail\ngood.diff pass\n"


def test_grpcurl(run, runner):
    script = snippet("A verdict with grpcurl", "api.md")
    assert "127.0.0.1:7600" in script
    done = run("sh", "-c", script.replace("127.0.0.1:7600", runner.address))
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["result"]["verdict"] == "VERDICT_FAIL"


def test_mcp(repo, env):
    async def ask():
        settings = json.loads(snippet("MCP"))["mcpServers"]["patchgate"]
        async with Client(StdioServerParameters(**settings, cwd=repo, env=env)) as agent:
            return await agent.call_tool("check_patch", {"patch": (repo / "good.diff").read_text()})

    assert asyncio.run(ask()).structured_content["verdict"] == "pass"


def test_a_ci_job(run, repo, branch):
    done = run("sh", "-c", snippet("A CI job"))
    assert done.returncode == 1, done.stderr
    assert "test_add" in (repo / "patchgate.xml").read_text()


def test_a_pre_push_hook(run, repo, branch):
    repos.write_files(repo, {".git/hooks/pre-push": snippet("A pre-push hook"), "calc.py": GOOD_CALC})
    (repo / ".git/hooks/pre-push").chmod(0o755)
    refused = run("git", "push", "origin", "topic")
    assert refused.returncode and "regression" in refused.stdout + refused.stderr
    repos.commit(repo)
    for refspec in ("topic", ":topic", "main:same"):
        done = run("git", "push", "origin", refspec)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_jobs_file(tmp_path):
    (tmp_path / "jobs.json").write_text(snippet("Jobs", "loop.md"))
    assert [job.id for job in read_jobs(tmp_path / "jobs.json")] == ["days", "empty", "tidy"]
