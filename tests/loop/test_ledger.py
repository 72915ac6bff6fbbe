import json

import pytest

from patchgate import InvalidRequest
from patchgate.loop.figures import summarize
from patchgate.loop.ledger import Row, append_row, read_ledger
from support.runner import run_cli

FIELDS = (
    "task",
    "round",
    "exit_code",
    "prompt_tokens",
    "completion_tokens",
    "model_returned",
    "wall_seconds",
)
ROUNDS = [
    ("a", 1, 1, 100, 10, "big", 2),
    ("b", 1, 0, 50, 10, "big", 4),
    ("a", 2, 0, 300, 40, "small", 3),
    ("c", 1, 4, 200, 20, "small", 1),
    ("c", 2, 1, 400, 70, "small", 1),
]
FOREIGN = "".join(json.dumps(dict(zip(FIELDS, row, strict=True), gate_seconds=0.5)) + "\n" for row in ROUNDS)


def read(tmp_path, text):
    (path := tmp_path / "ledger.jsonl").write_bytes(text.encode())
    return read_ledger(path, pytest.fail)


def test_the_figures_of_another_scripts_ledger(tmp_path):
    read(tmp_path, FOREIGN)
    figures = json.loads(run_cli("ledger", tmp_path / "ledger.jsonl", "--json").stdout)
    tasks, models = figures.pop("per_task"), figures.pop("per_model")
    assert figures == {
        "tasks": 3,
        "verified": 2,
        "rounds": 5,
        "rounds_without_usage": 0,
        "total_tokens": 1200,
        "tokens_per_verified_change": 200,
        "total_tokens_per_verified_change": 600,
        "context_amplification": 2,
        "rounds_to_green": 1.5,
        "seconds_to_green": 4.5,
    }
    assert (tasks["a"]["context_amplification"], tasks["a"]["seconds_to_green"]) == (3, 5)
    assert (tasks["c"]["total_tokens"], tasks["c"]["tokens_per_verified_change"]) == (690, None)
    costs = {name: (it["verified"], it["total_tokens_per_verified_change"]) for name, it in models.items()}
    assert costs == {"big": (1, 170), "small": (1, 1030)}
    shown = run_cli("ledger", tmp_path / "ledger.jsonl").stdout.splitlines()
    assert shown[2].split() == ["overall", "2/3", "5", "1,200", "200", "600", "2.00", "1.5", "4.5"]


def test_a_task_that_is_run_again_counts_again(tmp_path):
    twice = summarize(read(tmp_path, FOREIGN * 2)).overall
    assert (twice.tasks, twice.tokens_per_verified_change, twice.context_amplification) == (6, 200, 2)


@pytest.mark.parametrize("unknown", ["null", "0"])
def test_unknown_usage_is_not_counted_as_free(tmp_path, unknown):
    figures = summarize(read(tmp_path, FOREIGN.replace(": 200,", f": {unknown},"))).overall
    assert (figures.rounds_without_usage, figures.tokens_per_verified_change) == (1, 200)
    assert (figures.total_tokens_per_verified_change, figures.context_amplification) == (None, None)


def test_a_ledger_saved_on_windows_reads_the_same(tmp_path):
    assert read(tmp_path, "\ufeff" + FOREIGN.replace("\n", "\r\n\r\n")) == read(tmp_path, FOREIGN)


def test_a_line_torn_by_a_crash_costs_no_other(tmp_path):
    (path := tmp_path / "ledger.jsonl").write_text(FOREIGN + '{"task": "d", "rou')
    append_row(path, Row("e", 1, 0))
    torn = []
    assert [row.task for row in read_ledger(path, torn.append)] == list("abacce")
    assert torn == [6]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("task,round", "one JSON object a line"),
        ("[]", "one JSON object a line"),
        ('{"task": "a", "round": 1}', '"exit_code" is missing'),
        ('{"task": "a", "round": 1, "exit_code": false}', "whole number"),
        ('{"task": "a", "round": 1, "exit_code": 0, "wall_seconds": NaN}', "a number"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    with pytest.raises(InvalidRequest, match=f"line 6.*{message}"):
        read(tmp_path, FOREIGN + line)
