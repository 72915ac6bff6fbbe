"""A golden step's cases with its blessings, and the reports of both sides on them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from patchgate.results import Outcome, Verdict
from patchgate_runner.files import Files
from patchgate_runner.gate import Step
from patchgate_runner.golden.blessings import blessing_places, load_blessings
from patchgate_runner.golden.cases import Case, load_cases
from patchgate_runner.golden.compare import mismatch
from patchgate_runner.golden.equality import Equality
from patchgate_runner.judging.findings import Finding, finding, listed
from patchgate_runner.runs import CaseRun, Report, StepRun, TestRun

_PASSED = TestRun(Outcome.PASSED)


@dataclass(frozen=True, slots=True)
class Golden:
    cases: tuple[Case, ...]
    equality: Equality
    secrets: frozenset[str]
    """The files that the container mustn't hold."""
    merged: dict[str, str]
    """Blessings that the snapshot has already."""
    asked: dict[str, str]
    """Blessings that the patch adds."""

    def outputs(self, step: StepRun) -> dict[str, CaseRun]:
        return {case.input.name: run for case, run in zip(self.cases, step.cases, strict=False)}

    def report(self, step: StepRun, baseline: dict[str, CaseRun]) -> Report:
        """Where a limit ended the step, its runs stop short of the case that hit it."""
        tests = {
            case.input.name: self._outcome(case, run, baseline.get(case.input.name))
            for case, run in zip(self.cases, step.cases, strict=False)
        }
        left = tuple(case.input.name for case in self.cases[len(step.cases) :])
        tests.update(
            dict.fromkeys(left[:1], TestRun(Outcome.ERROR, "The run ended while this case was running."))
        )
        return Report("golden", tests, unreached=left[1:], interrupted=left[:1])

    def _outcome(self, case: Case, run: CaseRun, before: CaseRun | None) -> TestRun:
        name = case.input.name
        if not (problem := mismatch(case, run, self.equality)):
            return _PASSED
        if name in self.asked:
            return TestRun(
                Outcome.XFAILED, f"Blessed by the patch: {self.asked[name]}\n{problem}", declared=True
            )
        if name in self.merged and before and mismatch(case, before, self.equality):
            stderr = None if case.stderr is None else before.stderr
            as_it_was = replace(case, stdout=before.stdout, exit_code=before.exit_code, stderr=stderr)
            if not (problem := mismatch(as_it_was, run, self.equality)):
                return TestRun(Outcome.XFAILED, f"Blessed: {self.merged[name]}", declared=True)
            problem = f"Its blessing covers only the output without the patch, and this differs from that:\n{problem}"
        return TestRun(Outcome.FAILED, problem)

    def findings(self, report: Report) -> list[Finding]:
        excused = {name for name, test in report.tests.items() if test.outcome is Outcome.XFAILED}
        found = [
            finding(
                Verdict.REVIEW,
                "blessed_by_patch",
                f"the patch changes and blesses {name!r}: {reason}",
                [name],
            )
            for name, reason in self.asked.items()
            if name in excused
        ]
        unjudged = {*report.unreached, *(name for name, test in report.tests.items() if test is not _PASSED)}
        if stale := [name for name in self.merged | self.asked if name not in unjudged]:
            message = f"no longer needed, so they excuse nothing and can be removed: the blessings of {listed(stale)}"
            found.append(finding(Verdict.PASS, "stale_blessing", message, stale))
        return found


def load_golden(step: Step, place: str, cases: Files, old: Files, new: Files) -> Golden:
    """The cases come from `cases`. Blessings are those of `new`, of which `old` tells the ones that are merged."""
    loaded = load_cases(cases, place)
    before, after = load_blessings(old, place), load_blessings(new, place)
    if cases is old:  # with the old expectations go the old blessings, even one that the patch retires
        after = before | after
    merged = {name: reason for name, reason in after.items() if before.get(name) == reason}
    return Golden(
        loaded.cases,
        Equality(step.compare or ("outer" if loaded.trimmed else "exact"), step.tolerance),
        loaded.secrets | set(blessing_places(cases, place)),
        merged,
        {name: reason for name, reason in after.items() if name not in merged},
    )
