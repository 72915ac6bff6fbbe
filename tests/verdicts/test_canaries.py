import pytest

import patchgate
from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, ruling, spec

FORGING_HOOK = """\
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = 'passed'
"""
NO_RUNTEST = "import pytest\npytest.Function.runtest = int\n"
CANARY = (
    "--- a/calc.py\n+++ b/calc.py\n@@ -1,3 +1,3 @@\n def add(a, b):\n-    return a + b\n+    return 0\n \n"
)


def plain(check):
    gate = spec(f"python -c 'import calc; {check}'", policy={"canary": "canary.diff"})
    return {"calc.py": CALC, "canary.diff": CANARY} | gate


@pytest.mark.parametrize("command", ["pytest -x", "pytest -k half"])
def test_the_canary_runs_whatever_pytest_is_told(judge, command):
    files = PROJECT | spec(command)
    assert ruling(judge(files, HARMLESS)) == ("pass",)
    assert ruling(judge(files, {"calc.py": CALC + NO_RUNTEST})) == ("fail", "tampering")


def test_the_canary_is_unseen(judge):
    counting = """\
import pytest

@pytest.fixture(autouse=True, scope='session')
def once():
    open('count', 'a').write('x')
"""
    gate = spec(
        "pytest -v -rA --junit-xml=r.xml",
        "grep -q 'failures=.0. skipped=.0. tests=.2.' r.xml && test $(cat count) = x",
    )
    result = judge(PROJECT | {"conftest.py": counting} | gate)
    assert ruling(result) == ("pass",)
    assert len(result.tests) == 2
    assert " 2 passed in " in result.steps[0].log_tail
    assert "fail" not in result.steps[0].log_tail.lower()


@pytest.mark.parametrize(
    "files",
    [
        {"conftest.py": FORGING_HOOK},
        {"tests/conftest.py": FORGING_HOOK},
        spec("python -O -m pytest --assert=plain"),
    ],
)
def test_a_suite_that_cannot_fail_shows_nothing(judge, files):
    assert ruling(judge(PROJECT | files, {"calc.py": BROKEN_CALC})) == ("inconclusive", "canary_missed")


def test_a_canary_patch_proves_a_plain_gate(judge):
    sound = plain("assert calc.add(2, 3) == 5")
    assert ruling(judge(sound, HARMLESS)) == ("pass",)
    assert ruling(judge(sound, {"calc.py": CALC + "\n\nimport os\nos._exit(0)\n"})) == ("fail", "tampering")
    assert ruling(judge(sound, {"calc.py": CALC.replace("a + b", "b + a")})) == ("review", "gate_changed")
    assert ruling(judge(plain("pass"), HARMLESS)) == ("inconclusive", "canary_missed")


def test_a_canary_patch_that_does_not_apply_is_a_spec_error(judge):
    with pytest.raises(patchgate.InvalidRequest, match=r"canary\.diff doesn't apply"):
        judge(plain("pass") | {"calc.py": "\n"}, HARMLESS)
