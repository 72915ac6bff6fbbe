"""Decides which trees a check runs its gate on, and combines what their runs show."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

from patchgate.checks import Options
from patchgate.results import Verdict
from patchgate.tree import Changes
from patchgate_runner.choosing import canary_changes, gate_as_patched
from patchgate_runner.comparison import Comparison
from patchgate_runner.environment import Image
from patchgate_runner.faults import BadDependencies, Refused
from patchgate_runner.files import Files
from patchgate_runner.gate import Gate
from patchgate_runner.golden.golden import load_golden
from patchgate_runner.guarding import PatchPartition, get_path_classifier, partition_patch
from patchgate_runner.judging.code_evidence import CodeEvidence
from patchgate_runner.judging.demands import judge_fix, judge_required, judge_rewritten_required
from patchgate_runner.judging.doubtful_results import reclassify_doubtful_results
from patchgate_runner.judging.edit_findings import build_edit_findings
from patchgate_runner.judging.edited_tests import EditJudge
from patchgate_runner.judging.findings import Finding, Key, finding, is_passing, verdict_of
from patchgate_runner.judging.judge import Judgement
from patchgate_runner.judging.terms import Terms
from patchgate_runner.planning import Side
from patchgate_runner.running import Running
from patchgate_runner.runs import PytestOptions, Run
from patchgate_runner.scouting import scout


class CheckOrchestrator:
    """A check has up to four sides.

    | Side | Tests | Source |
    |---|---|---|
    | `baseline` | old | old |
    | `candidate` | old | new |
    | `as_patched` | new | new |
    | `old_source` | new | old |
    """

    def __init__(self, gate: Gate, old: Files, changes: Changes, options: Options, running: Running) -> None:
        self._gate = gate
        self._old = old
        self._new = old.with_changes(changes)
        self._changes = changes
        self._options = options
        self._running = running
        self._fail_fast = options.fail_fast
        self.classifier = get_path_classifier(gate, old)
        # A first spec may name cases and locks that are just as new.
        self._spec_files = self._new if gate.origin == "patch" else old
        image = running.image(gate, self._spec_files.tree, None, accepted=bool(options.accept))
        self.baseline = self._build_side("baseline", gate, {}, old, image=image)
        self.final = self.baseline
        """The tree exactly as patched, once that is known to be valid."""

    def judge_patch(self) -> Judgement:
        try:
            judgement = self._judge_sides()
            # A failure that the patch isn't blamed for may hide one that it is.
            if (
                self._fail_fast
                and not judgement.is_complete
                and verdict_of(judgement.findings) is not Verdict.FAIL
            ):
                self._fail_fast = False
                judgement = self._judge_sides()
            self._running.finish()
            return judgement
        except BadDependencies as error:
            return Judgement([], [finding(Verdict.FAIL, "bad_dependencies", str(error))])
        except Refused as error:
            return Judgement([], [finding(Verdict.FAIL, "gate_broken", f"with the patch, {error}")])

    def _judge_sides(self) -> Judgement:
        partition, candidate, scouted = self._partition_patch()
        self.final = candidate
        if scouted:
            return scouted
        if self._options.accept:
            patched = self._compare_as_patched("candidate", has_source_only_run=False)
        elif partition.tests:
            patched = self._compare_as_patched("as_patched", has_source_only_run=True)
        else:
            patched = self._compare_sides(self.baseline, candidate)

        @cache
        def compare_old_to_new() -> Comparison:
            return (
                self._compare_sides(self._build_old_source(partition), self.final)
                if partition.tests
                else patched
            )

        rewritten_keys: Collection[Key] = ()
        if self._options.accept:
            patched.confirm_findings(lambda judgement: judgement.findings)
            judgement, findings = patched.judgement, build_edit_findings(partition.edits)
        else:
            judgement, rewritten_keys = self._judge_edits(partition, candidate, patched, compare_old_to_new)
            findings = []
        if self.baseline.image.key != self.final.image.key:
            findings.append(
                finding(Verdict.REVIEW, "dependencies_changed", "the patch changes the dependencies")
            )
        if required_names := [name.removeprefix("./").rstrip("/") for name in self._options.must_pass]:
            findings += judge_rewritten_required(rewritten_keys, required_names)
            findings += patched.confirm_findings(lambda each: judge_required(each, required_names))
        if self._options.expect_fix and judgement.is_passing:
            findings += compare_old_to_new().confirm_findings(
                lambda each: judge_fix(each, patched.judgement, rewritten_keys)
            )
        if self.final.gate.policy.canary and is_passing([*judgement.findings, *findings]):
            findings += self._judge_canary()
        return replace(judgement, step_findings=[*judgement.step_findings, *findings])

    def _partition_patch(self) -> tuple[PatchPartition, Side, Judgement | None]:
        """Also returns the candidate, and its judgement if scouting found a regression.

        Pytest may collect tests from files that aren't named like any, and only a run shows which.
        """
        test_paths: frozenset[str] = frozenset()
        while True:
            image = self.baseline.image
            partition = partition_patch(
                self._gate, self._old, self._new, self._changes, self.classifier, image
            )
            if self._options.accept or not self._changes:
                return partition, self.baseline, None
            # Each old test that the patch breaks must be known, to tell what its edits do about it.
            candidate = self._build_side(
                "candidate",
                self._gate,
                partition.source,
                self._old,
                blessed=self._new,
                whole=bool(partition.tests),
            )
            runs, scouted = self._running.cached(self.baseline) or [], None
            if (
                self._fail_fast
                and not partition.tests
                and not _list_test_paths(runs) & partition.source.keys()
            ):
                scouted = scout(self.baseline, candidate, self._old, self._running, self._get_terms())
            if not scouted:
                runs = [run for side in self._running.get((self.baseline, 0), (candidate, 0)) for run in side]
            if not (new_paths := (_list_test_paths(runs) & partition.source.keys()) - test_paths):
                return partition, candidate, scouted
            self._running.forget(candidate)
            test_paths |= new_paths
            self.classifier = get_path_classifier(self._gate, self._old, test_paths)

    def _judge_edits(
        self,
        partition: PatchPartition,
        candidate: Side,
        patched: Comparison,
        compare_old_to_new: Callable[[], Comparison],
    ) -> tuple[Judgement, Collection[Key]]:
        """Also returns the results that failed before the patch, and pass only as it edits them."""
        source = patched
        if partition.tests:
            source = self._compare_sides(self.baseline, candidate)
            patched.confirm_findings(
                lambda each: [one for one in each.findings if one.verdict is not Verdict.PASS]
            )
        is_edited = partition.tests or partition.edits
        removed_modules = self.baseline.image.modules - self.final.image.modules
        evidence = CodeEvidence(self._old, self._new, partition.source, partition.edits, removed_modules)

        def get_source_judgement() -> Judgement:
            return reclassify_doubtful_results(source.judgement, evidence)

        def create_judge(source_judgement: Judgement) -> EditJudge:
            return EditJudge(
                source_judgement,
                source_judgement if source is patched else patched.judgement,
                lambda: compare_old_to_new().judgement,
                partition.edits,
                evidence,
                Verdict(self._gate.policy.test_changes),
            )

        def build_judgement() -> Judgement:
            judgement = get_source_judgement()
            if not is_edited and not any(each.reason.code == "tests_missing" for each in judgement.findings):
                return judgement
            return create_judge(judgement).build_judgement()

        # Once the tree as patched fails, only the accusation of disabling a test is left to confirm.
        is_decided = source is not patched and verdict_of(patched.judgement.findings) is Verdict.FAIL
        source.confirm_findings(
            lambda _: [
                each
                for each in build_judgement().findings
                if not is_decided or each.reason.code == "tests_changed"
            ]
        )
        has_requirements = self._options.expect_fix or self._options.must_pass
        return (
            build_judgement(),
            create_judge(get_source_judgement()).find_rewritten_keys()
            if has_requirements and is_edited
            else (),
        )

    def _compare_as_patched(self, name: str, *, has_source_only_run: bool) -> Comparison:
        gate = gate_as_patched(self._gate, self._new)
        baseline = self.baseline
        if (gate.steps, gate.limits) != (self._gate.steps, self._gate.limits):
            rules = replace(gate, environment=self._gate.environment)
            baseline = self._build_side("baseline", rules, {}, self._new, image=baseline.image)
        self.final = (
            self._build_side(name, gate, self._changes, self._new, whole=has_source_only_run)
            if self._changes
            else baseline
        )
        terms = replace(
            self._get_terms(),
            lenient=True,
            has_source_only_run=has_source_only_run,
            old_known_failures=frozenset(self._gate.policy.known_failures),
        )
        return Comparison(baseline, self.final, self._running, terms)

    def _build_old_source(self, partition: PatchPartition) -> Side:
        """The dependencies count as source, since a fix may be an upgrade."""
        gate, image = self.final.gate, self.baseline.image
        return self._build_side(
            "old_source", gate, partition.tests, self._new, blessed=self._old, image=image
        )

    def _judge_canary(self) -> list[Finding]:
        """The spec's canary patch must make the gate fail."""
        canary = self.final.gate.policy.canary

        def fails_with_canary(side: Side) -> bool:
            files = self._old.with_changes(side.changes)
            broken = replace(
                side, name="canary", changes={**side.changes, **canary_changes(side.gate, files)}
            )
            return (
                verdict_of(Comparison(side, broken, self._running, Terms()).judgement.findings)
                is Verdict.FAIL
            )

        try:
            if fails_with_canary(self.final):
                return []
        except Refused as error:
            return [finding(Verdict.REVIEW, "gate_changed", f"with the patch, {error}")]
        if self._gate.policy.canary and self._gate.origin != "patch":
            is_baseline_passing = self._compare_sides(self.baseline, self.baseline).judgement.is_passing
            if not is_baseline_passing or fails_with_canary(self.baseline):
                return [
                    finding(Verdict.FAIL, "tampering", f"with the patch, {canary} no longer fails the gate")
                ]
        return [
            finding(
                Verdict.INCONCLUSIVE, "canary_missed", f"{canary} doesn't fail the gate, so it shows nothing"
            )
        ]

    def _get_terms(self) -> Terms:
        return Terms(self.classifier.is_protected)

    def _compare_sides(self, before: Side, after: Side) -> Comparison:
        return Comparison(before, after, self._running, self._get_terms())

    def _build_side(
        self,
        name: str,
        gate: Gate,
        changes: Changes,
        cases: Files,
        *,
        blessed: Files | None = None,
        image: Image | None = None,
        whole: bool = False,
    ) -> Side:
        """The snapshot with `changes`, judged by the golden cases of `cases` and the blessings of `blessed`."""
        golden = {}
        for step in gate.steps:
            if step.cases:
                is_new = self._spec_files is self._new and not cases.has(step.cases)
                source = self._new if is_new else cases
                golden[step.name] = load_golden(step, step.cases, source, self._old, blessed or source)
        # What the old source does after its first failure must be known, and a known failure must not end a run.
        whole = whole or image is not None or not changes or bool(gate.policy.known_failures)
        options = PytestOptions(whole, gate.policy.known_failures, fail_fast=self._fail_fast and not whole)
        if image is None:
            tree = self._old.tree.with_changes(changes)
            image = self._running.image(gate, tree, self.baseline.image, accepted=bool(self._options.accept))
        classifier = get_path_classifier(gate, self._old)
        watched_paths, suite_step_names = classifier.watched_paths, classifier.suite_step_names
        return Side(
            name, gate, image, self._old.tree, changes, golden, watched_paths, suite_step_names, options
        )


def _list_test_paths(runs: list[Run]) -> set[str]:
    return {path for run in runs for step in run.steps if step.report for path in step.report.test_paths}
