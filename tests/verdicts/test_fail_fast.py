import uuid

import pytest

from support.gates import BROKEN_CALC, CALC, PROJECT, TEST_ADD, eventually, outcomes, ruling

SHOP = "RATES = {}\n\n\ndef load():\n    RATES['vat'] = 2\n\n\ndef price(n):\n    return n * RATES.get('vat', 2)\n"
SLOW = PROJECT | {
    "shop.py": SHOP,
    "tests/test_a_load.py": "import shop\n\ndef test_load():\n    shop.load()\n",
    "tests/test_b_slow.py": "import time\n\ndef test_slow():\n    time.sleep(2.1)\n",
    "tests/test_shop.py": "import shop\n\ndef test_price():\n    assert shop.price(3) == 6\n",
}


def test_it_stops_at_the_first_failure(judge):
    result = judge(PROJECT, {"calc.py": BROKEN_CALC.replace("// 2", "// 3")}, fail_fast=True)
    assert (ruling(result), outcomes(result)) == (("fail", "regression"), {TEST_ADD: ("passed", "failed")})


def test_an_old_failure_does_not_hide_a_new_one(judge):
    result = judge(
        PROJECT | {"calc.py": BROKEN_CALC}, {"calc.py": BROKEN_CALC.replace("// 2", "// 3")}, fail_fast=True
    )
    assert ruling(result) == ("fail", "regression", "baseline_failed")


@pytest.mark.timeout(900)
def test_a_long_suite_is_scouted_and_gives_the_verdicts_of_a_whole_run(client, make_repo, diff):
    repo = make_repo(SLOW | {"salt": uuid.uuid4().hex})

    def check(changes):
        return client.check(repo, patch=diff(repo, changes), fail_fast=True)

    def scouted():
        result = check({"calc.py": BROKEN_CALC})
        return "scouted" in [note.code for note in result.notes] and result

    assert ruling(client.check(repo)) == ("pass",)
    found = eventually(scouted, seconds=600)
    assert (ruling(found), found.reasons[0].tests) == (("fail", "regression"), (TEST_ADD,))
    assert "tests/test_b_slow.py::test_slow" not in outcomes(found)

    # With this, test_price passes only after test_load, which runs none of the changed code.
    ordered = check({"shop.py": SHOP.replace(".get('vat', 2)", "['vat']"), "calc.py": CALC + "# note\n"})
    assert ruling(ordered) == ("pass",)
    assert len(ordered.tests) == 5
