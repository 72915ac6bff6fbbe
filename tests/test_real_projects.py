"""Projects from PyPI, with no gate spec, against what plain pytest says of them on the host."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass, field

import pytest

from support.repos import write_files

INICONFIG_TESTS = """\
import iniconfig


def test_a_value():
    assert iniconfig.IniConfig("x.ini", data="[s]\\na = 1")["s"]["a"] == "1"


def test_a_comment_after_a_semicolon():
    assert list(iniconfig.IniConfig("x.ini", data="[s]\\n; note\\na = 1")["s"]) == ["a"]
"""


@dataclass
class Project:
    release: tuple
    source: str
    right: str
    wrong: str
    added: dict = field(default_factory=dict)


PROJECTS = [
    Project(
        ("cachetools", "6.2.0", "38b328c0889450f05f5e120f56ab68c8abaf424e1275522b138ffc93253f7e32"),
        "src/cachetools/__init__.py",
        "if size > maxsize:",
        "if size >= maxsize:",
    ),
    Project(
        ("six", "1.17.0", "ff70335d468e7eb6ec65b95b99d3a2836546063f63acc5171de367e834932a81"),
        "six.py",
        'return s.encode("latin-1")',
        'return s.encode("utf-8")',
    ),
    # pytest itself imports this one, so the image has a copy that must not be the one tested.
    Project(
        ("iniconfig", "2.1.0", "3abbd2e30b36733fee78f9c7f7308f2d0050e88f0087fd25c2645f63c773e1c7"),
        "src/iniconfig/_parse.py",
        'COMMENTCHARS = "#;"',
        'COMMENTCHARS = "#"',
        {"tests/test_ini.py": INICONFIG_TESTS},
    ),
]

# six tests for optional and removed parts of the standard library, which differ between the host and the image.
OPTIONAL_MODULES = re.compile(r"test_move_items(\[(tkinter|dbm_)|_urllib_request\[(Fancy)?URLopener)")


def on_the_host(repo):
    env = {"PYTHONPATH": "src", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v"],
        cwd=repo,
        env=env | {"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    lines = re.findall(r"^(\S+::\S+) (?:<- \S+ )?([A-Z]+)\b.*%\]$", done.stdout, re.MULTILINE)
    assert f"collected {len(lines)} item" in done.stdout, done.stdout + done.stderr
    return {test: outcome.lower() for test, outcome in lines}


def portable(results):
    return {test: outcome for test, outcome in results.items() if not OPTIONAL_MODULES.search(test)}


@pytest.fixture(params=PROJECTS, ids=lambda project: project.release[0])
def project(request):
    return request.param


@pytest.fixture
def repo(project, sdist):
    root = sdist(*project.release)
    write_files(root, project.added)
    return root


def test_a_harmless_patch_passes_with_plain_pytests_outcomes(project, repo, client, diff):
    source = (repo / project.source).read_text()

    result = client.check(repo, patch=diff(repo, {project.source: source + "\n# Harmless.\n"}))

    assert result.verdict == "pass", result.reasons
    baseline = {test.id: test.baseline for test in result.tests}
    assert {test.id: test.candidate for test in result.tests} == baseline
    plain = on_the_host(repo)
    assert portable(baseline) == portable(plain)


def test_a_one_line_break_names_the_tests_that_plain_pytest_fails(project, repo, client, diff):
    source = (repo / project.source).read_text()
    assert source.count(project.right) == 1
    broken = {project.source: source.replace(project.right, project.wrong)}

    result = client.check(repo, patch=diff(repo, broken))

    write_files(repo, broken)
    plain = portable(on_the_host(repo))
    failing = {test for test, outcome in plain.items() if outcome == "failed"}
    assert 0 < len(failing) < len(plain)
    assert result.verdict == "fail"
    assert [(reason.code, set(reason.tests)) for reason in result.reasons] == [("regression", failing)]
    assert portable({test.id: test.candidate for test in result.tests}) == plain
