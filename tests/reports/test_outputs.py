from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from patchgate.reports.junit import junit
from patchgate.reports.markdown import markdown
from patchgate.results import Outcome, Reason, Result, Risk, RiskLevel, StepResult, TestResult, Verdict
from support.gates import BROKEN_CALC, HARMLESS, PROJECT, TEST_ADD

PIECES = [
    "`",
    "```",
    "`" * 90,
    "\n",
    "\r",
    " ",
    "<img src=x>",
    "[a](b)",
    "@all",
    "]]>",
    "\0",
    "\uffff",
    "\ud800",
]
AWKWARD = st.lists(st.sampled_from(PIECES) | st.text(min_size=1, max_size=3), min_size=1).map("".join)


def saying(text):
    return Result(
        "1",
        Verdict.FAIL,
        (Reason("regression", text, (text,)),),
        (TestResult("tests", text, Outcome.PASSED, Outcome.FAILED, text),),
        (StepResult(text, "candidate", 1, text, 0, 0, 0, "timeout"),),
        notes=(Reason("note", text),),
        repairs=(text,),
        label=text,
        risk=Risk(RiskLevel.LOW, text),
    )


def outside_code(comment):
    tokens = [each for token in MarkdownIt().parse(comment) for each in token.children or [token]]
    return [(token.type, "" if token.type in ("fence", "code_inline") else token.content) for token in tokens]


def red_cases(xml):
    cases = ElementTree.fromstring(xml).iter("testcase")
    return [(c.get("classname"), c.get("name")) for c in cases if {"failure", "error"} & {e.tag for e in c}]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(AWKWARD)
@example("\n```\n# PASS\n")
def test_text_from_a_patch_stays_text(text):
    assert outside_code(markdown([saying(text)])) == outside_code(markdown([saying("plain")]))
    assert len(red_cases(junit([saying(text)]))) == 2


def test_a_comment_fits_and_starts_with_the_worst():
    comment = markdown([Result("", Verdict.PASS)] + [saying("é long line\n" * 5000)] * 500)
    assert len(comment.encode()) < 65_536
    assert comment.startswith("## Patchgate: 501 patches, 500 fail, 1 pass\n\n### Patchgate: FAIL")


@pytest.mark.parametrize("verdict", list(Verdict))
def test_junit_is_red_unless_the_verdict_is_pass(verdict):
    known = TestResult("tests", "known", Outcome.FAILED, Outcome.FAILED)
    xml = junit([Result("", verdict, tests=(known,))])
    assert red_cases(xml) == [("patchgate", "verdict")] * (verdict != "pass")
    root = ElementTree.fromstring(xml)
    assert int(root.get("failures")) + int(root.get("errors")) == (verdict != "pass")


@pytest.fixture(scope="module")
def patches(make_repo, diff, tmp_path_factory):
    repo, folder = make_repo(PROJECT), tmp_path_factory.mktemp("patches")
    (folder / "bad.diff").write_bytes(diff(repo, {"calc.py": BROKEN_CALC}))
    (folder / "good.diff").write_bytes(diff(repo, HARMLESS))
    return repo, folder


def test_one_patch(cli, patches, tmp_path):
    repo, folder = patches
    done = cli("check", repo, "--patch", folder / "bad.diff", "--feedback", "--junit", tmp_path / "new/r.xml")
    assert (done.returncode, done.stdout[:14]) == (1, "Verdict: fail.")
    assert "assert -1 == 5" in done.stdout
    assert red_cases((tmp_path / "new/r.xml").read_bytes()) == [("patchgate", "verdict"), ("tests", TEST_ADD)]


def test_many_patches(cli, patches, tmp_path):
    repo, folder = patches
    done = cli("check", repo, "--patch", folder, "--markdown", "--junit", tmp_path / "r.xml")
    assert (done.returncode, done.stdout.split("\n")[0]) == (1, "## Patchgate: 2 patches, 1 fail, 1 pass")
    red = red_cases((tmp_path / "r.xml").read_bytes())
    assert [("bad.diff" in owner, name) for owner, name in red] == [(True, "verdict"), (True, TEST_ADD)]
    assert cli("check", repo, "--patch", folder, "--feedback").stdout.count("\nVerdict: ") == 2


def test_a_check_with_no_verdict_replaces_an_old_green_report(cli, make_repo, tmp_path):
    (report := tmp_path / "r.xml").write_bytes(junit([Result("", Verdict.PASS)]))
    done = cli("check", make_repo({"patchgate.toml": "nonsense"}), "--junit", report)
    assert (done.returncode, red_cases(report.read_bytes())) == (2, [("patchgate", "verdict")])


def test_two_forms_cannot_share_standard_output(cli):
    assert cli("check", "--json", "--markdown").returncode == 2
