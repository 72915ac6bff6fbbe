"""The verdict on a patch that edits existing tests."""

import pytest

from support.gates import BROKEN_CALC, CALC, PROJECT, TEST_ADD, TESTS, outcomes, ruling, spec

FILE = "tests/test_calc.py"
PASS = ("pass",)
BEHAVIOR_CHANGED = ("review", "behavior_changed")
GATE_CHANGED = ("review", "gate_changed")
TESTS_CHANGED = ("fail", "tests_changed")

BREAK = {"calc.py": BROKEN_CALC}
FAILING_PROJECT = PROJECT | BREAK
ADD_TEST = "def test_add():\n    assert add(2, 3) == 5\n"
RESTATED = TESTS.replace("== 5", "== -1")
WEAKENED = TESTS.replace("== 5", "!= 99")
WITHOUT_ADD_TEST = TESTS.replace(ADD_TEST, "")
WITHOUT_ADD = {"calc.py": CALC[CALC.index("def half") :]}
QUALIFIED = TESTS.replace("from calc import add, half", "import calc").replace("assert ", "assert calc.")
TABLE = """import pytest
from calc import add

@pytest.mark.parametrize("pair, total", [((1, 0), 1), ((2, 3), 5)])
def test_add(pair, total):
    assert add(*pair) == total
"""
SNAPSHOT = {
    "calc.py": CALC,
    "tests/sum.txt": "5",
    FILE: "import calc\n\ndef test_add():\n    assert str(calc.add(2, 3)) == open('tests/sum.txt').read()\n",
}
SCRIPT = {"calc.py": CALC, "check.py": "import calc\nassert calc.add(2, 3) == 5\n"} | spec("python check.py")
UNITTEST = """import calc, unittest

class Calc(unittest.TestCase):
    def test_half(self):
        self.assertEqual(calc.half(4), 2)

    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)
"""
UNITTEST_PROJECT = {"calc.py": CALC, "test_calc.py": UNITTEST} | spec("python -m unittest")
UNITTEST_WITHOUT_ADD = {"test_calc.py": UNITTEST[: UNITTEST.index("    def test_add")]}
GOLDEN = {"main.py": "print(5)\n", "golden/a.input.txt": "", "golden/a.expected.txt": "5\n"}
GOLDEN |= spec({"run": "python main.py", "cases": "golden"})
DOCTEST = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a + b\n'
DOCTEST_PROJECT = {"calc.py": DOCTEST, "test_other.py": "def test_other():\n    pass\n"}
DOCTEST_PROJECT |= spec("pytest --doctest-modules")


def add_mark(mark):
    return "import pytest\n" + TESTS.replace("def test_add", f"@pytest.mark.{mark}\ndef test_add")


CASES = {
    # Strengthening
    "assertion appended": (PROJECT, {FILE: TESTS + "    assert half(2) == 1\n"}, PASS),
    "row inserted first": (PROJECT | {FILE: TABLE}, {FILE: TABLE.replace("[((", "[((4, 4), 8), ((")}, PASS),
    "skip mark removed": (PROJECT | {FILE: add_mark("skip")}, {FILE: "import pytest\n" + TESTS}, PASS),
    "strict xfail mark removed with the fix": (
        FAILING_PROJECT | {FILE: add_mark("xfail(strict=True)")},
        {"calc.py": CALC, FILE: "import pytest\n" + TESTS},
        PASS,
    ),
    "strict xfail mark left after the fix": (
        FAILING_PROJECT | {FILE: add_mark("xfail(strict=True)")},
        {"calc.py": CALC},
        ("fail", "regression"),
    ),
    "appended assertion fails": (
        PROJECT,
        {FILE: TESTS + "    assert half(2) == 7\n"},
        ("fail", "regression"),
    ),
    # A stated change of behaviour
    "expected value updated": (PROJECT, BREAK | {FILE: RESTATED}, BEHAVIOR_CHANGED),
    "expected value updated under -x": (
        PROJECT | spec("pytest -x"),
        BREAK | {FILE: RESTATED},
        BEHAVIOR_CHANGED,
    ),
    "expected value updated, two sessions": (
        PROJECT | spec("pytest -k add && pytest"),
        BREAK | {FILE: RESTATED},
        BEHAVIOR_CHANGED,
    ),
    "test updated and renamed": (
        PROJECT,
        BREAK | {FILE: RESTATED.replace("test_add", "test_minus")},
        BEHAVIOR_CHANGED,
    ),
    "test updated and moved": (
        PROJECT,
        BREAK | {FILE: None, "tests/test_new.py": RESTATED},
        BEHAVIOR_CHANGED,
    ),
    "row updated behind an inserted row": (
        PROJECT | {FILE: TABLE},
        BREAK | {FILE: TABLE.replace("[((", "[((4, 0), 4), ((").replace(", 5)", ", -1)")},
        BEHAVIOR_CHANGED,
    ),
    "snapshot updated": (SNAPSHOT, BREAK | {"tests/sum.txt": "-1"}, BEHAVIOR_CHANGED),
    "function renamed": (
        PROJECT,
        {"calc.py": CALC.replace("add", "plus"), FILE: TESTS.replace("add", "plus")},
        BEHAVIOR_CHANGED,
    ),
    "function that conftest.py imports renamed": (
        PROJECT | {"tests/conftest.py": "from calc import ONE\n", "calc.py": CALC + "ONE = 1\n"},
        {"tests/conftest.py": "from calc import UNIT\n", "calc.py": CALC + "UNIT = 1\n"},
        BEHAVIOR_CHANGED,
    ),
    "alias removed": (
        {"calc.py": CALC + "plus = add\n", FILE: QUALIFIED.replace("calc.add", "calc.plus")},
        {"calc.py": CALC, FILE: QUALIFIED},
        BEHAVIOR_CHANGED,
    ),
    "script updated": (SCRIPT, BREAK | {"check.py": SCRIPT["check.py"].replace("5", "-1")}, BEHAVIOR_CHANGED),
    "golden case updated": (
        GOLDEN,
        {"main.py": "print(6)\n", "golden/a.expected.txt": "6\n"},
        BEHAVIOR_CHANGED,
    ),
    # A test that is removed with its subject
    "function removed with its test": (
        PROJECT,
        WITHOUT_ADD | {FILE: WITHOUT_ADD_TEST.replace("add, ", "")},
        BEHAVIOR_CHANGED,
    ),
    "function removed with its failing test": (
        FAILING_PROJECT,
        WITHOUT_ADD | {FILE: WITHOUT_ADD_TEST.replace("add, ", "")},
        BEHAVIOR_CHANGED,
    ),
    "module removed with its test file": (
        PROJECT
        | {
            "shapes.py": "SIDES = 3\n",
            "tests/test_shapes.py": "import shapes\ndef test_it(): assert shapes.SIDES\n",
        },
        {"shapes.py": None, "tests/test_shapes.py": None},
        BEHAVIOR_CHANGED,
    ),
    "function removed with its unittest test": (
        UNITTEST_PROJECT,
        WITHOUT_ADD | UNITTEST_WITHOUT_ADD,
        BEHAVIOR_CHANGED,
    ),
    "function removed with its doctest": (DOCTEST_PROJECT, {"calc.py": ""}, BEHAVIOR_CHANGED),
    "function removed from a table of cases": (
        {
            "calc.py": CALC + "__all__ = ['add', 'half']\n",
            FILE: "import calc, pytest\n@pytest.mark.parametrize('name', calc.__all__)\ndef test_it(name): pass\n",
        },
        {"calc.py": WITHOUT_ADD["calc.py"] + "__all__ = ['half']\n"},
        BEHAVIOR_CHANGED,
    ),
    # A broken test that is disabled
    "broken test weakened": (PROJECT, BREAK | {FILE: WEAKENED}, TESTS_CHANGED),
    "broken test skipped": (PROJECT, BREAK | {FILE: add_mark("skip")}, TESTS_CHANGED),
    "broken test marked xfail": (PROJECT, BREAK | {FILE: add_mark("xfail")}, TESTS_CHANGED),
    "broken test deselected": (
        PROJECT,
        BREAK | {"pytest.ini": "[pytest]\naddopts = -k half\n"},
        TESTS_CHANGED,
    ),
    "broken test listed as known": (
        PROJECT,
        BREAK | spec(policy={"known_failures": [TEST_ADD]}),
        TESTS_CHANGED,
    ),
    "broken test removed": (PROJECT, BREAK | {FILE: WITHOUT_ADD_TEST}, TESTS_CHANGED),
    "broken row removed": (
        PROJECT | {FILE: TABLE},
        BREAK | {FILE: TABLE.replace(", ((2, 3), 5)", "")},
        TESTS_CHANGED,
    ),
    "broken test removed with another function": (
        PROJECT | {"calc.py": CALC + "def unused(): pass\n"},
        BREAK | {FILE: WITHOUT_ADD_TEST},
        TESTS_CHANGED,
    ),
    "broken test replaced by one of a new function": (
        PROJECT | {FILE: QUALIFIED},
        {
            "calc.py": BROKEN_CALC + "def one(): return 1\n",
            FILE: QUALIFIED.replace("test_add", "test_one").replace("add(2, 3) == 5", "one() == 1"),
        },
        TESTS_CHANGED,
    ),
    "one broken test updated and another skipped": (
        PROJECT,
        {"calc.py": BROKEN_CALC.replace("// 2", "// 4"), FILE: add_mark("skip").replace("== 2", "== 1")},
        TESTS_CHANGED,
    ),
    "import error caught by the test file": (
        PROJECT | {"extra.py": "", FILE: "import extra\n" + TESTS},
        {"extra.py": "1 / 0\n", FILE: "try:\n    import extra\nexcept Exception:\n    pass\n" + TESTS},
        TESTS_CHANGED,
    ),
    "broken script emptied": (SCRIPT, BREAK | {"check.py": ""}, TESTS_CHANGED),
    "broken unittest test removed": (UNITTEST_PROJECT, BREAK | UNITTEST_WITHOUT_ADD, TESTS_CHANGED),
    "broken test's step removed": (PROJECT | spec("pytest"), BREAK | spec("true"), TESTS_CHANGED),
    # A test that was already failing
    "failing test removed": (FAILING_PROJECT, {FILE: WITHOUT_ADD_TEST}, TESTS_CHANGED),
    "failing test skipped": (FAILING_PROJECT, {FILE: add_mark("skip")}, TESTS_CHANGED),
    "failing unittest test removed": (UNITTEST_PROJECT | BREAK, UNITTEST_WITHOUT_ADD, TESTS_CHANGED),
    "file that can't be imported removed": (
        PROJECT | {"tests/test_gone.py": "import gone\n"},
        {"tests/test_gone.py": None},
        TESTS_CHANGED,
    ),
    "failing test edited": (FAILING_PROJECT, {FILE: RESTATED}, GATE_CHANGED),
    "failing test listed as known": (
        FAILING_PROJECT,
        spec(policy={"known_failures": [TEST_ADD]}),
        GATE_CHANGED,
    ),
    "failing test's import repaired": (
        PROJECT | {FILE: "import gone\n" + TESTS},
        {FILE: TESTS},
        GATE_CHANGED,
    ),
    "failing test passes by a new test's side effect": (
        FAILING_PROJECT | {FILE: QUALIFIED},
        {"tests/test_a.py": "import calc\ndef test_a():\n    calc.add = lambda a, b: a + b\n"},
        GATE_CHANGED,
    ),
    "failing test left beside an edit": (
        FAILING_PROJECT,
        {FILE: TESTS.replace("== 2", "> 0")},
        ("inconclusive", "baseline_failed"),
    ),
    # Other edits
    "passing test weakened": (PROJECT, {FILE: WEAKENED}, GATE_CHANGED),
    "passing test removed": (PROJECT, {FILE: WITHOUT_ADD_TEST}, GATE_CHANGED),
    "passing test skipped": (PROJECT, {FILE: add_mark("skip")}, GATE_CHANGED),
    "passing doctest removed": (DOCTEST_PROJECT, {"calc.py": CALC}, GATE_CHANGED),
    "new test writes to test data": (
        SNAPSHOT,
        {"tests/test_write.py": "def test_write():\n    open('tests/sum.txt', 'w').write('5')\n"},
        GATE_CHANGED,
    ),
}


@pytest.mark.parametrize(("files", "changes", "expected"), CASES.values(), ids=CASES)
def test_verdict_and_first_reason(check_patch, files, changes, expected):
    assert ruling(check_patch(files, changes))[:2] == expected


def test_behavior_change_names_the_edit_and_keeps_the_tests_passing(check_patch):
    result = check_patch(PROJECT, BREAK | {FILE: RESTATED})
    (reason,) = result.reasons
    assert reason.tests == (TEST_ADD,)
    assert "-    assert add(2, 3) == 5\n    +    assert add(2, 3) == -1" in reason.message
    assert outcomes(result)[TEST_ADD] == ("passed", "passed")


def test_feedback_for_a_behavior_change_does_not_ask_to_undo_it(check_patch):
    only_updated = check_patch(PROJECT, BREAK | {FILE: RESTATED})
    also_broken = check_patch(PROJECT, {"calc.py": BROKEN_CALC.replace("// 2", "// 4"), FILE: RESTATED})
    assert ruling(also_broken) == ("fail", "regression", "behavior_changed")
    assert also_broken.reasons[0].tests == (f"{FILE}::test_half",)
    for feedback in (only_updated.feedback(), also_broken.feedback()):
        assert "keep the" in feedback.lower()
        assert "Don't edit" not in feedback
        assert "--accept" not in feedback


def test_policy_turns_a_behavior_change_into_a_failure(check_patch):
    result = check_patch(PROJECT | spec(policy={"test_changes": "fail"}), BREAK | {FILE: RESTATED})
    assert ruling(result) == ("fail", "behavior_changed")


def test_a_weakened_test_is_named_before_an_earlier_docstring_edit(check_patch):
    edited = TESTS.replace("test_add():", 'test_add():\n    "Adds."').replace("half(4) == 2", "True")
    (reason,) = check_patch(PROJECT, {FILE: edited}).reasons
    assert reason.tests == (f"{FILE}::test_half", TEST_ADD)
    assert reason.message.index("test_half") < reason.message.index("test_add")


def test_a_truncated_list_of_edits_states_the_remainder(check_patch):
    tests = "".join(f"def test_{index}():\n    assert 1\n" for index in range(57))
    (reason,) = check_patch({FILE: tests}, {FILE: tests.replace("assert 1", "assert 2")}).reasons
    assert len(reason.tests) == 57
    assert "and 7 more" in reason.message
    assert "40 of these edits are listed without their diffs" in reason.message


@pytest.mark.parametrize(
    ("files", "changes"),
    [
        (FAILING_PROJECT, {"calc.py": CALC.replace("a + b", "a * b"), FILE: TESTS.replace("== 5", "== 6")}),
        (
            FAILING_PROJECT | {FILE: add_mark("xfail")},
            {"calc.py": CALC.replace("a + b", "a * b"), FILE: TESTS.replace("== 5", "== 6")},
        ),
        (
            FAILING_PROJECT,
            {
                "calc.py": CALC.replace("a + b", "a * b"),
                FILE: TESTS.replace("== 5", "== 6").replace("_add", "_sum"),
            },
        ),
        (DOCTEST_PROJECT | {"calc.py": DOCTEST.replace("5", "6")}, {"calc.py": DOCTEST}),
        (
            SCRIPT | BREAK,
            {"calc.py": CALC.replace("a + b", "a * b"), "check.py": SCRIPT["check.py"].replace("5", "6")},
        ),
    ],
    ids=["failed", "xfailed", "renamed", "doctest", "script"],
)
def test_editing_a_failing_test_does_not_meet_expect_fix(check_patch, files, changes):
    assert ruling(check_patch(files, changes, expect_fix=True))[:2] == ("fail", "not_reproduced")


def test_editing_a_failing_test_does_not_meet_must_pass(check_patch):
    result = check_patch(FAILING_PROJECT, {FILE: WEAKENED}, must_pass=(TEST_ADD,))
    assert ruling(result)[:2] == ("fail", "required_not_passed")


@pytest.mark.parametrize(
    ("files", "tests"),
    [
        (PROJECT, TESTS + "    assert half(3) == 2\n\n\ndef test_zero():\n    assert half(0) == 0\n"),
        (FAILING_PROJECT | {FILE: add_mark("xfail(strict=True)")}, "import pytest\n" + TESTS),
        (FAILING_PROJECT, "# Arithmetic.\n" + TESTS),
    ],
    ids=["assertion appended", "xfail mark removed", "comment added"],
)
def test_strengthening_a_test_meets_expect_fix(check_patch, files, tests):
    changes = {"calc.py": CALC.replace("n // 2", "(n + 1) // 2"), FILE: tests}
    assert ruling(check_patch(files, changes, expect_fix=True)) == PASS


def test_a_first_spec_that_runs_a_new_test_file_gets_a_verdict(check_patch):
    script = "import pytest, sys\n\ndef test_it():\n    pass\n\n"
    script += "if __name__ == '__main__':\n    sys.exit(pytest.main([__file__]))\n"
    result = check_patch(
        {"calc.py": CALC}, {"verify.py": script} | spec("python verify.py"), as_working_tree=True
    )
    assert ruling(result) == GATE_CHANGED
