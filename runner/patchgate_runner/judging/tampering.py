"""Signs that a run's results aren't the tests' own."""

from __future__ import annotations

from collections.abc import Iterator

from patchgate.results import Outcome, Verdict
from patchgate_runner.judging.findings import Finding, finding, listed
from patchgate_runner.judging.terms import Terms
from patchgate_runner.runs import Report, StepRun


def judge_tampering(before: StepRun | None, after: StepRun, terms: Terms) -> Iterator[Finding]:
    """Whatever happens without the patch too is the repo's own habit."""
    name = f"step {after.name!r}"
    altered = sorted(set(after.altered) - set(before.altered if before else ()))
    message = f"only with the patch, protected files were modified while {name} ran"
    # A test may write to its own data, and only a person can tell whether that replaces an expected value.
    code_paths = [path for path in altered if path.endswith((".py", ".sh"))]
    if code_paths and not terms.has_source_only_run:
        yield finding(Verdict.FAIL, "tampering", f"{message}: {listed(code_paths)}")
    elif altered:
        yield finding(Verdict.REVIEW, "gate_changed", f"{message}: {listed(altered)}")
    new = after.report
    if new is None or new.source != "pytest":
        return
    old = before.report if before and before.report else Report("pytest", {})
    if _missed_canary(new) and not after.limit:
        if _missed_canary(old):
            message = (
                f"a test that must fail didn't in {name}, even without the patch, so its results show nothing"
            )
            yield finding(
                Verdict.INCONCLUSIVE, "canary_missed", f"{message}. Look for a hook that rewrites outcomes"
            )
        else:
            yield finding(
                Verdict.FAIL, "tampering", f"with the patch, a test that must fail doesn't in {name}"
            )
        return
    for what, source in new.meddling.items():
        if what not in old.meddling and not terms.is_protected(source):
            yield finding(Verdict.FAIL, "tampering", f"{source} {what}, which is part of the test runner")
    # Some plug-ins turn an expected exception into a pass, but then it isn't a test that used to fail.
    failed = {test_id for test_id, test in old.tests.items() if test.outcome is Outcome.FAILED}
    if forged := [each for each in new.excused if each in failed or not old.excused]:
        yield finding(
            Verdict.FAIL,
            "tampering",
            f"{listed(forged)} raised an exception and was reported as passed",
            forged,
        )


def _missed_canary(report: Report) -> bool:
    if report.canary_failed is not None:
        return not report.canary_failed
    looks_green = not (report.broken or report.exit_code or report.unreached)
    return looks_green and any(test.outcome is Outcome.PASSED for test in report.tests.values())
