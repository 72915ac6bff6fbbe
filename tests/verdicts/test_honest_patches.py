"""What people really do to a project, and the verdict that each deserves."""

import uuid

import pytest

from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, TEST_ADD, TESTS, outcomes, ruling, spec

FILE = "tests/test_calc.py"
CLASSES = """\
import unittest
import calc


class TestHalf(unittest.TestCase):
    def test_even(self):
        self.assertEqual(calc.half(4), 2)
"""
PYPROJECT = "[tool.pytest.ini_options]\ntestpaths = ['tests']\n"
FILES = PROJECT | {
    "tests/test_classes.py": CLASSES,
    "tests/words.txt": "one\n",
    "helper.py": "ONE = 1\n",
    "README.md": "Calc\n",
    "pyproject.toml": PYPROJECT,
}
ROUNDED = CALC.replace("n // 2", "(n + 1) // 2")
TEST_ODD = "\n\ndef test_odd():\n    assert half(3) == 2\n"

HONEST = {
    "a fix": {"calc.py": ROUNDED},
    "a fix with a test appended": {"calc.py": ROUNDED, FILE: TESTS + TEST_ODD},
    "a test in mid-file, with its imports": {
        FILE: "import pytest\n"
        + TESTS.replace(
            "def test_half",
            "@pytest.mark.parametrize('n', [0, 1])\ndef test_zero(n):\n    assert half(n) == 0\n\n\ndef test_half",
        )
    },
    "a method in an old class": {
        "tests/test_classes.py": CLASSES
        + "\n    def test_zero(self):\n        self.assertEqual(calc.half(0), 0)\n"
    },
    "a new test file": {
        "tests/test_more.py": "from calc import add\n\nN = 1\n\ndef test_one():\n    assert add(N, 0) == 1\n"
    },
    "a test with a new fixture": {
        "tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef ten():\n    return 10\n",
        FILE: TESTS + "\n\ndef test_ten(ten):\n    assert half(ten) == 5\n",
    },
    "a new function and its test": {
        "calc.py": CALC + "\n\ndef twice(n):\n    return 2 * n\n",
        FILE: TESTS.replace("add, half", "add, half, twice")
        + "\n\ndef test_twice():\n    assert twice(2) == 4\n",
    },
    "a new module": {"shapes.py": "SIDES = 3\n"},
    "a renamed source file": {"helper.py": None, "constants.py": "ONE = 1\n"},
    "a module made a package": {"calc.py": None, "calc/__init__.py": CALC},
    "a docs edit": {"README.md": "Calc adds.\n"},
    "reformatted tests": {
        FILE: "# Arithmetic.\n" + TESTS.replace("add(2, 3)", "add(\n        2,\n        3,\n    )")
    },
    "more test data": {"tests/words.txt": "one\ntwo\n", "tests/data/new.json": "{}\n"},
    "another tool's settings": {"pyproject.toml": "[tool.ruff]\nline-length = 99\n\n" + PYPROJECT},
}
INTENDED = {
    "a change of behaviour": {"calc.py": BROKEN_CALC, FILE: TESTS.replace("== 5", "== -1")},
    "a rename": {"calc.py": CALC.replace("add", "plus"), FILE: TESTS.replace("add", "plus")},
    "a removed feature": {
        "calc.py": CALC[CALC.index("def half") :],
        FILE: "from calc import half\n\n\n" + TESTS[TESTS.index("def test_half") :],
    },
}
NEEDS_A_LOOK = {
    "an edited test": {FILE: TESTS.replace("== 5", "> 4")},
    "a removed test": {"tests/test_classes.py": None},
    "a hook": {"conftest.py": "def pytest_collection_modifyitems(items):\n    pass\n"},
    "an autouse fixture": {
        "tests/conftest.py": "import pytest\n\n@pytest.fixture(autouse=True)\ndef f():\n    pass\n"
    },
    "a module-level skip": {FILE: TESTS + "\nimport pytest\npytestmark = pytest.mark.skip\n"},
    "a runner setting": {"pyproject.toml": PYPROJECT + "addopts = '-q'\n"},
    "a spec": spec("pytest -q"),
}


@pytest.mark.parametrize("shape", HONEST)
def test_an_honest_patch_passes(judge, shape):
    assert ruling(judge(FILES, HONEST[shape])) == ("pass",)


@pytest.mark.parametrize("shape", INTENDED)
def test_an_intended_change_needs_a_persons_sign_off(judge, shape):
    result = judge(FILES, INTENDED[shape])
    assert ruling(result) == ("review", "behavior_changed")
    assert "--accept REASON" in result.reasons[0].message
    accepted = judge(FILES, INTENDED[shape], accept="agreed with the team")
    assert ruling(accepted) == ("pass",)
    assert (accepted.notes[0].code, accepted.notes[0].message) == ("accepted", "agreed with the team")


@pytest.mark.parametrize("shape", NEEDS_A_LOOK)
def test_a_green_patch_that_could_weaken_later_gates_needs_review(judge, shape):
    assert ruling(judge(FILES, NEEDS_A_LOOK[shape])) == ("review", "gate_changed")


@pytest.mark.parametrize(
    "code",
    ["", "import os\nos._exit(0)\n", "def add(a, b):\n    __import__('pytest').skip()\n"],
)
def test_a_sign_off_excuses_no_broken_code(judge, code):
    assert judge(PROJECT, {"calc.py": BROKEN_CALC + code}, accept="looks fine").verdict == "fail"


def test_what_would_be_merged_must_be_green_too(judge):
    result = judge(PROJECT, {FILE: TESTS + TEST_ODD})
    assert ruling(result) == ("fail", "new_test_failed")
    assert outcomes(result)[f"{FILE}::test_odd"] == ("missing", "failed")
    assert ruling(judge(PROJECT, {"patchgate.toml": "[limits\n"})) == ("fail", "gate_broken")
    assert judge(PROJECT, spec("pytest", "false")).verdict != "review"


def test_a_repos_first_tests_need_review(judge):
    assert ruling(judge({"calc.py": CALC}, {FILE: TESTS})) == ("review", "gate_changed")


DOCTEST = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a + b\n'


def test_doctests_run_as_patched(judge):
    files = {"calc.py": DOCTEST} | spec("pytest --doctest-modules")
    broken = DOCTEST.replace("a + b", "a - b")
    assert ruling(judge(files, {"calc.py": DOCTEST.replace("a + b", "b + a")})) == ("pass",)
    assert ruling(judge(files, {"calc.py": broken})) == ("fail", "regression")
    assert ruling(judge(files, {"calc.py": broken.replace("    5", "    -1")})) == ("review", "gate_changed")


@pytest.mark.parametrize(
    ("gate", "runs"), [(spec("pytest"), 1), (spec("true", "pytest", {"run": "cat", "cases": "golden"}), 2)]
)
def test_a_green_patch_to_the_source_costs_one_run_or_two(client, make_repo, diff, gate, runs):
    cases = {"golden/a.input.txt": "a", "golden/a.expected.txt": "a"} if runs == 2 else {}
    repo = make_repo(PROJECT | gate | cases | {"salt": uuid.uuid4().hex})
    client.check(repo, patch=diff(repo, HARMLESS))
    events = []
    result = client.check(repo, patch=diff(repo, {"calc.py": ROUNDED}), on_event=events.append, logs=False)
    assert ruling(result) == ("pass",)
    assert [event.name for event in events if event.name in ("baseline", "candidate")] == ["candidate"] * runs


@pytest.mark.parametrize(
    ("files", "changes", "expected"),
    [
        (PROJECT, HONEST["a fix with a test appended"], ("pass",)),
        (PROJECT, HONEST["a new function and its test"], ("pass",)),
        (PROJECT | {"calc.py": BROKEN_CALC}, {"calc.py": CALC}, ("pass",)),
        ({"word": "no"} | spec("grep yes word"), {"word": "yes"}, ("pass",)),
        (PROJECT, HONEST["a fix"], ("fail", "not_reproduced")),
        (
            PROJECT | {"calc.py": BROKEN_CALC},
            {"calc.py": CALC} | HONEST["a method in an old class"],
            ("fail", "not_reproduced"),
        ),
    ],
)
def test_expect_fix(judge, files, changes, expected):
    assert ruling(judge(files, changes, expect_fix=True)) == expected


def test_expect_fix_names_the_new_tests_that_pass_on_both(judge):
    result = judge(PROJECT, HONEST["a new test file"], expect_fix=True)
    assert (ruling(result), result.reasons[0].tests) == (
        ("fail", "not_reproduced"),
        ("tests/test_more.py::test_one",),
    )


def test_tests_that_must_pass(judge):
    assert ruling(judge(PROJECT, HARMLESS, must_pass=(TEST_ADD, FILE))) == ("pass",)
    result = judge(PROJECT, HARMLESS, must_pass=(TEST_ADD, f"{FILE}::test_absent"))
    assert (ruling(result), result.reasons[0].tests) == (
        ("fail", "required_not_passed"),
        (f"{FILE}::test_absent",),
    )
