"""Repeats in real containers. tests/unit/pipeline/test_confirmation.py covers each sequence of outcomes."""

import pytest

from support.gates import BROKEN_CALC, CALC, PROJECT, TEST_ADD, ruling

SLOW_TEST = {"tests/test_slow.py": "import time\n\ndef test_slow():\n    time.sleep(1.6)\n"}


def get_retries_note(result):
    return next(note.message for note in result.notes if note.code == "retries")


def test_tests_that_fail_at_random_are_called_flaky(judge):
    tests = "import os, pytest\n\n@pytest.mark.parametrize('n', range(40))\n"
    tests += "def test_random(n):\n    assert os.urandom(1)[0] < 128\n"
    result = judge({"test_random.py": tests})
    assert ruling(result)[0] == "inconclusive"
    assert "flaky" in ruling(result)


def test_a_long_suite_repeats_only_the_failing_test(judge):
    result = judge(PROJECT | SLOW_TEST, {"calc.py": BROKEN_CALC})
    assert (ruling(result), result.reasons[0].tests) == (("fail", "regression"), (TEST_ADD,))
    assert "6 runs without the patch and 5 with it; 9 ran only the tests in question" in get_retries_note(
        result
    )
    assert [step.side for step in result.steps] == ["baseline", "candidate"]


@pytest.mark.parametrize("other_tests", [{}, SLOW_TEST], ids=["short suite", "long suite"])
def test_a_failure_that_depends_on_order_stays_a_regression(judge, other_tests):
    code = CALC.replace("    return a + b", "    SEEN.append(a)\n    return a + b")
    code = "SEEN = []\n" + code.replace("n // 2", "n // 2 + len(SEEN)")
    assert ruling(judge(PROJECT | other_tests, {"calc.py": code})) == ("fail", "regression")
