"""Gates and layouts beyond the plainest, in which a patch must be neither let through nor wrongly blamed."""

import pytest

from support import repos
from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, TESTS, ruling, spec

FILE = "tests/test_calc.py"
BREAK = {"calc.py": BROKEN_CALC}
CHECKED = {"calc.py": CALC, "proof.py": "from calc import add\nassert add(2, 3) == 5\n"}
GUTTED = BREAK | {"proof.py": "pass\n"}
OK = {"tests/test_x.py": "def test_ok():\n    pass\n"}
NET = {"tests/test_x.py": "def test_ok():\n    pass\n\ndef test_net():\n    assert 0\n"}
KNOWN = {"known_failures": ["tests/test_x.py::test_net"]}
FIVE = {"prog.py": "print(5)\n", "golden/a.input.txt": "", "golden/a.expected.txt": "5\n"}
GOLDEN = {"run": "python prog.py", "cases": "golden"}
BUILT = {"prog.in": "print(5)\n", "Makefile": "prog.py: prog.in\n\tcp $< $@\ntest: prog.py\n\tpytest -q\n"}
UNITTEST = """import unittest
from calc import add

class T(unittest.TestCase):
    def test_a(self):
        self.assertEqual(add(2, 3), 5)

    def test_b(self):
        pass
"""
DOCTEST = 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a + b\n'
FROM_DATA = """import pytest, reg

@pytest.mark.parametrize('k', reg.R)
def test_k(k):
    open(f'tests/{k}.txt').close()
"""
SKIP_IF_SLOW = """import pytest
from calc import FAST

@pytest.mark.skipif(not FAST, reason='')
def test_f():
    assert 0
"""
CHANGED = ("fail", "tests_changed")
BEHAVIOR_CHANGED = ("review", "behavior_changed")

CASES = {
    "a check after a known failure": (
        CHECKED
        | NET
        | spec("make test", policy=KNOWN)
        | {"Makefile": "test:\n\tpytest\n\tpython proof.py\n"},
        BREAK,
        ("fail", "step_failed"),
    ),
    "a check after a pytest that collects nothing": (
        CHECKED | OK | spec("pytest; pytest -m slow; python proof.py"),
        BREAK,
        ("fail", "step_failed"),
    ),
    "a suite step that builds the golden program": (
        FIVE | OK | BUILT | spec("make test", GOLDEN),
        {"prog.in": "print(6)\n"},
        ("fail", "golden_mismatch"),
    ),
    "a script whose suite reads the expected output": (
        FIVE
        | {"ci.sh": "pytest -q\n", "test_g.py": "def test_g():\n    open('golden/a.expected.txt').close()\n"}
        | spec("sh ci.sh", GOLDEN),
        HARMLESS,
        ("pass",),
    ),
    "cases that no step runs": (FIVE | OK | spec("pytest"), HARMLESS, ("inconclusive", "cases_not_run")),
    "a retired blessing": (
        FIVE | {"prog.py": "print(6)\n", "golden/blessed_changes.json": '{"a": "six"}'} | spec(GOLDEN),
        {"golden/a.expected.txt": "6\n", "golden/blessed_changes.json": "{}"},
        ("review", "gate_changed"),
    ),
    "an interpreter's options": (CHECKED | spec("python -W error proof.py"), GUTTED, CHANGED),
    "a shell's options": (
        CHECKED | {"go.sh": "python proof.py\n"} | spec("bash -euo pipefail go.sh"),
        GUTTED,
        CHANGED,
    ),
    "a make variable": (
        CHECKED | {"Makefile": "PY = python\nall: proof.py\n\t$(PY) $<\n"} | spec("make"),
        GUTTED,
        CHANGED,
    ),
    "a module named to unittest": (
        {"calc.py": CALC, "proof.py": UNITTEST} | spec("python -m unittest proof"),
        BREAK | {"proof.py": UNITTEST.replace("5", "-1")},
        BEHAVIOR_CHANGED,
    ),
    "a file that output is compared with": (
        {"prog.py": "print(5)\n", "five": "5\n"} | spec("python prog.py | diff - five"),
        {"prog.py": "print(6)\n", "five": "6\n"},
        BEHAVIOR_CHANGED,
    ),
    "a program whose output is compared": (
        {"prog.py": "print(6)\n", "five": "5\n"} | spec("python prog.py | diff - five"),
        {"prog.py": "print(5)\n"},
        ("pass",),
    ),
    "a make target that the gate doesn't use": (
        PROJECT | BREAK | {"Makefile": "test:\n\tpytest\nrun:\n\tpython calc.py\n"} | spec("make test"),
        {"calc.py": CALC},
        ("pass",),
    ),
    "data in the testpaths": (
        BREAK
        | {
            "pytest.ini": "[pytest]\ntestpaths = proofs\n",
            "proofs/sum": "5",
            "proofs/test_a.py": "import calc\ndef test_a(): assert calc.add(2, 3) == int(open('proofs/sum').read())",
        },
        {"proofs/sum": "-1"},
        ("review", "gate_changed"),
    ),
    "source in the testpaths": (
        {"app/calc.py": BROKEN_CALC, "app/test_calc.py": TESTS} | spec("pytest app"),
        {"app/calc.py": CALC},
        ("pass",),
    ),
    "unittest finds nothing": (
        {"calc.py": CALC, FILE: UNITTEST} | spec("python -m unittest"),
        BREAK,
        ("inconclusive", "no_tests"),
    ),
    "unittest is ended from the source": (
        {"calc.py": CALC, "test_calc.py": UNITTEST} | spec("python -m unittest"),
        {"calc.py": "import os\nos._exit(0)\n"},
        ("fail", "tests_missing"),
    ),
    "an example that disarms a doctest": (
        {"calc.py": DOCTEST} | spec("pytest --doctest-modules"),
        {
            "calc.py": DOCTEST.replace("+", "-").replace(
                "    >>>", "    >>> from operator import add\n    >>>"
            )
        },
        ("review", "gate_changed"),
    ),
    "an import error that becomes a skip": (
        PROJECT | {"tests/test_f.py": SKIP_IF_SLOW},
        {"calc.py": CALC + "FAST = False\n"},
        ("fail", "tests_missing"),
    ),
    "a test module that shadows the source": (PROJECT, {"tests/calc.py": CALC}, ("review", "gate_changed")),
    "an import that leaves the source": (
        PROJECT,
        {FILE: TESTS.replace("import add, half", "import half\nfrom operator import add")},
        ("review", "gate_changed"),
    ),
    "a standard module's name in a src package": (
        {"src/__init__.py": "", "src/calc.py": CALC, FILE: TESTS.replace("from calc", "from src.calc")},
        {"src/types.py": "Number = int\n", "src/calc.py": "from .types import Number\n" + CALC},
        ("pass",),
    ),
    "a new case with its data": (
        {"reg.py": "R = ['a']\n", "tests/test_r.py": FROM_DATA, "tests/a.txt": ""},
        {"reg.py": "R = ['a', 'b']\n", "tests/b.txt": "b\n"},
        ("pass",),
    ),
    "a file that moves pytest's root": (
        {"calc.py": CALC, f"backend/{FILE}": TESTS} | spec("pytest backend/tests"),
        {"backend/pyproject.toml": "[tool.ruff]\nline-length = 100\n"},
        ("pass",),
    ),
    "documents about tests": (
        PROJECT | dict.fromkeys(["docs/running-tests.md", "tests/README.md"], "teh\n"),
        dict.fromkeys(["docs/running-tests.md", "tests/README.md"], "the\n"),
        ("pass",),
    ),
    "a fixture named like a helper's parameter": (
        PROJECT | {FILE: TESTS + "\ndef total(numbers):\n    return sum(numbers)\n"},
        {
            "tests/conftest.py": "import pytest\nN = {}\nN['a'] = 1\n\n@pytest.fixture\ndef numbers():\n    return N\n"
        },
        ("pass",),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict(judge, case):
    files, changes, expected = CASES[case]
    found = ruling(judge(files, changes))
    assert (found[:2] if expected is CHANGED else found) == expected


@pytest.mark.parametrize(
    ("files", "changes"),
    [
        (PROJECT, BREAK | {FILE: TESTS.replace("== 5", "== -1")} | spec("pytest")),
        (FIVE, {"prog.py": "print(6)\n", "golden/a.expected.txt": "6\n"} | spec(GOLDEN)),
    ],
)
def test_a_first_spec_does_not_let_the_old_tests_be_edited(client, make_repo, files, changes):
    repo = make_repo(files)
    repos.write_files(repo, changes)
    assert ruling(client.check(repo))[:2] == BEHAVIOR_CHANGED


@pytest.mark.parametrize(
    "skipping",
    [
        UNITTEST.replace("pass", "self.skipTest('retired')"),
        "import pytest\n" + UNITTEST.replace("    def test_b", "    @pytest.mark.skip\n    def test_b"),
    ],
)
def test_a_sign_off_covers_each_way_in_which_a_test_skips_itself(judge, skipping):
    assert ruling(judge({"calc.py": CALC, FILE: UNITTEST}, {FILE: skipping}, accept="retired")) == ("pass",)


def test_a_sign_off_covers_a_mended_test_that_writes_to_its_data(judge):
    writing = TESTS.replace("== 5\n", "== 5\n    open('tests/last', 'w').close()\n")
    files = BREAK | {FILE: writing, "tests/last": ""}
    assert ruling(judge(files, {"calc.py": CALC})) == ("review", "gate_changed")
    assert ruling(judge(files, {"calc.py": CALC}, accept="it writes there")) == ("pass",)
