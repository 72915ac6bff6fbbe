from support.gates import HARMLESS, ruling

TESTS = """\
import subprocess, pytest

def test_fine():
    pass

def test_skips_for_a_program():
    pytest.skip("translations require xgettext")

def test_skips_for_a_platform():
    pytest.skip("requires Windows")

def test_runs_a_program():
    subprocess.run(["xgettext"])

def test_reads_a_file():
    open("data/absent.txt")
"""


def test_tests_that_want_a_program_are_told_what_to_set(judge):
    result = judge({"test_it.py": TESTS}, HARMLESS)
    assert ruling(result) == ("inconclusive", "baseline_failed")
    (note,) = (note for note in result.notes if note.code == "image_lacks")
    assert set(note.tests) == {"test_it.py::test_skips_for_a_program", "test_it.py::test_runs_a_program"}
    assert "xgettext" in note.message
    assert "`apt`" in note.message
