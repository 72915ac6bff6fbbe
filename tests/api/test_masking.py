import json
import random

import pytest

from patchgate.checks import Log
from patchgate_runner.masking import Mask
from support.gates import PROJECT, ruling, spec

SECRET = "hunter2-9f8e7d6c"


@pytest.mark.parametrize(
    ("name", "value", "printed", "shown"),
    [
        ("URL", "db://u:p@h/x", "at db://u:p@h/x.", "at ${URL}."),
        ("DB_PASSWORD", "s3cr", "is s3cr", "is ${DB_PASSWORD}"),
        ("MODE", "test", "1 test passed", "1 test passed"),
        ("MODE", "test", "A=b\nMODE=test\n", "A=b\nMODE=${MODE}\n"),
        ("CI", "1", "{'CI': '1', 'N': '1'}", "{'CI': '${CI}', 'N': '1'}"),
        ("EMPTY", "", "EMPTY=\n", "EMPTY=\n"),
        ("PEM", "first line\nsecond line", "E  first line\nE  second line", "E  ${PEM}\nE  ${PEM}"),
        ("Q", 'say "é" twice', json.dumps('say "é" twice'), '"${Q}"'),
    ],
)
def test_what_is_masked(name, value, printed, shown):
    assert Mask([(name, value)]).text(printed) == shown


def test_a_stream_is_masked_alike_wherever_it_is_cut():
    mask, dice = Mask([("A", "abababab"), ("B", "abababab-ab"), ("C", "b-abbbbb")]), random.Random(1)
    for _ in range(2000):
        whole = b"".join(dice.choices([b"ab", b"abababab", b"-", b"bbbb", b"x"], k=12))
        shown = held = b""
        size = dice.randint(1, 9)
        for start in range(0, len(whole), size):
            piece, held = mask.split(held + whole[start : start + size])
            shown += piece
        assert shown + mask.data(held) == mask.data(whole)


def test_a_value_that_steps_print_is_in_no_result_or_log(runner, judge):
    test = (
        "import os, pytest, calc\n"
        "@pytest.mark.parametrize('key', [os.environ['API_KEY']])\n"
        "def test_key(key):\n    print(key)\n    assert calc.add(1, 1) == 2, key\n"
    )
    halves = "printf %.5s $API_KEY; sleep 0.2; echo $API_KEY | cut -c6-; env"
    files = (
        PROJECT
        | {"tests/test_key.py": test}
        | spec(halves, "pytest", environment={"env": {"API_KEY": SECRET}})
    )
    events = []
    result = judge(files, {"calc.py": PROJECT["calc.py"].replace("+", "-")}, on_event=events.append)
    live = b"".join(event.data for event in events if isinstance(event, Log)).decode()
    assert ruling(result) == ("fail", "regression")
    assert "tests/test_key.py::test_key[${API_KEY}]" in result.reasons[0].tests
    assert result.steps[0].log_tail.startswith("${API_KEY}\n") and "API_KEY=${API_KEY}" in live
    assert SECRET not in repr(result) + live + runner.log
    assert not any(SECRET.encode() in file.read_bytes() for file in runner.home.glob("data/checks.*"))


def test_only_the_specs_own_diff_is_masked(judge):
    old, new = (spec("true", environment={"env": {"SETTINGS": value}}) for value in (SECRET, "app.settings"))
    result = judge(old, new | {"use.py": "import app.settings\n"})
    assert SECRET not in repr(result) and result.diff.count(b"${SETTINGS}") == 2
    assert b"+import app.settings\n" in result.diff
    assert "diff_masked" in [note.code for note in result.notes]
