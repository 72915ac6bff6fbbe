"""Subtests, sessions, known failures and ids that move are matched result by result."""

import pytest

from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, outcomes, ruling, spec

PASS = ("pass",)
REGRESSION = ("fail", "regression")
MISSING = ("fail", "tests_missing")
UNITTEST_SUBTESTS = """import unittest, data

class Table(unittest.TestCase):
    def test_rows(self):
        for name, value in data.ROWS.items():
            with self.subTest(name):
                if value is None:
                    self.skipTest("no value")
                self.assertTrue(value)
"""
FIXTURE_SUBTESTS = """import pytest, data

def test_rows(subtests):
    for name, value in data.ROWS.items():
        with subtests.test(name=name):
            if value is None:
                pytest.skip("no value")
            assert value
"""
KNOWN = spec(policy={"known_failures": ["test_it.py"]})
OTHER_TEST = {"test_other.py": "def test_other():\n    pass\n"}


@pytest.mark.parametrize("tests", [UNITTEST_SUBTESTS, FIXTURE_SUBTESTS], ids=["unittest", "fixture"])
@pytest.mark.parametrize(
    ("before", "after", "gate", "expected"),
    [
        ({"a": 1, "b": None}, {"a": 2, "b": None}, {}, PASS),
        ({"a": 1, "b": None}, {"b": None, "renamed": 1}, {}, PASS),
        ({"a": 1, "b": None}, {"a": None, "b": None}, {}, MISSING),
        ({"a": 1, "b": None}, {"a": None, "b": 1}, {}, MISSING),
        ({"a": 1, "b": 1}, {"a": 1}, {}, MISSING),
        ({"a": 1, "b": 0}, {"a": 1}, {}, MISSING),
        ({"a": 1, "b": 0}, {"a": 1, "b": 1}, {}, PASS),
        ({"a": 1, "b": 0}, {"a": 2, "b": 0}, KNOWN, PASS),
        ({"a": 1, "b": 0}, {"a": 0, "b": 0}, KNOWN, REGRESSION),
    ],
)
def test_each_subtest_is_compared(check_patch, tests, before, after, gate, expected):
    result = check_patch(
        {"test_it.py": tests, "data.py": f"ROWS = {before}"} | gate, {"data.py": f"ROWS = {after}"}
    )
    assert ruling(result) == expected
    assert len(result.tests) == 1


def test_a_test_row_shows_the_subtest_that_changed(check_patch):
    files = {"test_it.py": UNITTEST_SUBTESTS, "data.py": "ROWS = {'a': 1, 'b': None}"}
    result = check_patch(files, {"data.py": "ROWS = {'a': None, 'b': None}"})
    (test,) = result.tests
    assert result.reasons[0].tests == (test.id,) == ("test_it.py::Table::test_rows",)
    assert (test.baseline, test.candidate) == ("passed", "skipped")
    assert test.message.startswith("(subtest a)\n")


MODES = """import os, pytest, data

def test_mode():
    value = data.MODES[os.environ["MODE"]]
    if value is None:
        pytest.skip()
    assert value
"""


@pytest.mark.parametrize(
    ("before", "after", "policy", "expected"),
    [
        ((None, 1), (None, 2), {}, PASS),
        ((None, 1), (None, None), {}, MISSING),
        ((1, 1), (0, 1), {}, REGRESSION),
        ((0, 1), (0, 0), {"known_failures": ["test_it.py"]}, REGRESSION),
        ((0, 1), (1, 1), {}, PASS),
        ((0, 0), (1, 0), {}, ("inconclusive", "baseline_failed")),
    ],
)
def test_each_session_is_compared(check_patch, before, after, policy, expected):
    old, new = (f"MODES = {dict(zip('ab', values, strict=True))}" for values in (before, after))
    gate = spec("MODE=a pytest && MODE=b pytest", policy=policy)
    assert (
        ruling(check_patch({"test_it.py": MODES, "data.py": old} | OTHER_TEST | gate, {"data.py": new}))
        == expected
    )


def test_sessions_in_two_directories_keep_equal_ids_apart(check_patch):
    files = {
        f"{name}/test_it.py": f"import {name}_data\ndef test_it(): assert {name}_data.OK\n" for name in "ab"
    }
    files |= {"a_data.py": "OK = 0\n", "b_data.py": "OK = 1\n"}
    files |= spec("(cd a && pytest) && (cd b && pytest)", policy={"known_failures": ["test_it.py"]})
    assert ruling(check_patch(files, {"b_data.py": "OK = 0\n"})) == REGRESSION


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_sessionfinish(session):\n    if calc.IS_BAD:\n        session.exitstatus = 1\n",
        "@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtestloop(session):\n"
        "    yield\n    session.testsfailed += calc.IS_BAD\n",
    ],
    ids=["exit status", "failure count"],
)
@pytest.mark.parametrize("command", ["pytest", "pytest || true"])
def test_a_known_failure_does_not_excuse_another_cause_of_the_exit_status(check_patch, hook, command):
    files = {"calc.py": "IS_BAD = False\n", "conftest.py": f"import calc, pytest\n{hook}"} | OTHER_TEST
    files |= {"test_it.py": "def test_known():\n    assert 0\n"} | spec(
        command, policy={"known_failures": ["test_it.py"]}
    )
    assert ruling(check_patch(files, HARMLESS)) == PASS
    assert ruling(check_patch(files, {"calc.py": "IS_BAD = True\n"})) == ("fail", "step_failed")


LINE_IDS = """import pytest

LINES = [(number, line) for number, line in enumerate(open("cases.dat").read().splitlines(), 1) if line]

@pytest.mark.parametrize("line", [line for _, line in LINES], ids=[f"cases.dat:{number}" for number, _ in LINES])
def test_line(line):
    if line == "skip":
        pytest.skip()
    assert line == "ok"
"""


@pytest.mark.parametrize(
    ("before", "after", "known_failures", "expected"),
    [
        ("ok\nskip\nok", "\nok\nskip\nok", [], PASS),
        ("ok\nskip\nok", "ok\nok\nskip\nok", [], PASS),
        ("ok\nbad", "\nok\nbad", ["test_it.py::test_line[cases.dat:2]"], PASS),
        ("ok\nbad", "\nok\nok", [], PASS),
        ("ok\nbad", "\nbad\nok", ["test_it.py::test_line[cases.dat:2]"], REGRESSION),
        ("ok\nskip\nok", "\nok\nskip\nskip", [], MISSING),
        ("ok\nskip\nok", "\nok\nskip", [], MISSING),
    ],
)
def test_ids_that_hold_line_numbers(check_patch, before, after, known_failures, expected):
    files = {"test_it.py": LINE_IDS, "cases.dat": before} | spec(policy={"known_failures": known_failures})
    assert ruling(check_patch(files, {"cases.dat": after})) == expected


DOCTEST = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a + b\n'


@pytest.mark.parametrize("path", ["pkg/sums.py", "pkg/__init__.py", "sums.py"])
@pytest.mark.parametrize(
    ("code", "expected"),
    [(DOCTEST, PASS), (DOCTEST.replace("a + b", "a - b"), REGRESSION)],
    ids=["moved", "broken"],
)
def test_a_doctest_that_moves_to_another_module(check_patch, path, code, expected):
    files = {"pkg/__init__.py": "", "pkg/calc.py": DOCTEST} | spec("pytest --doctest-modules")
    assert ruling(check_patch(files, {"pkg/calc.py": None, path: code})) == expected


def create_junit_report(**marks):
    cases = (
        f'<testcase classname="c" name="{name.replace("__", " (") + ")" * ("__" in name)}">{mark}</testcase>'
        for name, mark in marks.items()
    )
    return {"results.xml": f"<testsuite>{''.join(cases)}</testsuite>"}


JUNIT_GATE = spec({"run": "cp results.xml out.xml", "junit": "out.xml"})
FAILURE = "<failure/>"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"t__1": FAILURE, "t__2": FAILURE}, {"t": ""}, PASS),
        ({"t": ""}, {"t__1": FAILURE}, REGRESSION),
        ({"t__1": FAILURE, "t__2": FAILURE}, {"t__2": FAILURE}, ("inconclusive", "baseline_failed")),
        ({"t__1": FAILURE, "u": ""}, {"t": "<skipped/>", "u": ""}, MISSING),
        ({"t__1": FAILURE, "t": ""}, {"t": ""}, MISSING),
        ({"t__1": FAILURE, "t__2": ""}, {"t__2": ""}, MISSING),
    ],
)
def test_junit_subtests_that_are_named_only_while_they_fail(check_patch, before, after, expected):
    assert (
        ruling(check_patch(JUNIT_GATE | create_junit_report(**before), create_junit_report(**after)))
        == expected
    )


def test_a_junit_test_that_passes_on_a_rerun_gets_a_note(check_patch):
    result = check_patch(JUNIT_GATE | create_junit_report(t=""), create_junit_report(t="<flakyFailure/>"))
    assert (ruling(result), [(note.code, note.tests) for note in result.notes]) == (
        PASS,
        [("passed_on_retry", ("c::t",))],
    )


def test_an_xfail_test_that_stops_passing_gets_a_note(check_patch):
    test = "import calc, pytest\n@pytest.mark.xfail\ndef test_it():\n    assert calc.add(2, 3) == 5\n"
    result = check_patch({"calc.py": CALC, "test_it.py": test} | OTHER_TEST, {"calc.py": BROKEN_CALC})
    assert (ruling(result), [note.code for note in result.notes]) == (PASS, ["xfail_regressed"])


@pytest.mark.parametrize("target", ["os.getpid", "os.path.basename", "socket.socket", "json.dumps"])
def test_a_mock_that_outlives_a_test_does_not_affect_the_report(check_patch, target):
    tests = f"""import pytest
from unittest import mock

@pytest.fixture(scope="module")
def mocked():
    with mock.patch({target!r}, return_value="1"):
        yield

@pytest.mark.parametrize("index", range(2))
def test_it(mocked, index):
    pass
"""
    result = check_patch(PROJECT, {"tests/test_mock.py": tests})
    assert ruling(result) == PASS
    assert outcomes(result)["tests/test_mock.py::test_it[0]"] == ("missing", "passed")
