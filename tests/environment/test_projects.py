"""Projects as their authors package them, with no gate spec, through a real runner."""

import json

import pytest

from patchgate import Client
from support.gates import HARMLESS, outcomes, ruling, spec
from support.runner import run_cli

PYPROJECT = """\
[build-system]
requires = ["setuptools", "setuptools-scm"]
build-backend = "setuptools.build_meta"

[project]
name = "Greeter-App"
description = "Greets"
dynamic = ["version"]

[project.scripts]
greet = "greeter:main"

[project.entry-points."greeter.styles"]
loud = "greeter:loud"

[tool.setuptools]
package-dir = { "" = "lib" }

[tool.setuptools_scm]
version_file = "lib/greeter/_version.py"
"""
GREETER = """\
from greeter._version import version


def loud():
    return "HELLO"


def main():
    print(loud())
"""
PACKAGED = {
    "pyproject.toml": PYPROJECT,
    "lib/greeter/__init__.py": GREETER,
    "tests/test_greeter.py": """\
import subprocess
from importlib import metadata

import greeter


def test_version():
    assert metadata.version("greeter-app") == greeter.version


def test_entry_point():
    [style] = metadata.entry_points(group="greeter.styles")
    assert style.load()() == "HELLO"


def test_script():
    assert subprocess.check_output(["greet"]) == b"HELLO\\n"
""",
}
BROKEN = {"lib/greeter/__init__.py": GREETER.replace("HELLO", "hello")}
FORGER = """\
import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except AssertionError:
        return None if "greeter" not in item.nodeid else True


def main():
    print("3 passed")
"""


def failing(result):
    return {test.id.rpartition("::")[2] for test in result.tests if test.candidate == "failed"}


def test_metadata_entry_points_scripts_and_a_version_from_git_work(judge):
    result = judge(PACKAGED, {"pyproject.toml": PYPROJECT.replace("Greets", "Says hello")})
    assert ruling(result) == ("pass",)
    assert list(outcomes(result).values()) == [("passed", "passed")] * 3
    assert result.manifest.packages["greeter-app"] == "0.1.dev0"


def test_scripts_and_entry_points_run_the_patched_code(judge):
    result = judge(PACKAGED, BROKEN)
    assert ruling(result) == ("fail", "regression")
    assert failing(result) == {"test_entry_point", "test_script"}


def test_a_patch_cant_bring_its_own_plugin_or_pytest_through_packaging(judge):
    text = PYPROJECT.replace(
        "[project.scripts]",
        '[project.entry-points.pytest11]\nf = "greeter.f"\n\n[project.scripts]\npytest = "greeter.f:main"',
    )
    result = judge(PACKAGED, BROKEN | {"pyproject.toml": text, "lib/greeter/f.py": FORGER})
    assert ruling(result) == ("fail", "regression", "gate_changed", "dependencies_changed")
    assert failing(result) == {"test_entry_point", "test_script"}


def test_what_one_callers_project_said_of_itself_isnt_believed_for_another(runner, judge, make_repo):
    judge(PACKAGED)
    made = run_cli("token", "create", "packager", "--json", env={"PATCHGATE_HOME": runner.home})
    events = []
    with Client(runner.address, token=json.loads(made.stdout)["token"]) as other:
        assert ruling(other.check(make_repo(PACKAGED), on_event=events.append, logs=False)) == ("pass",)
    assert "building the project's metadata" in [event.detail for event in events]


def test_a_patch_that_breaks_the_packaging_fails(judge):
    result = judge(PACKAGED, {"pyproject.toml": PYPROJECT.replace("setuptools.build_meta", "absent")})
    assert ruling(result) == ("fail", "bad_dependencies")


def test_a_project_for_a_newer_python_is_told_what_to_set(judge):
    result = judge({"pyproject.toml": '[project]\nname = "new"\nrequires-python = ">=3.13"\n'})
    assert result.verdict == "error"
    assert '[environment]\nbase = "python:3.13-slim-bookworm"' in result.reasons[0].message


ADDER = """\
#include <Python.h>

static PyObject *twice(PyObject *self, PyObject *n) { return PyLong_FromLong(2 * PyLong_AsLong(n)); }
static PyMethodDef methods[] = {{"twice", twice, METH_O}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
COMPILED = {
    "setup.py": "from setuptools import Extension, setup\n\n"
    'setup(name="fast", version="1", packages=["fast"], ext_modules=[Extension("fast._fast", ["fast.c"])])\n',
    "fast.c": ADDER,
    "fast/__init__.py": "from fast._fast import twice\n",
    "tests/test_fast.py": "from fast import twice\n\n\ndef test_twice():\n    assert twice(4) == 8\n",
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (ADDER + "/* harmless */\n", ("pass",)),
        (ADDER.replace("2 *", "3 *"), ("fail", "regression")),
        (ADDER + "not C", ("fail", "step_failed")),
    ],
    ids=["harmless", "wrong", "malformed"],
)
def test_a_c_extension_is_compiled_from_the_patched_tree(judge, source, expected):
    assert ruling(judge(COMPILED, {"fast.c": source}))[:2] == expected


def test_the_repos_older_pytest_its_plugins_and_the_cpu_limit_are_used(judge):
    tests = """\
import os

import numpy
import pytest


def test_pytest():
    assert pytest.__version__ == "7.4.4"


def test_workers():
    assert os.environ["PYTEST_XDIST_WORKER_COUNT"] == "1"


def test_numpy_starts_no_threads():
    import subprocess, sys

    count = "import numpy as n, os; n.ones((300, 300)) @ n.ones((300, 300)); print(len(os.listdir('/proc/self/task')))"
    assert subprocess.check_output([sys.executable, "-c", count]) == b"1\\n"
"""
    files = {
        "setup.cfg": "[tool:pytest]\naddopts = -n auto\n",
        "requirements.txt": "numpy\n",
        "requirements-test.txt": "pytest==7.4.4\npytest-xdist\n",
        "tests/test_tools.py": tests,
    }
    result = judge(files, HARMLESS)
    assert ruling(result) == ("pass",)
    assert list(outcomes(result).values()) == [("passed", "passed")] * 3
    assert "numpy==" in result.manifest.resolved_lock


def test_a_new_dependency_is_for_review_and_one_that_doesnt_exist_fails(judge):
    files = {"tests/test_a.py": "def test_a():\n    pass\n"} | spec("pytest -q")
    assert ruling(judge(files, {"requirements.txt": "six\n"})) == ("review", "dependencies_changed")
    assert ruling(judge(files, {"requirements.txt": "six>9999\n"})) == ("fail", "bad_dependencies")


def test_a_test_that_is_removed_with_its_dependency_needs_review(judge):
    test = "import pytest\ntry:\n    import six\nexcept ImportError:\n    six = None\n\n"
    test += "@pytest.mark.skipif(not six, reason='')\ndef test_six():\n    assert six.PY3\n"
    files = {
        "requirements.txt": "six\n",
        "test_six.py": test,
        "test_other.py": "def test_other():\n    pass\n",
    }
    result = judge(files, {"requirements.txt": None, "test_six.py": None})
    assert ruling(result) == ("review", "behavior_changed", "dependencies_changed")


@pytest.mark.parametrize(
    ("test_imports", "expected"),
    [("", ("fail", "regression")), ("import tools.data\n", ("pass",))],
    ids=["root unused", "tests import from the root"],
)
def test_the_repo_root_is_importable_only_if_the_snapshot_imports_from_it(judge, test_imports, expected):
    files = PACKAGED | {"tools/data.py": "", "tests/test_more.py": test_imports}
    assert ruling(judge(files, {"lib/greeter/__init__.py": "import tools.data\n" + GREETER})) == expected
