"""Failures that a second report, a known failure or an incomplete baseline could hide, and their honest twins."""

import pytest

from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, TESTS, ruling, spec

FILE = "tests/test_calc.py"
BREAK = {"calc.py": BROKEN_CALC}
PASS = ("pass",)
REGRESSION = ("fail", "regression")
MISSING = ("fail", "tests_missing")
JUNIT_WRITER = """import calc
mark = '' if calc.half(8) == 4 else '<failure/>'
open('out.xml', 'w').write(f'<testsuite><testcase classname="c" name="t">{mark}</testcase></testsuite>')
"""
TWO_RUNNERS = PROJECT | {"ci.sh": "pytest\npython tests/write.py\n", "tests/write.py": JUNIT_WRITER}
KNOWN_TEST = "import calc\n\ndef test_known():\n    assert calc.add(1, 1) == 3\n"
KNOWN = (
    PROJECT | {"tests/test_known.py": KNOWN_TEST} | spec(policy={"known_failures": ["tests/test_known.py"]})
)
TEARDOWN = "import calc, pytest\n@pytest.fixture(scope='session', autouse=True)\n"
TEARDOWN += "def close():\n    yield\n    calc.close()\n"
GUARDED = (
    "import calc, pytest\n@pytest.mark.skipif(not calc.ENABLED, reason='')\ndef test_guarded():\n    pass\n"
)
VERSIONED = """import data, pytest
@pytest.mark.parametrize('name', ['a', 'b'], ids=lambda name: f'{name}-v{data.VERSION}')
def test_it(name):
    if name == data.SKIPPED:
        pytest.skip()
"""
THRESHOLD = """import calc
def pytest_sessionfinish(session):
    if len(session.items) < sum(map(callable, vars(calc).values())):
        session.exitstatus = 1
"""
NEW_FUNCTION = {
    "calc.py": CALC + "\n\ndef one():\n    return 1\n",
    FILE: TESTS + "\n\ndef test_one():\n    from calc import one\n    assert one() == 1\n",
}
UNITTEST = "import calc, unittest\nclass T(unittest.TestCase):\n"
UNITTEST += "    @unittest.skipIf(calc.OFF, '')\n    def test_a(self): pass\n"
UNITTEST += "    def test_b(self): pass\n"
DOCTEST = 'def parse():\n    """\n    >>> parse()\n    1\n    """\n    return 1\n'

CASES = {
    "pytest fails beside a JUnit runner": (
        TWO_RUNNERS | spec({"run": "sh ci.sh", "junit": "out.xml"}),
        BREAK,
        REGRESSION,
    ),
    "a JUnit runner fails beside pytest": (
        TWO_RUNNERS | spec({"run": "pytest && python tests/write.py", "junit": "out.xml"}),
        {"calc.py": CALC.replace("n // 2", "2")},
        REGRESSION,
    ),
    "pytest writes the JUnit file from a script": (
        KNOWN
        | {"ci.sh": "pytest --junitxml=out.xml\n"}
        | spec({"run": "sh ci.sh", "junit": "out.xml"}, policy={"known_failures": ["tests/test_known.py"]}),
        HARMLESS,
        PASS,
    ),
    "a new failing test in a known file": (
        KNOWN,
        {"tests/test_known.py": KNOWN_TEST + "\ndef test_new():\n    assert 0\n"},
        ("fail", "new_test_failed"),
    ),
    "a tear-down error on a known failure": (
        KNOWN | {"conftest.py": TEARDOWN, "calc.py": CALC + "close = int\n"},
        {"calc.py": CALC + "close = None\n"},
        REGRESSION,
    ),
    "the source skips a known failure": (
        KNOWN,
        {"calc.py": CALC.replace("a + b", "a + b if a > 1 else __import__('pytest').skip()")},
        MISSING,
    ),
    "a skip behind a repaired step": (
        PROJECT
        | {"calc.py": CALC + "ENABLED = 1\n", "tests/test_g.py": GUARDED, "x.py": "("}
        | spec("python -m py_compile x.py", "pytest"),
        {"calc.py": CALC + "ENABLED = 0\n", "x.py": ""},
        ("review", "skip_unverified"),
    ),
    "outcomes swap while all ids change": (
        {"test_it.py": VERSIONED, "data.py": "VERSION, SKIPPED = 1, 'b'"},
        {"data.py": "VERSION, SKIPPED = 2, 'a'"},
        MISSING,
    ),
    "a doctest is hidden, and a namesake added": (
        PROJECT | {"ints.py": DOCTEST} | spec("pytest --doctest-modules"),
        {"ints.py": "@lambda function: 0\n" + DOCTEST, "floats.py": DOCTEST},
        MISSING,
    ),
    "the first of two unittest runs loses a test": (
        {"calc.py": "OFF = 0", "test_a.py": UNITTEST, "test_b.py": UNITTEST.replace("calc.OFF", "0")}
        | spec("python -m unittest test_a && python -m unittest test_b"),
        {"calc.py": "OFF = 1"},
        MISSING,
    ),
    "new code needs its new test to reach a threshold": (
        PROJECT | {"conftest.py": THRESHOLD},
        NEW_FUNCTION,
        PASS,
    ),
    "new code without a test misses the threshold": (
        PROJECT | {"conftest.py": THRESHOLD},
        {"calc.py": NEW_FUNCTION["calc.py"]},
        ("fail", "step_failed"),
    ),
    "a change of behaviour after an old failure, under -x": (
        PROJECT | {"tests/test_a.py": "def test_old():\n    assert 0\n"} | spec("pytest -x"),
        BREAK | {FILE: TESTS.replace("== 5", "== -1")},
        ("inconclusive", "baseline_failed", "behavior_changed"),
    ),
    "an operator is removed with its test": (
        PROJECT
        | {"box.py": "class Box:\n    def __add__(self, other): return 1\n"}
        | {"tests/test_box.py": "from box import Box\ndef test_sum(): assert Box() + Box()\n"},
        {"box.py": "class Box:\n    pass\n", "tests/test_box.py": None},
        ("review", "behavior_changed"),
    ),
    "a known JUnit failure stops the next command": (
        TWO_RUNNERS
        | {"calc.py": "half = int\n", "tests/write.py": JUNIT_WRITER + "raise SystemExit(1)\n"}
        | spec(
            {"run": "python tests/write.py && true", "junit": "out.xml"}, policy={"known_failures": ["c::t"]}
        ),
        HARMLESS,
        ("inconclusive", "incomplete"),
    ),
    "a session that only collects": (PROJECT | spec("pytest --collect-only && pytest"), HARMLESS, PASS),
}


@pytest.mark.parametrize(("files", "changes", "expected"), CASES.values(), ids=CASES)
def test_verdict_and_reasons(check_patch, files, changes, expected):
    assert ruling(check_patch(files, changes)) == expected


def test_a_source_only_fix_meets_expect_fix_although_it_reaches_a_second_session(check_patch):
    files = PROJECT | BREAK | spec("pytest -k add && pytest -k half")
    assert ruling(check_patch(files, {"calc.py": CALC}, expect_fix=True)) == PASS


def test_a_required_directory_may_end_with_a_slash(check_patch):
    assert ruling(check_patch(PROJECT, HARMLESS, must_pass=("./tests/",))) == PASS
