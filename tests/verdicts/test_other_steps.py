import json

import pytest

import patchgate
from support.gates import HARMLESS, PROJECT, outcomes, ruling, spec

UPPER = "import sys\nsys.stdout.write(sys.stdin.read().upper())\n"
FOLDER = {
    "upper.py": UPPER,
    "golden/one.input.txt": "a\nb\n",
    "golden/one.expected.txt": "A\r\nB\r\n",
    "golden/empty.input.txt": "",
    "golden/empty.expected.txt": "",
}
FOLDER_GATE = FOLDER | spec({"run": "python upper.py", "cases": "golden"})
SUM = "import sys\nprint(sum(map(int, sys.argv[1:])))\nsys.exit(len(sys.argv) == 1)\n"
CASES = [
    {"name": "two numbers", "args": ["1", "2"], "stdout": "3", "exit_code": 0},
    {"name": "none", "args": [], "stdout": "0\n", "exit_code": 1, "stderr": ""},
]
JSON = {"sum.py": SUM, "golden_cases.json": json.dumps({"cases": CASES})}
JSON_GATE = JSON | spec("cp sum.py built.py", {"run": "python built.py", "cases": "golden_cases.json"})


def junit(*cases):
    body = "".join(f'<testcase classname="c" name="{name}">{mark}</testcase>' for name, mark in cases)
    return {"results.xml": f"<testsuites><testsuite>{body}</testsuite></testsuites>"}


JUNIT_GATE = junit(("a", ""), ("b", "")) | spec({"run": "cp results.xml out.xml || true", "junit": "out.xml"})


def test_a_plain_command_is_judged_by_its_exit_status(judge):
    files = {"word": "yes\n"} | spec("grep -q yes word", "true")
    assert ruling(judge(files, HARMLESS)) == ("pass",)
    assert ruling(judge(files, {"word": "no\n"})) == ("fail", "step_failed")
    assert ruling(judge(files | {"word": "no\n"}, HARMLESS)) == ("inconclusive", "baseline_failed")
    assert ruling(judge(files | {"word": "no\n"}, {"word": "yes\n"})) == ("pass",)


def test_a_command_that_is_not_in_the_image_is_not_the_patchs_fault(judge):
    result = judge(spec("cobol-test --all"), HARMLESS)
    assert ruling(result) == ("inconclusive", "baseline_failed")
    assert "isn't in the image" in result.reasons[0].message
    assert "cobol-test" in result.reasons[0].message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (HARMLESS, ("pass",)),
        (junit(("a", ""), ("b", '<failure message="boom"/>')), ("fail", "regression")),
        (junit(("a", ""), ("b", "<skipped/>")), ("fail", "tests_missing")),
        (junit(("a", "")), ("fail", "tests_missing")),
        ({"results.xml": "<testsuite"}, ("fail", "tests_missing", "step_failed")),
        (
            {"results.xml": None, "out.xml": junit(("a", ""), ("b", ""))["results.xml"]},
            ("fail", "tests_missing", "step_failed"),
        ),
    ],
)
def test_a_junit_report_decides_whatever_the_exit_status(judge, changes, expected):
    assert ruling(judge(JUNIT_GATE, changes)) == expected


def test_golden_cases_in_a_json_file(judge):
    assert outcomes(judge(JSON_GATE, HARMLESS)) == dict.fromkeys(
        ["two numbers", "none"], ("passed", "passed")
    )
    result = judge(JSON_GATE, {"sum.py": SUM.replace("print(", "print(1 + ")})
    assert ruling(result) == ("fail", "golden_mismatch")
    assert "-3\n+4" in result.tests[0].message


def test_golden_cases_in_a_folder_are_exact_but_for_line_ends(judge):
    assert ruling(judge(FOLDER_GATE, HARMLESS)) == ("pass",)
    result = judge(FOLDER_GATE, {"upper.py": "print()\n" + UPPER})
    assert ruling(result) == ("fail", "golden_mismatch")
    assert "+⏎\n A" in result.tests[1].message


def test_what_an_editor_did_to_a_case_is_harmless_or_named(judge):
    files = {
        "golden/bom.input.txt": "\ufeffa",
        "golden/bom.expected.txt": "\ufeffA",
        "golden/wide.input.txt": "a",
        "golden/wide.expected.txt": "A".encode("utf-16"),
        "golden/accent.input.txt": "é",
        "golden/accent.expected.txt": "E\u0301",
    }
    messages = {test.id: test.message for test in judge(FOLDER_GATE | files).tests}
    assert messages["bom"] == ""
    assert "UTF-16" in messages["wide"]
    assert "-E\\u0301\n+\\xc9" in messages["accent"]


def test_a_crash_does_not_match_empty_output(judge):
    result = judge(FOLDER_GATE, {"upper.py": "raise ValueError('oops')\n"})
    assert outcomes(result)["empty"] == ("passed", "failed")
    assert "exit status 1, expected 0" in result.tests[0].message
    assert "oops" in result.tests[0].message


def test_arguments_reach_a_shell_command_as_they_are(judge):
    cases = [
        {"name": "odd", "args": ["a b", "$HOME", "; exit 3", "'"], "stdout": "<a b><$HOME><; exit 3><'>"}
    ]
    gate = spec({"run": "cd / && printf '<%s>'", "cases": "cases.json"})
    assert ruling(judge({"cases.json": json.dumps({"cases": cases})} | gate)) == ("pass",)


@pytest.mark.parametrize("cases", [FOLDER, JSON])
def test_cases_with_no_step_to_run_them_show_the_step_to_add(judge, cases):
    result = judge(PROJECT | cases, HARMLESS)
    assert ruling(result) == ("inconclusive", "cases_not_run")
    assert "[[step]]" in result.reasons[0].message


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        (JSON_GATE | {"golden_cases.json": '{"cases": [}'}, "line 1"),
        (JSON_GATE | {"golden_cases.json": '{"cases": [{"name": "x"}]}'}, "stdout"),
        (
            JSON_GATE | {"golden_cases.json": json.dumps({"cases": [CASES[0] | {"stder": ""}]})},
            "mean 'stderr'",
        ),
        (JSON_GATE | {"golden_cases.json": "// mine\n{}"}, "// mine"),
        (FOLDER_GATE | {"golden/lone.input.txt": ""}, "lone.expected.txt is missing"),
        (spec({"run": "true", "cases": "nowhere"}), "nowhere"),
        ({"patchgate.toml": "[limits]\ntimout = '1m'\n"}, "timeout"),
    ],
)
def test_a_bad_spec_or_case_is_refused(judge, files, complaint):
    with pytest.raises(patchgate.PatchgateError, match=complaint):
        judge(files, HARMLESS)


def test_a_first_spec_in_the_working_tree_is_used_for_review(client, make_repo):
    repo = make_repo(FOLDER)
    (repo / "patchgate.toml").write_text(FOLDER_GATE["patchgate.toml"])
    result = client.check(repo)
    assert ruling(result) == ("review", "gate_changed")
    assert len(result.tests) == 2
