import json
from importlib.resources import files as resources
from pathlib import Path

import pytest

from support.gates import BROKEN_CALC, CALC, PROJECT, TESTS, ruling, spec

NEW = CALC + (
    "\n\ndef sign(n):\n"  # line 9
    "    # Zero has none.\n"
    "    if n < 0:\n"
    "        return min(  # pragma: no cover\n"
    "            -1, 0\n"
    "        )\n"
    "    return 1\n"
)
NEGATIVE = (12, 13, 14)
CALL = "import calc; calc.sign(1) if hasattr(calc, 'sign') else None"
REQUIRED = {"require_coverage": True}


def uncovered(result):
    return {file.path: file.uncovered for file in result.coverage}


def with_test(body):
    return PROJECT | {"tests/test_more.py": f"def test_more():\n    {body}\n"}


def test_lines_that_nothing_ran_are_a_note(judge):
    result = judge(with_test(CALL), {"calc.py": NEW, "app/[id].py": "x = 1\n"}, coverage=True)
    assert ruling(result) == ("pass",)
    assert uncovered(result) == {"app/[id].py": (1,), "calc.py": NEGATIVE}
    (note,) = (note for note in result.notes if note.code == "uncovered_lines")
    assert note.message == "no test ran 4 of 7 changed lines of Python code:\napp/[id].py: 1\ncalc.py: 12-14"


def test_the_policy_asks_for_review_until_the_patch_brings_its_tests(judge):
    files = PROJECT | spec("pytest -q", policy=REQUIRED)
    assert ruling(judge(files, {"calc.py": NEW})) == ("review", "uncovered_lines")
    tests = TESTS + "\n\ndef test_sign():\n    from calc import sign\n\n    assert sign(-2) == -sign(2)\n"
    result = judge(files, {"calc.py": NEW, "tests/test_calc.py": tests})
    assert ruling(result) == ("pass",)
    assert uncovered(result) == {"calc.py": ()}


@pytest.mark.parametrize(
    "files",
    [
        with_test(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {CALL!r}], env={{}})"),
        with_test(f"import multiprocessing as m\n    with m.Pool(1) as p: p.apply(exec, [{CALL!r}])"),
        PROJECT | {"go.py": CALL} | spec("python go.py"),
        PROJECT | {"go.py": CALL} | spec("coverage run --include=go.py go.py && coverage report", "true"),
        PROJECT
        | {"go.py": CALL, "cases.json": json.dumps({"cases": [{"name": "a", "stdout": ""}]})}
        | spec("pytest -q", {"run": "python go.py", "cases": "cases.json"}),
    ],
    ids=["subprocess", "pool", "plain", "own coverage", "golden"],
)
def test_every_python_process_counts(judge, files):
    result = judge(files, {"calc.py": NEW}, coverage=True)
    assert ruling(result) == ("pass",)
    assert uncovered(result) == {"calc.py": NEGATIVE}


def test_xdist_and_the_repos_own_pytest_cov(judge):
    locks = resources("patchgate_images") / "locks/pytest.txt", Path(__file__).with_name("plugins.txt")
    files = with_test(CALL) | {"requirements.txt": "".join(lock.read_text() for lock in locks)}
    result = judge(
        files | spec("pytest -n 2 --cov=tests --cov-fail-under=90"), {"calc.py": NEW}, coverage=True
    )
    assert ruling(result) == ("pass",)
    assert uncovered(result) == {"calc.py": NEGATIVE}


def test_measuring_never_decides_a_verdict(judge):
    files = with_test("import sys; assert sys.gettrace() is None")
    assert ruling(judge(files, {"calc.py": NEW}, coverage=True)) == ("pass",)
    result = judge(PROJECT, {"calc.py": BROKEN_CALC}, coverage=True)
    assert (ruling(result), result.coverage) == (("fail", "regression"), ())


def test_what_could_not_be_measured_does_not_meet_the_policy(judge):
    files = with_test("import sys\n    while sys.gettrace(): print('x' * 9999)")
    files |= spec("pytest -q", policy=REQUIRED, limits={"output": "1MiB"})
    assert ruling(judge(files, {"calc.py": NEW})) == ("review", "coverage_unknown")
