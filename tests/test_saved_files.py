"""Specs and golden files as editors really save them give the result that clean ones give."""

import json

import pytest

from patchgate import InvalidRequest
from support.gates import PROJECT, outcomes, ruling

SPEC = '''# Crème brûlée

[[step]]
name = "préparer"  # two lines, so that a stray carriage return would show
run = """
echo 'sed s/a/à/' > filtre
test -e filtre
"""

[[step]]
name = "dossier"
run = "sh filtre"
cases = "golden"

[[step]]
name = "fichier"
run = "sh filtre"
cases = "cas d'été.json"
'''
CASES = {"cases": [{"name": "voilà", "stdin": "la\nici\n", "stdout": "là\nici", "exit_code": 0}]}
FILES = {
    "patchgate.toml": SPEC,
    "cas d'été.json": json.dumps(CASES, indent=2, ensure_ascii=False) + "\n",
    "golden/déjà.expected.txt": "là\n\nété\n",
}
INPUT = {"golden/déjà.input.txt": "la\n\nété\n"}


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-8-sig", "\r\n")]
)
def test_line_ends_and_byte_order_marks_change_nothing(judge, encoding, line_end):
    saved = {path: text.replace("\n", line_end).encode(encoding) for path, text in (FILES | INPUT).items()}
    result = judge(saved)
    assert ruling(result) == ("pass",), [test.message for test in result.tests]
    assert outcomes(result).keys() == {"déjà", "voilà"}


def test_a_byte_order_mark_that_pytest_refuses_is_named(judge):
    result = judge(PROJECT | {"pyproject.toml": "[tool.pytest.ini_options]\n".encode("utf-8-sig")})
    assert result.verdict != "pass"
    assert any("pyproject.toml starts with a byte order mark" in note.message for note in result.notes)


@pytest.mark.parametrize(
    ("path", "content", "words"),
    [
        ("patchgate.toml", SPEC.encode("cp1252"), "line 1: this isn't UTF-8"),
        ("patchgate.toml", SPEC.encode("utf-16"), "isn't UTF-8"),
        ("cas d'été.json", FILES["cas d'été.json"].encode("cp1252"), "cas d'été.json.*(?i:utf-8)"),
        ("cas d'été.json", '{"cases": [\n{"name": "a", "stdout": ""},\n]}', "cas d'été.json.*line [23]"),
    ],
)
def test_what_cannot_be_read_is_named(judge, path, content, words):
    with pytest.raises(InvalidRequest, match=words):
        judge(FILES | INPUT | {path: content})
