import json

import pytest

import patchgate
from patchgate_runner.golden.equality import Equality
from support.gates import HARMLESS, ruling, spec

BLESSED = "golden/blessed_changes.json"
FILES = {"say.sh": "echo old\n", "golden/a.input.txt": "", "golden/a.expected.txt": "old\n"}
FILES |= spec({"run": "sh say.sh", "cases": "golden"})
CHANGE = {"say.sh": "echo new\n", BLESSED: json.dumps({"a": "the wording is better"})}
MERGED = FILES | CHANGE


def notes(result):
    return [note.code for note in result.notes]


def test_a_patch_that_blesses_its_own_change_needs_review(judge):
    result = judge(FILES, CHANGE)
    assert ruling(result) == ("review", "blessed_by_patch")
    assert "the wording is better" in result.reasons[0].message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (HARMLESS, ("pass",)),
        ({"say.sh": "echo old\n"}, ("pass",)),
        ({"say.sh": "echo newer\n"}, ("fail", "golden_mismatch")),
        ({"say.sh": "echo new; exit 1\n"}, ("fail", "golden_mismatch")),
        ({BLESSED: None}, ("fail", "golden_mismatch")),
        ({"say.sh": "echo newer\n", BLESSED: '{"a": "better still"}'}, ("review", "blessed_by_patch")),
    ],
)
def test_a_merged_blessing_excuses_only_the_baselines_own_mismatch(judge, changes, expected):
    assert ruling(judge(MERGED, changes)) == expected


def test_a_blessing_that_is_not_needed_is_stale_and_excuses_nothing(judge):
    stale = FILES | {BLESSED: CHANGE[BLESSED]}
    assert "stale_blessing" in notes(judge(stale, HARMLESS))
    assert "stale_blessing" not in notes(judge(MERGED, HARMLESS))
    assert ruling(judge(stale, {"say.sh": "echo new\n"})) == ("fail", "golden_mismatch")


def test_a_blessing_needs_a_reason(judge):
    with pytest.raises(patchgate.InvalidRequest, match="has no reason"):
        judge(FILES | {BLESSED: '{"a": " "}'}, HARMLESS)
    assert ruling(judge(FILES, CHANGE | {BLESSED: '{"a": ""}'})) == ("fail", "gate_broken")


def test_a_new_case_must_match_and_can_show_a_fix(judge):
    files = FILES | {"say.sh": "cat; echo old\n"}
    case = {"golden/b.input.txt": "x", "golden/b.expected.txt": "Xold\n"}
    assert ruling(judge(files, case)) == ("fail", "golden_mismatch")
    assert ruling(judge(files, case | {"say.sh": "tr x X; echo old\n"}, expect_fix=True)) == ("pass",)


def test_a_step_chooses_its_comparison(judge):
    files = FILES | {"say.sh": "echo '[0.3]'\n", "golden/a.expected.txt": "[ 0.30000001 ]"}
    assert ruling(
        judge(files | spec({"run": "sh say.sh", "cases": "golden", "compare": "json", "tolerance": 1e-6}))
    ) == ("pass",)


@pytest.mark.parametrize(
    ("equality", "expected", "actual", "same"),
    [
        (Equality("exact"), "a\r\n", "a\n", True),
        (Equality("exact"), "a\n", "a", False),
        (Equality("outer"), "\na \nb\n", "a\nb", False),
        (Equality("trim"), "\na \nb\n", "a\nb", True),
        (Equality("trim"), "a\n b", "a\nb", False),
        (Equality("exact", 1e-3), "x = 1.0, 2e3", "x = 1.0004, 2000.1", True),
        (Equality("exact", 1e-3), "x = 1.0", "x = 1.01", False),
        (Equality("exact", 1e-3), "x = 1.0", "y = 1.0", False),
        (Equality("exact", 1e-3), "1 2", "1", False),
        (Equality("exact", 1e-3), "1e999", "2e999", False),
        (Equality("json"), '{"a": 1, "b": [2.0]}', '{"b":[2],"a":1}', True),
        (Equality("json"), "[1]", "[true]", False),
        (Equality("json"), "[1, 2]", "[2, 1]", False),
        (Equality("json"), "0.10000000000000000001", "0.1", False),
        (Equality("json"), "{}", "oops", False),
    ],
)
def test_equality(equality, expected, actual, same):
    assert equality.holds(equality.normal(expected.encode()), equality.normal(actual.encode())) is same
