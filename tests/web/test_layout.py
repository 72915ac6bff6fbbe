from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st

from patchgate.checks import Check, State
from patchgate.results import Outcome, Result, TestResult, Verdict
from patchgate_runner.web.chart import chart_of
from patchgate_runner.web.evidence import evidence_of
from patchgate_runner.web.rendering import render


def page_of(result):
    check = Check("a", State.DONE, "", 1, 2, result.verdict, (), result)
    return render("check.html", check=check, **evidence_of(result)).body.decode()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.floats(1e9, 2e9), st.floats(-5, 1e6), st.sampled_from(Verdict)), min_size=1))
def test_the_charts_hold_every_check_inside_their_plots(rows):
    chart = chart_of([Check("a", State.DONE, "", at, at + took, verdict) for at, took, verdict in rows])
    assert sum(bar.count for bar in chart.bars) == len(chart.dots) == len(rows)
    assert all(-1e-6 < place < 100 + 1e-6 for mark in chart.bars + chart.dots for place in (mark.x, mark.y))


def test_a_huge_result_makes_a_small_page_that_says_what_it_left_out():
    tests = tuple(TestResult("s", f"t{n}", Outcome.PASSED, Outcome.FAILED, "no") for n in range(5000))
    page = page_of(Result("a", Verdict.FAIL, tests=tests, diff=b"@@ -0 +1 @@\n" + b"+\xff\n" * 99_999))
    assert len(page) < 500_000
    assert "And 4800 more" in page and "And 97000 more lines" in page


def test_a_field_that_the_page_has_never_heard_of_is_shown():
    @dataclass(frozen=True)
    class Later(Result):
        new_thing: tuple = ({"items": "<one>", "lines": [3, 4]},)

    page = page_of(Later("a", Verdict.PASS))
    assert "New thing" in page and "&lt;one&gt;" in page
