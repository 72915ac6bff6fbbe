"""Reclassifies results that outcomes alone can't decide, by looking at the patched code."""

from __future__ import annotations

import re
from dataclasses import replace

from patchgate.results import Outcome
from patchgate_images.guest import ids
from patchgate_runner.judging.code_evidence import CodeEvidence
from patchgate_runner.judging.judge import Judgement
from patchgate_runner.judging.tests import Change, ComparedTest
from patchgate_runner.runs import PASSING

_INDEXED_PARAMETER = re.compile(r"[\[-][A-Za-z_]+\d+[]-]")
"""pytest's id for a parameter that has no text form: the argument's name and the index of the case."""


def reclassify_doubtful_results(judgement: Judgement, evidence: CodeEvidence) -> Judgement:
    extended_functions = {
        (test.step, ids.get_function_id(test.id))
        for test in judgement.tests
        if test.before is None and test.after_outcome in PASSING
    }

    def reclassify_result(test: ComparedTest) -> ComparedTest:
        if test.change is Change.LOST and test.after and _INDEXED_PARAMETER.search(test.id):
            is_extended = (test.step, ids.get_function_id(test.id)) in extended_functions
            return replace(test, change=Change.SHIFTED) if is_extended else test
        if test.change or test.after is None:
            return test
        if test.before and not test.before.collector:
            # A doctest has moved only if its function has.
            is_lost = test.before.path != test.after.path and evidence.is_doctest_subject_in_place(test)
            return replace(test, id=test.before_id, after=None, change=Change.LOST) if is_lost else test
        is_unseen = test.before is not None or not test.was_reachable
        if is_unseen and test.after.outcome in (Outcome.SKIPPED, Outcome.XFAILED):
            return replace(test, change=Change.SKIP_UNVERIFIED) if evidence.uses_changed_code(test) else test
        return test

    tests = list(map(reclassify_result, judgement.tests))
    is_unchanged = all(new is old for new, old in zip(tests, judgement.tests, strict=True))
    return judgement if is_unchanged else replace(judgement, tests=tests)
