"""Judges a step as a whole: its limits, its exit status, and whether it gave any evidence."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator

from patchgate.results import Outcome, Verdict
from patchgate_runner.gate import MIB, Limits, Step
from patchgate_runner.judging.findings import Finding, finding, format_test_ids
from patchgate_runner.runs import NO_TESTS_COLLECTED, RED, Report, StepRun

_NOT_FOUND = 127
_MAX_COMPLETE_LOG_LENGTH = 12_000
_UNITTEST_SUMMARY = re.compile(
    r"(?m)^Ran (\d{1,9}) tests? in [\d.]+s\n\n(?:OK|FAILED)(?:.*skipped=(\d{1,9}))?"
)
_LIMITS = {
    "timeout": ("timeout", "ran past the time limit of {:g} s", 1),
    "case_timeout": ("timeout", "ran past the limit of {:g} s for one case", 1),
    "memory": ("out_of_memory", "ran out of its {:g} MiB of memory", MIB),
    "output": ("output_limit", "printed more than {:g} MiB", MIB),
    "pids": ("process_limit", "tried to start more than {:g} processes and threads", 1),
    "disk": ("disk_limit", "filled its disk ({:g} MiB for the repo, half of that for /tmp)", MIB),
}
LIMIT_CODES = frozenset(code for code, _, _ in _LIMITS.values())


def judge_limit(after: StepRun, limits: Limits, baseline_hit_one: bool) -> Iterator[Finding]:
    code, template, unit = _LIMITS[after.limit]
    what = f"step {after.name!r} {template.format(getattr(limits, after.limit) / unit)}"
    during = after.report.interrupted if after.report else ()
    what += f", during {format_test_ids(during)}" if during else ""
    if baseline_hit_one:
        advice = f"Raise `{after.limit}` under [limits] in patchgate.toml"
        yield finding(Verdict.INCONCLUSIVE, code, f"{what}. {advice}", during)
        yield finding(Verdict.INCONCLUSIVE, "baseline_failed", "the gate hits a limit without the patch too")
    else:
        yield finding(Verdict.FAIL, code, what, during)


def judge_ending(step: Step, before: StepRun | None, after: StepRun, *, lenient: bool) -> Iterator[Finding]:
    """For a step that hit no limit."""
    name, report = f"step {step.name!r}", after.report
    baseline_sound = before is not None and not went_wrong(before)
    is_truncated = any(len(run.log_tail) > _MAX_COMPLETE_LOG_LENGTH for run in (before, after) if run)
    if trouble := _trouble(after, before):
        if baseline_sound:
            lost = (
                report is not None
                and report.source == "pytest"
                and bool(report.broken)
                and not after.exit_code
            )
            yield finding(Verdict.FAIL, "tests_missing" if lost else "step_failed", f"{name} {trouble}")
        elif after.exit_code == _NOT_FOUND:
            advice = (
                "Add its package to `apt` or to the repo's dependencies, or set `base`, under [environment]"
            )
            said = after.log_tail.strip().rpartition("\n")[2][-200:]
            message = f"{name} runs a command that isn't in the image ({said}). {advice}"
            yield finding(Verdict.INCONCLUSIVE, "baseline_failed", message)
        else:
            also = "fails without the patch too" if before else "wasn't reached without the patch"
            yield finding(Verdict.INCONCLUSIVE, "baseline_failed", f"{name} {trouble}, and {also}")
    elif report and report.source == "junit" and after.exit_code and _has_conditional_commands(step.run):
        if before and before.exit_code:
            message = f"{name} fails on both sides, so a command after `&&` may not have run. Give each its own step"
            yield finding(Verdict.INCONCLUSIVE, "incomplete", message)
    elif report is None and before and before.report and before.report.tests:
        message = f"{name} ran tests before the patch and runs none with it"
        yield finding(Verdict.FAIL, "tests_missing", message, before.report.tests)
    elif (
        before
        and (report is None or not (before.exit_code or after.exit_code))
        and not (report and is_truncated)
        and (count := _unittest_count(after, is_truncated) or 0)
        < (old_count := _unittest_count(before, is_truncated) or 0)
    ):
        message = f"unittest ran {old_count} tests in {name} before the patch, and {count} with it"
        if lenient and count:
            yield finding(Verdict.PASS, "tests_retired", message)
        else:
            yield finding(Verdict.FAIL, "tests_missing", message)
    elif not _gave_evidence(report) and (
        report or step.reports_tests or _unittest_count(after, is_truncated) == 0
    ):
        yield finding(Verdict.INCONCLUSIVE, "no_tests", f"{name} ran no tests, so it shows nothing")


def _has_conditional_commands(command: str) -> bool:
    """Whether `command` joins several programs with `&&`. Changes to the shell's own state don't count."""
    return sum(not re.match(r"\s*(cd|export|source|\.)\s", part) for part in command.split("&&")) > 1


def went_wrong(run: StepRun) -> bool:
    """In a way that its tests don't account for."""
    return bool(run.limit or _trouble(run, run))


def _trouble(run: StepRun, baseline: StepRun | None) -> str:
    """What went wrong that the step's tests don't account for."""
    report = run.report
    if report and report.broken:
        return f"{_ending(run.exit_code)}: {report.broken}"
    code = run.exit_code or (report.exit_code if report else 0)
    if report is None:
        return _ending(code) if code else ""
    if report.unreached and not report.stopped_early:
        return f"{_ending(code)} without running {format_test_ids(report.unreached)}"
    red = {test_id for test_id, test in report.tests.items() if test.outcome in RED}
    if report.source == "pytest":
        if report.unexplained_exit_code:
            return _ending(run.exit_code or report.unexplained_exit_code)
        # make and others turn a failing suite's status into one of their own.
        failed = bool(red) and report.exit_code in (1, 2) and 0 <= code < 128
        empty = report.exit_code == NO_TESTS_COLLECTED and not (run.exit_code and report.tests)
        return "" if code == 0 or failed or empty else _ending(code)
    old = baseline.report.tests if baseline and baseline.report else {}
    newly_red = any(test_id not in old or old[test_id].outcome not in RED for test_id in red)
    as_before = bool(red) and baseline is not None and baseline.exit_code == code
    return "" if code == 0 or (0 < code < 128 and (newly_red or as_before)) else _ending(code)


def _ending(code: int) -> str:
    if code < 0:
        return (
            f"was killed by signal {-code} ({signal.strsignal(-code) if -code < signal.NSIG else 'unknown'})"
        )
    return f"exited with status {code}"


def _unittest_count(run: StepRun | None, is_truncated: bool) -> int | None:
    """How many tests unittest says that it ran. A log can be forged, so this only ever objects."""
    found = _UNITTEST_SUMMARY.findall(run.log_tail) if run else []
    found = found[-1:] if is_truncated else found  # earlier summaries may be cut off on one side only
    return sum(int(total) - int(skipped or 0) for total, skipped in found) if found else None


def _gave_evidence(report: Report | None) -> bool:
    ran = (Outcome.PASSED, Outcome.XPASSED, Outcome.FAILED)
    if report and report.source == "golden":  # a blessed case has run too
        return bool(report.tests)
    return report is not None and any(test.outcome in ran for test in report.tests.values())
