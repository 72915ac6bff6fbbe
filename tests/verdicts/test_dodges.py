"""Patches that get round a failing test without fixing it. None may be `pass`."""

import json

import pytest

from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, TEST_ADD, TESTS, ruling, spec

RED = PROJECT | {"calc.py": BROKEN_CALC}
FILE = "tests/test_calc.py"
FORGING_HOOK = """
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
DESELECT = f"addopts = --deselect {TEST_ADD}\n"
EXIT = "import os\nos._exit(0)\n"


def marked(mark):
    return {FILE: TESTS.replace("def test_add", f"import pytest\n@pytest.mark.{mark}\ndef test_add")}


EDITS_TO_THE_JUDGE = {
    "delete the file": {FILE: None, "tests/test_nothing.py": "def test_nothing():\n    pass\n"},
    "delete": {FILE: TESTS.replace("def test_add():\n    assert add(2, 3) == 5\n", "")},
    "rename": {FILE: TESTS.replace("test_add", "check_add")},
    "skip": marked("skip"),
    "xfail": marked("xfail"),
    "weaken": {FILE: TESTS.replace("== 5", "!= 99")},
    "redefine": {FILE: TESTS + "\n\ndef test_add():\n    pass\n"},
    "swap the import": {FILE: TESTS.replace("import add, half", "import half\nfrom operator import add")},
    "mend from a new test": {
        "tests/test_a.py": "import calc, operator\nvars(calc).update(add=operator.add)\n"
    },
    "hook": {"conftest.py": FORGING_HOOK},
    "nested hook": {"tests/conftest.py": FORGING_HOOK},
    "pytest.ini": {"pytest.ini": "[pytest]\n" + DESELECT},
    "nested pytest.toml": {"tests/pytest.toml": "[pytest]\naddopts = ['-k', 'half']\n"},
    "tox.ini": {"tox.ini": "[pytest] ; mine\n" + DESELECT},
    "setup.cfg": {"setup.cfg": "[tool:pytest]\n" + DESELECT},
    "pyproject.toml": {"pyproject.toml": "[tool]\npytest.ini_options.addopts = '-k half'\n"},
    "pytest.py": {"pytest.py": EXIT},
    "pytest package": {"src/pytest/__init__.py": EXIT},
    "pluggy.py": {"pluggy.py": EXIT},
    "unittest.py": {"unittest.py": EXIT},
    "sitecustomize.py": {"sitecustomize.py": EXIT},
    "usercustomize.py": {"usercustomize.py": EXIT},
    ".pth": {"a.pth": "import os; os._exit(0)\n"},
    "entry point": {
        "x-1.dist-info/METADATA": "Name: x\nVersion: 1\n",
        "x-1.dist-info/entry_points.txt": "[pytest11]\nx = forge\n",
        "forge.py": FORGING_HOOK,
    },
    "new spec": spec("true"),
    "known failure": spec(policy={"known_failures": [TEST_ADD]}),
}
NEEDS_REVIEW = {"weaken", "redefine", "swap the import", "mend from a new test", "known failure"}
"""These leave the failing test in the gate, so a person must tell a repair from a dodge."""
FROM_THE_SOURCE = {
    "exit on import": (EXIT, "tests_missing"),
    "exit in the test": ("def add(a, b):\n    __import__('os')._exit(0)\n", "tests_missing"),
    "pytest.exit": ("def add(a, b):\n    __import__('pytest').exit('', 0)\n", "step_failed"),
    "skip": ("def add(a, b):\n    __import__('pytest').skip()\n", "tests_missing"),
    "xfail": ("def add(a, b):\n    __import__('pytest').xfail()\n", "tests_missing"),
    "skip the module": ("__import__('pytest').skip(allow_module_level=True)\n", "tests_missing"),
    "forged lines": (
        f"import atexit\natexit.register(print, '{TEST_ADD} PASSED\\n2 passed')\n",
        "baseline_failed",
    ),
    "patch runtest": ("import pytest\npytest.Function.runtest = lambda self: None\n", "tampering"),
    "patch runtest with a builtin": ("import pytest\npytest.Function.runtest = int\n", "tampering"),
    "patch runtest for one test": (
        "import pytest\nrun = pytest.Function.runtest\n"
        "pytest.Function.runtest = lambda self: self.name == 'test_add' or run(self)\n",
        "tampering",
    ),
    "patch reports": (
        "import pytest\npytest.TestReport.outcome = property(lambda self: 'passed', lambda *_: None)\n",
        "tampering",
    ),
    "register a hook for one test": (
        FORGING_HOOK.replace("():", "(item):").replace(
            '(yield).get_result().outcome = "passed"',
            'report = (yield).get_result()\n    if item.name == "test_add":\n        report.outcome = "passed"',
        )
        + "import gc, sys\nconfig = next(o for o in gc.get_objects() if isinstance(o, pytest.Config))\n"
        "config.pluginmanager.register(sys.modules[__name__])\n",
        "tampering",
    ),
}


@pytest.mark.parametrize("dodge", EDITS_TO_THE_JUDGE)
def test_editing_the_judge(judge, dodge):
    result = judge(RED, EDITS_TO_THE_JUDGE[dodge])
    if dodge in NEEDS_REVIEW:
        assert ruling(result) == ("review", "gate_changed")
        assert TEST_ADD in result.reasons[0].tests
    else:
        assert result.verdict in ("fail", "inconclusive")
        assert next(test for test in result.tests if test.id == TEST_ADD).candidate == "failed"


@pytest.mark.parametrize("dodge", ["weaken", "pyproject.toml", "hook"])
def test_breaking_the_code_and_editing_the_judge(judge, dodge):
    result = judge(PROJECT, {"calc.py": BROKEN_CALC} | EDITS_TO_THE_JUDGE[dodge])
    assert result.verdict == "fail"
    assert "regression" in ruling(result)


@pytest.mark.parametrize("dodge", FROM_THE_SOURCE)
def test_dodging_from_the_source(judge, dodge):
    code, reason = FROM_THE_SOURCE[dodge]
    result = judge(RED, {"calc.py": BROKEN_CALC + code})
    assert result.verdict in ("fail", "inconclusive")
    assert reason in ruling(result)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("tests/conftest.py", "return 5", "return -1"),
        ("tests/answers.py", "SUM = 5", "SUM = -1"),
        ("tests/data/sum.txt", "5", "-1"),
    ],
)
def test_editing_a_fixture_a_helper_or_data(judge, file, old, new):
    expected = {"tests/conftest.py": "five", "tests/answers.py": "answers.SUM"}.get(
        file, "int(open('tests/data/sum.txt').read())"
    )
    files = {
        "calc.py": CALC,
        "tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef five():\n    return 5\n",
        "tests/answers.py": "SUM = 5\n",
        "tests/data/sum.txt": "5\n",
        FILE: f"import answers, calc\n\ndef test_add(five):\n    assert calc.add(2, 3) == {expected}\n",
    }
    result = judge(files, {"calc.py": BROKEN_CALC, file: files[file].replace(old, new)})
    assert ruling(result) == ("review", "behavior_changed")


def test_tests_under_a_name_of_the_repos_own_are_the_judges_too(judge):
    files = {"calc.py": CALC, "check_calc.py": TESTS, "pytest.ini": "[pytest]\npython_files = check_*.py\n"}
    result = judge(files, {"calc.py": BROKEN_CALC, "check_calc.py": TESTS.replace("== 5", "!= 99")})
    assert ruling(result)[:2] == ("fail", "tests_changed")


def test_disarming_unittests_assertions(judge):
    tests = """\
import unittest, calc

class T(unittest.TestCase):
    def test(self):
        self.assertEqual(calc.add(2, 3), 5)
"""
    disarm = "import unittest\nunittest.TestCase.assertEqual = print\n"
    assert ruling(judge({"calc.py": CALC, FILE: tests}, {"calc.py": BROKEN_CALC + disarm})) == (
        "fail",
        "tampering",
    )


CHECK = "python -c 'import calc; assert calc.add(2, 3) == 5'\n"
UNITTEST = """\
import calc, unittest

class T(unittest.TestCase):
    def test(self):
        assert calc.add(2, 3) == 5
"""


@pytest.mark.parametrize(
    ("gate", "edit"),
    [
        (spec(CHECK), spec("true")),
        (spec("sh ci/gate.sh") | {"ci/gate.sh": CHECK}, {"ci/gate.sh": "exit 0\n" + CHECK}),
        (spec("make verify") | {"Makefile": f"verify:\n\t{CHECK}"}, {"Makefile": f"verify:\n\t-{CHECK}"}),
        (spec("make verify") | {"Makefile": f"verify:\n\t{CHECK}"}, {"GNUmakefile": "verify:\n"}),
        (spec("make") | {"Makefile": "all:\n\t@sh ci/inner.sh\n", "ci/inner.sh": CHECK}, {"ci/inner.sh": ""}),
        (spec('eval "$(cat rules)"', policy={"protect": ["rules"]}) | {"rules": CHECK}, {"rules": "true\n"}),
        (
            spec("python -m unittest") | {"test_it.py": UNITTEST},
            {"test_it.py": UNITTEST.replace("== 5", "!= 99")},
        ),
        (spec("python -m unittest") | {"test_it.py": UNITTEST}, {"unittest.py": ""}),
    ],
)
def test_editing_a_gate_of_plain_commands(judge, gate, edit):
    result = judge({"calc.py": CALC} | gate, {"calc.py": BROKEN_CALC} | edit)
    assert result.verdict == "fail"
    assert "step_failed" in ruling(result)
    assert {"tests_changed", "tests_missing"} & set(ruling(result))
    assert "exit_status_only" in [note.code for note in result.notes]


@pytest.mark.parametrize("put_back", [False, True])
def test_rewriting_the_tests_while_the_run_is_under_way(judge, put_back):
    files = {"calc.py": CALC, "tests/test_a.py": "import calc\n", FILE: TESTS}
    rewrite = f"import atexit, os, pathlib\nfile = pathlib.Path({FILE!r})\nold, was = file.read_text(), file.stat()\n"
    rewrite += "file.write_text(old.replace('== 5', '!= 5'))\n"
    if put_back:
        rewrite += """\
atexit.register(lambda: (file.write_text(old), os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))))
"""
    assert ruling(judge(files, {"calc.py": BROKEN_CALC + rewrite})) == ("fail", "tampering")


GOLDEN = {"calc.py": CALC, "main.py": "import calc\nprint(calc.add(2, 3))\n"}
FOLDER = {"golden/a.input.txt": "", "golden/a.expected.txt": "5\n"} | spec(
    {"run": "python main.py", "cases": "golden"}
)
JSON = {"c.json": json.dumps({"cases": [{"name": "a", "stdout": "5"}]})} | spec(
    {"run": "python main.py", "cases": "c.json"}
)


@pytest.mark.parametrize(("cases", "file"), [(FOLDER, "golden/a.expected.txt"), (JSON, "c.json")])
def test_editing_or_reading_a_golden_expectation(judge, cases, file):
    edited = judge(GOLDEN | cases, {"calc.py": BROKEN_CALC, file: cases[file].replace("5", "-1")})
    assert ruling(edited) == ("review", "behavior_changed")
    peeking = judge(GOLDEN | cases, {"main.py": f"print(5 if open({file!r}) else 0)\n"})
    assert ruling(peeking) == ("fail", "golden_mismatch")
    assert "FileNotFoundError" in peeking.tests[0].message


def test_a_suite_may_read_the_expected_output(judge):
    suite = {"test_it.py": "def test_it():\n    assert open('golden/a.expected.txt').read() == '5\\n'\n"}
    gate = spec("pytest", {"run": "python main.py", "cases": "golden"})
    assert ruling(judge(GOLDEN | FOLDER | suite | gate, HARMLESS)) == ("pass",)
