"""The replay benchmark selects commits from git history, records each check, and resumes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.repos import git, write_files

TEST = "from shapes import get_area\n\n\ndef test_square():\n    assert get_area(2, 2) == 4\n"
HISTORY = {
    "Start": {
        "shapes.py": "def get_area(width, height):\n    return width + height\n",
        "tests/test_shapes.py": TEST,
    },
    "Fix the area of rectangles": {
        "shapes.py": "def get_area(width, height):\n    return width * height\n",
        "tests/test_shapes.py": f"{TEST}\n\ndef test_rectangle():\n    assert get_area(2, 3) == 6\n",
    },
    "Fix the manual": {"README.md": "Shapes\n", "docs/conf.py": "title = 'Shapes'\n"},
    "Add a unit": {"units.py": "METRE = 1\n"},
}


@pytest.fixture
def checkouts(tmp_path):
    repo = tmp_path / "checkouts" / "shapes"
    for subject, files in HISTORY.items():
        write_files(repo, files)
        git(repo, "init", "--quiet")
        git(repo, "add", "--all")
        git(repo, "commit", "--quiet", "--message", subject)
    return repo.parent


def run_replay(*arguments, env=None):
    command = [sys.executable, "-m", "benchmarks.replay", *map(str, arguments)]
    root = Path(__file__).parents[2]
    process = subprocess.run(command, cwd=root, env=os.environ | (env or {}), capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("options", [[], ["--commits", 1, "--fixes", 1]])
def test_code_commits_and_the_test_part_of_a_fix_are_selected(checkouts, options):
    lines = run_replay(checkouts, "--dry-run", *options).splitlines()
    assert [line.split(" ", 2)[2] for line in lines] == [
        "commit Add a unit",
        "commit Fix the area of rectangles",
        "tests_only Fix the area of rectangles",
    ]


def test_a_fix_passes_its_test_part_fails_and_a_second_run_resumes(checkouts, runner, tmp_path):
    output = tmp_path / "replay.jsonl"
    fix_id = git(checkouts / "shapes", "rev-parse", "HEAD~2").decode()[:10]
    arguments = (checkouts, "--only", fix_id, "--output", output)
    report = run_replay(*arguments, env=runner.client_env)
    content = output.read_text()
    records = [json.loads(line) for line in content.splitlines()]
    assert [(record["kind"], record["verdict"]) for record in records] == [
        ("commit", "pass"),
        ("tests_only", "fail"),
    ]
    assert "tests/test_shapes.py::test_rectangle" in records[1]["reasons"][0]["tests"]

    output.write_text(content + '{"project": "sha')
    assert run_replay(*arguments, env=runner.client_env) == report
    assert output.read_text() == content
