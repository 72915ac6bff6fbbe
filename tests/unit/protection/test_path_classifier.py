import pytest

from patchgate_runner.guarding import PathKind
from support.static_analysis import create_classifier, get_partition

TEST = "def test_it():\n    pass\n"
PACKAGE = {"pkg/__init__.py": "", "tests/test_it.py": TEST}
CLIENT = "def get_headers():\n    return {}\n"
HELPER = "def assert_same(a, b):\n    assert a == b\n"
FIXTURE = "import pytest\n@pytest.fixture\ndef total():\n    return 5\n"


@pytest.mark.parametrize(
    ("files", "path", "expected"),
    [
        ({"pkg/test/client.py": CLIENT}, "pkg/test/client.py", "SOURCE"),
        ({"pkg/test/client.py": CLIENT}, "pkg/test/new.py", "SOURCE"),
        ({"pkg/test/client.py": CLIENT}, "pkg/test/test_new.py", "TEST"),
        ({"pkg/test.py": CLIENT}, "pkg/test.py", "SOURCE"),
        ({"pkg/test_utils.py": CLIENT}, "pkg/test_utils.py", "SOURCE"),
        ({"pkg/test_utils.py": CLIENT, "pkg/test_a.py": TEST}, "pkg/test_utils.py", "TEST"),
        ({"pkg/test/helpers.py": CLIENT, "pkg/test/test_a.py": TEST}, "pkg/test/helpers.py", "TEST"),
        ({"pkg/tests/helpers.py": CLIENT}, "pkg/tests/helpers.py", "TEST"),
        ({"pkg/tests/a.py": CLIENT, "pkg/cli.py": "from .tests import a"}, "pkg/tests/a.py", "SOURCE"),
        ({"pkg/test/same.py": "def same(a, b):\n    assert a == b\n"}, "pkg/test/same.py", "TEST"),
        ({}, "pkg/testing/tools.py", "SOURCE"),
        ({"pkg/testing/test_a.py": TEST}, "pkg/testing/tools.py", "TEST"),
        ({}, "tests/helpers.py", "TEST"),
        ({}, "Tests/helpers.py", "TEST"),
        ({"qa/utils.py": HELPER, "qa/test_a.py": TEST}, "qa/utils.py", "TEST"),
        ({"utils.py": CLIENT, "test_a.py": TEST}, "utils.py", "SOURCE"),
        ({"utils.py": HELPER, "test_utils.py": TEST}, "utils.py", "SOURCE"),
        ({"utils.py": HELPER, "test_a.py": TEST, "app.py": "import utils"}, "utils.py", "SOURCE"),
        ({"conftest.py": "pytest_plugins = ['qa.db']", "qa/db.py": FIXTURE}, "qa/db.py", "TEST"),
        ({"tests/conftest.py": "from qa.db import *", "qa/db.py": FIXTURE}, "qa/db.py", "TEST"),
        ({"pytest.ini": "[pytest]\naddopts = -p db", "db.py": FIXTURE}, "db.py", "TEST"),
        ({"conftest.py": "import db", "db.py": CLIENT}, "db.py", "SOURCE"),
        ({"conftest.py": "pytest_plugins = 'pytest_db'", "pytest_db.py": FIXTURE}, "pytest_db.py", "SOURCE"),
        (
            {"pytest.ini": "[pytest]\ntestpaths = qa", "qa/helpers.py": CLIENT, "qa/test_a.py": TEST},
            "qa/helpers.py",
            "TEST",
        ),
        ({}, "pkg/docs/render.py", "SOURCE"),
        ({}, "docs/conf.py", "DOCUMENTATION"),
        ({}, "docs/running-tests.md", "DOCUMENTATION"),
        ({}, "pytest.ini", "SETTINGS"),
        ({"pytest.ini": "[pytest]\ntestpaths =\n  proofs\n", "proofs/sum": "5"}, "proofs/sum", "TEST"),
    ],
)
def test_path_kind_depends_on_layout_and_content(files, path, expected):
    assert create_classifier(PACKAGE | files).classify_path(path) is PathKind[expected]


@pytest.mark.parametrize(
    ("policy", "path", "is_protected"),
    [
        ({"source": ("tests/**",)}, "tests/helpers.py", False),
        ({"source": ("tests/**",)}, "tests/test_it.py", True),
        ({"source": ("tests/test_it.py",)}, "tests/test_it.py", False),
        ({"source": ("tests/conftest.py",)}, "tests/conftest.py", True),
        ({"source": ("**", "patchgate.toml")}, "patchgate.toml", True),
        ({"source": ("pytest.ini",)}, "pytest.ini", True),
        ({"source": ("app.py",)}, "app.py", False),
        ({"source": ("pkg",), "protect": ("pkg/rules.py",)}, "pkg/rules.py", True),
    ],
)
def test_source_policy_precedence(policy, path, is_protected):
    assert create_classifier(PACKAGE, "python app.py; pytest", **policy).is_protected(path) == is_protected


def test_collected_file_is_protected_whatever_its_name():
    assert create_classifier({"README.rst": ""}, collected=["README.rst"]).is_protected("README.rst")


def test_new_module_with_a_test_name_is_source_if_the_source_imports_it():
    changes = {"app.py": "import test_mode\n", "test_mode.py": "ENABLED = False\n"}
    assert get_partition({"app.py": ""}, changes).source.keys() == changes.keys()


@pytest.mark.parametrize(
    ("command", "files", "is_protected"),
    [
        ("A=1 timeout 5 python -W error 'proof.py'", {}, True),
        ("sh -ec 'true && python proof.py'", {}, True),
        ("if true; then (python proof.py); fi", {}, True),
        ('for f in pro*.py; do python "$f"; done', {}, True),
        ("sh ci/go.sh", {"ci/go.sh": 'python "$(dirname "$0")/../proof.py"\r\n'}, True),
        ("sh go.sh", {"go.sh": "fi (\npython proof.py\n"}, True),
        ("make", {"Makefile": "all:\n\t@$(MAKE) b\nb:\n\t-$(PYTHON) proof.py\n"}, True),
        ("tox", {"tox.ini": "[testenv]\ncommands = python proof.py {posargs}\n"}, True),
        ("npm test", {"package.json": '{"scripts": {"pretest": "python proof.py"}}'}, True),
        ("pytest -c proof.py", {}, True),
        ("pytest @proof.py", {}, True),
        ("timeout -s KILL 60 /usr/bin/env -u A python proof.py", {}, True),
        ("nohup uv run --extra dev proof.py", {}, True),
        ("uv run --frozen pytest ./proof.py", {}, False),
        ("echo 'a; python proof.py' # python proof.py", {}, False),
        ("python proof.py | diff - expected", {}, False),
        ("python proof.py > out && cmp out expected", {}, False),
        ("pytest --doctest-modules proof.py", {}, False),
    ],
)
def test_script_is_protected_if_a_command_runs_it_as_a_check(command, files, is_protected):
    assert create_classifier({"proof.py": ""} | files, command).is_protected("proof.py") == is_protected
