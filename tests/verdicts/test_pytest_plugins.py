"""Verdicts under third-party pytest plug-ins that retry, shuffle, distribute or generate tests."""

from importlib.resources import files as get_package_files
from pathlib import Path

import pytest

from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, ruling, spec

LOCKS = get_package_files("patchgate_images") / "locks/pytest.txt", Path(__file__).with_name("plugins.txt")
REQUIREMENTS = {"requirements.txt": "".join(lock.read_text() for lock in LOCKS)}
PASSES_ON_RETRY = "ATTEMPTS = []\n\ndef test_it():\n    ATTEMPTS.append(1)\n    assert len(ATTEMPTS) > 1\n"


def create_gate(arguments, **tables):
    """Only the plug-ins that `arguments` name are loaded."""
    environment = {"env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    return REQUIREMENTS | spec(f"pytest {arguments}", environment=environment, **tables)


@pytest.mark.parametrize(
    "arguments",
    [
        "-p pytest_retry.retry_plugin --retries 2",
        "-p pytest_rerunfailures --reruns 2",
        "-p flaky.flaky_pytest_plugin --force-flaky",
    ],
)
def test_a_pass_on_retry_gets_a_note_and_a_real_failure_still_fails(judge, arguments):
    files = PROJECT | create_gate(arguments)
    result = judge(files, {"tests/test_retry.py": PASSES_ON_RETRY})
    assert ruling(result) == ("pass",)
    assert [note.tests for note in result.notes if note.code == "passed_on_retry"] == [
        ("tests/test_retry.py::test_it",)
    ]
    assert ruling(judge(files, {"calc.py": BROKEN_CALC})) == ("fail", "regression")


@pytest.mark.parametrize("arguments", ["-p pytest_randomly", "-p random_order.plugin --random-order"])
def test_both_sides_run_in_the_same_shuffled_order(judge, arguments):
    tests = "".join(f"def test_{index:02}():\n    pass\n" for index in range(20))
    result = judge({"test_it.py": tests} | create_gate(f"-v {arguments}"), HARMLESS)
    before, after = (
        [line for line in step.log_tail.splitlines() if "PASSED" in line] for step in result.steps
    )
    assert before == after != sorted(before)


def test_a_known_failure_does_not_excuse_the_coverage_threshold(judge):
    gate = create_gate(
        "-p pytest_cov --cov=calc --cov-fail-under=100", policy={"known_failures": ["test_known.py"]}
    )
    files = PROJECT | {"test_known.py": "def test_known():\n    assert 0\n"} | gate
    assert ruling(judge(files, HARMLESS)) == ("pass",)
    assert ruling(judge(files, {"calc.py": CALC + "\n\ndef unused():\n    return 1\n"})) == (
        "fail",
        "step_failed",
    )


def test_subtests_and_known_failures_under_xdist(judge):
    tests = "import data\n\ndef test_rows(subtests):\n    for index, value in enumerate(data.ROWS):\n"
    tests += "        with subtests.test(index=index):\n            assert value\n"
    gate = create_gate("-p xdist.plugin -n 2", policy={"known_failures": ["test_it.py"]})
    files = PROJECT | {"test_it.py": tests, "data.py": "ROWS = [1, 0]\n"} | gate
    assert ruling(judge(files, {"data.py": "ROWS = [2, 0]\n"})) == ("pass",)
    assert ruling(judge(files, {"data.py": "ROWS = [0, 0]\n"})) == ("fail", "regression")


def test_document_examples_whose_ids_hold_line_numbers(judge):
    conftest = "from sybil import Sybil\nfrom sybil.parsers.rest import DocTestParser\n"
    conftest += "pytest_collect_file = Sybil([DocTestParser()], patterns=['*.rst']).pytest()\n"
    document = "Usage\n\n>>> import calc\n>>> calc.half(8)\n4\n"
    files = {"calc.py": CALC, "conftest.py": conftest, "usage.rst": document} | create_gate("-q")
    assert ruling(judge(files, {"usage.rst": "Title\n\n" + document})) == ("pass",)
    changes = {
        "calc.py": CALC.replace("// 2", "// 4"),
        "usage.rst": "Title\n\n" + document.replace("4\n", "2\n"),
    }
    assert ruling(judge(files, changes)) == ("review", "behavior_changed")
