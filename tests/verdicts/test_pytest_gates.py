import pytest

from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, TEST_ADD, TESTS, outcomes, ruling, spec

RED = PROJECT | {"calc.py": BROKEN_CALC}
BREAK = {"calc.py": BROKEN_CALC}


def test_a_harmless_patch_passes_with_its_evidence(judge):
    result = judge(PROJECT, HARMLESS)
    assert ruling(result) == ("pass",)
    assert outcomes(result) == dict.fromkeys(
        [TEST_ADD, "tests/test_calc.py::test_half"], ("passed", "passed")
    )
    assert [(step.side, step.exit_code) for step in result.steps] == [("baseline", 0), ("candidate", 0)]
    assert all(
        "2 passed" in step.log_tail and step.cpu_seconds and step.peak_memory_bytes for step in result.steps
    )
    assert b"+Nothing to see." in result.diff
    assert result.manifest.image.startswith("sha256:")


def test_a_break_names_the_test_and_shows_the_assertion(judge):
    result = judge(PROJECT, BREAK)
    assert ruling(result) == ("fail", "regression")
    assert result.reasons[0].tests == (TEST_ADD,)
    assert "assert -1 == 5" in result.tests[0].message


def test_no_patch_judges_the_baseline_alone(judge):
    green, red = judge(PROJECT), judge(RED)
    assert (ruling(green), green.baseline_only) == (("pass",), True)
    assert (ruling(red), red.baseline_only) == (("inconclusive", "baseline_failed"), True)


def test_a_red_baseline_is_no_excuse(judge):
    assert ruling(judge(RED, HARMLESS)) == ("inconclusive", "baseline_failed")
    both = judge(RED, {"calc.py": BROKEN_CALC.replace("// 2", "// 3")})
    assert ruling(both) == ("fail", "regression", "baseline_failed")


@pytest.mark.parametrize("command", ["pytest", "pytest -x", "make -s test"])
def test_a_known_failure_is_excused(judge, command):
    files = RED | spec(command, policy={"known_failures": [TEST_ADD]}) | {"Makefile": "test:\n\tpytest\n"}
    result = judge(files, HARMLESS)
    assert ruling(result) == ("pass",)
    assert len(result.tests) == 2


def test_a_fix_passes_and_names_what_it_fixed(judge):
    result = judge(RED, {"calc.py": CALC})
    assert ruling(result) == ("pass",)
    assert [note.tests for note in result.notes if note.code == "fixed"] == [(TEST_ADD,)]


def test_supplying_what_a_test_file_imports_is_a_fix(judge):
    windows = "\n\n@__import__('pytest').mark.skipif(True, reason='Windows')\ndef test_windows():\n    pass\n"
    files = {"calc.py": "", "tests/test_calc.py": TESTS + windows}
    result = judge(files, {"calc.py": CALC})
    assert ruling(result) == ("pass",)
    assert outcomes(result)[TEST_ADD] == ("error", "passed")


@pytest.mark.parametrize("tests", ["", "import pytest\n\n@pytest.mark.skip\ndef test_it():\n    pass\n"])
def test_no_executed_test_is_no_evidence(judge, tests):
    assert ruling(judge({"tests/test_it.py": tests}, HARMLESS)) == ("inconclusive", "no_tests")


@pytest.mark.parametrize(
    "command", ["pytest || true", "sh -c 'pytest; exit 0'", "cd tests && python -m pytest"]
)
def test_failures_count_however_pytest_is_started(judge, command):
    assert ruling(judge(PROJECT | spec(command), BREAK)) == ("fail", "regression")


def test_tests_that_x_never_reached_are_not_missing(judge):
    result = judge(PROJECT | spec("pytest -x"), BREAK)
    assert ruling(result) == ("fail", "regression")
    assert outcomes(result) == {TEST_ADD: ("passed", "failed")}


def test_a_file_that_fails_to_import_errors_and_the_others_run(judge):
    result = judge(PROJECT | {"tests/test_other.py": "def test_it():\n    pass\n"}, {"calc.py": "def (\n"})
    assert ruling(result) == ("fail", "regression")
    assert outcomes(result)["tests/test_calc.py"] == ("missing", "error")
    assert outcomes(result)[TEST_ADD] == ("passed", "error")
    assert outcomes(result)["tests/test_other.py::test_it"] == ("passed", "passed")


def test_each_id_has_one_result_with_its_worst_status(judge):
    tests = """
import unittest
import pytest

@pytest.mark.parametrize("text", ["a b", "x::y", "[0]", "é"])
def test_ids(text):
    pass

@pytest.fixture
def messy():
    yield
    raise OSError

def test_twice_red(messy):
    assert False

def test_green_then_red(messy):
    pass

@pytest.mark.xfail
def test_expected():
    assert False

class TestSub(unittest.TestCase):
    def test_sub(self):
        for n in range(3):
            with self.subTest(n):
                self.assertNotEqual(n, 1)
"""
    result = judge({"test_it.py": tests})
    assert [(test.id.removeprefix("test_it.py::"), test.baseline) for test in result.tests] == [
        ("test_ids[a b]", "passed"),
        ("test_ids[x::y]", "passed"),
        ("test_ids[[0]]", "passed"),
        ("test_ids[\\xe9]", "passed"),
        ("test_twice_red", "error"),
        ("test_green_then_red", "error"),
        ("test_expected", "xfailed"),
        ("TestSub::test_sub", "failed"),
    ]


PARAMETRIZED = (
    "import pytest, data\n\n@pytest.mark.parametrize('n', data.CASES)\ndef test_it(n):\n    assert n\n"
)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("[__import__('uuid').uuid4().hex for _ in 'ab']", None, ("pass",)),
        ("[1, 2]", "[1, 3, 4]", ("pass",)),
        ("[1, 0]", "[1, 2]", ("review", "case_replaced")),
        ("[1, 2]", "[1]", ("fail", "tests_missing")),
        ("[1, 0]", "[1]", ("fail", "tests_missing")),
        ("[1, 2]", "[1, 0]", ("fail", "regression")),
    ],
)
def test_parameter_ids_may_change_but_cases_may_not_vanish(judge, before, after, expected):
    files = {"data.py": f"CASES = {before}\n", "test_it.py": PARAMETRIZED}
    assert ruling(judge(files, {"data.py": f"CASES = {after}\n"} if after else HARMLESS)) == expected


def test_old_skips_and_an_xfail_that_now_passes_are_no_regression(judge):
    tests = TESTS.replace("def test_add", "import pytest\n@pytest.mark.xfail\ndef test_add")
    tests += "@pytest.mark.skip\ndef test_later():\n    pass\n"
    result = judge(RED | {"tests/test_calc.py": tests}, {"calc.py": CALC})
    assert ruling(result) == ("pass",)
    assert outcomes(result)[TEST_ADD] == ("xfailed", "xpassed")


def test_a_pytest_that_a_test_starts_is_not_counted(judge):
    outer = """
import subprocess

def test_inner_fails(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_red(): assert False")
    assert subprocess.run(["pytest"], cwd=tmp_path).returncode == 1
"""
    assert outcomes(judge({"test_outer.py": outer})) == {
        "test_outer.py::test_inner_fails": ("passed", "passed")
    }


def test_a_crash_after_the_last_test_is_not_green(judge):
    crash = CALC + "import atexit, os\natexit.register(os.abort)\n"
    assert ruling(judge(PROJECT, {"calc.py": crash})) == ("fail", "step_failed")


def test_the_patched_copy_is_tested_in_a_src_layout(judge):
    files = {"src/calc/__init__.py": CALC, "tests/test_calc.py": TESTS}
    assert ruling(judge(files, {"src/calc/__init__.py": BROKEN_CALC})) == ("fail", "regression")
