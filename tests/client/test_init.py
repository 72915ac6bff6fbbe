import pytest

from patchgate_runner.spec import parse_gate
from patchgate_runner.suggesting import suggest_spec
from support.gates import BROKEN_CALC, CALC, PROJECT, outcomes

UNITTEST = (
    "import unittest\nfrom calc import add\n\n\n"
    "class Add(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(add(2, 3), 5)\n"
)
GOLDEN = {"golden/a.input.txt": "x\n", "golden/a.expected.txt": "x\n"}


def suggested(files):
    return parse_gate(suggest_spec(files, lambda path: files.get(path, "")).encode(), "snapshot")


@pytest.mark.parametrize(
    ("files", "commands", "apt"),
    [
        (PROJECT, ["pytest -q"], ()),
        (PROJECT | {"Makefile": "test: deps\r\n\tpython -m pytest\r\n"}, ["pytest -q"], ()),
        (PROJECT | {"Makefile": "test:\n\t./smoke.sh\n\nci:\n\tpytest\n"}, ["pytest -q", "make test"], ()),
        ({"Makefile": "test := 1\ncheck: app\n\t./app\n", "app.c": ""}, ["make check"], ("gcc", "libc6-dev")),
        (GOLDEN | {'my "é" app.py': ""}, ["python 'my \"é\" app.py'"], ()),
        (PROJECT | GOLDEN | {"cli.py": "__main__"}, ["pytest -q", "python cli.py"], ()),
    ],
)
def test_what_is_found(files, commands, apt):
    gate = suggested(files)
    assert ([step.run for step in gate.steps], gate.environment.apt) == (commands, apt)


@pytest.mark.parametrize(
    ("required", "base"),
    [(">=3.9", None), (">=3.13", "3.13"), (">=3.11.4", "3.11"), ("<3.11", "3.10"), ("soon", None)],
)
def test_a_python_that_the_default_base_lacks_gets_another(required, base):
    gate = suggested(PROJECT | {"pyproject.toml": f'[project]\nrequires-python = "{required}"\n'})
    assert gate.environment.base == (base and f"python:{base}-slim-bookworm")


def test_poetrys_python_counts_too():
    gate = suggested(PROJECT | {"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.12"\n'})
    assert gate.environment.base == "python:3.12-slim-bookworm"


def test_a_unittest_suite_gets_a_result_for_each_test(cli, client, make_repo, diff):
    repo = make_repo({"calc.py": CALC, "tests.py": UNITTEST})
    done = cli("init", cwd=repo)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True)
    result = client.check(repo, patch=diff(repo, {"calc.py": BROKEN_CALC}))
    assert outcomes(result) == {"tests.py::Add::test_it": ("passed", "failed")}


def test_a_red_baseline_is_reported_and_the_spec_kept(cli, make_repo):
    repo = make_repo({"Makefile": "test:\n\tfalse\n"})
    assert cli("init", repo).returncode == 5
    written = (repo / "patchgate.toml").read_text()
    again = cli("init", repo)
    assert (again.returncode, "exists already" in again.stderr) == (2, True)
    assert (repo / "patchgate.toml").read_text() == written


def test_it_asks_where_it_cannot_tell(cli, make_repo):
    assert "by hand" in cli("init", make_repo({"README": ""})).stderr
    repo = make_repo(GOLDEN)
    assert "--run" in cli("init", repo).stderr
    assert not (repo / "patchgate.toml").exists()
    assert cli("init", repo, "--run", "cat").returncode == 0
