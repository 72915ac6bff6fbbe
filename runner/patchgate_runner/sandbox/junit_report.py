"""Reads the JUnit XML that a step left."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from patchgate.results import Outcome
from patchgate_images.guest.ids import get_node_id
from patchgate_runner.runs import Report, TestRun

_MARKS = (("error", Outcome.ERROR), ("failure", Outcome.FAILED), ("skipped", Outcome.SKIPPED))
_DUPLICATE_SUFFIX = re.compile(r" #\d+$")
_GROUPS = ("testsuites", "testsuite")


def read_junit(documents: list[bytes], setting: str) -> Report:
    if not documents:
        return Report("junit", {}, broken=f"it wrote no report at {setting}")
    tests: dict[str, TestRun] = {}
    seen: Counter[str] = Counter()
    for document in documents:
        try:
            root = ElementTree.fromstring(document.lstrip())
        except (ParseError, ValueError, LookupError) as error:
            return Report("junit", tests, broken=f"{setting} isn't readable XML: {error}")
        for test_id, test in _cases(root):
            # Unlike pytest's ids, these need not be unique. Merging namesakes would hide the loss of one.
            seen[test_id] += 1
            tests[test_id if seen[test_id] == 1 else f"{test_id} #{seen[test_id]}"] = test
    return Report("junit", tests)


def merge_junit(pytest_report: Report, junit_report: Report) -> Report:
    """Adds the cases that another runner wrote. Of pytest's own, the plug-in's report knows more."""
    pytest_names = {_to_dotted_name(get_node_id(test_id)) for test_id in pytest_report.tests}

    def is_from_pytest(test_id: str) -> bool:
        name = _DUPLICATE_SUFFIX.sub("", test_id)
        # The case for a file that can't be collected has no class name, so its id starts with the suite's.
        return name.replace("::", ".") in pytest_names or name.partition("::")[2] in pytest_names

    others = {test_id: test for test_id, test in junit_report.tests.items() if not is_from_pytest(test_id)}
    broken = pytest_report.broken or junit_report.broken
    return replace(pytest_report, tests=pytest_report.tests | others, broken=broken)


def _to_dotted_name(node_id: str) -> str:
    path, separator, name = node_id.partition("::")
    return (path.removesuffix(".py").replace("/", ".") + separator + name).replace("::", ".")


def _cases(root: Element) -> list[tuple[str, TestRun]]:
    cases = []
    stack = [(root, "")]
    while stack:
        element, suite = stack.pop()
        if _tag(element) == "testcase":
            owner = element.get("classname") or suite
            cases.append(("::".join(filter(None, (owner, element.get("name")))), _outcome(element)))
        elif _tag(element) in _GROUPS:
            name = element.get("name", suite)
            if (own := _outcome(element)).outcome in (Outcome.ERROR, Outcome.FAILED):
                cases.append((name or "(suite)", TestRun(own.outcome, own.message, collector=True)))
            stack.extend((child, name) for child in reversed(element))
    return cases


def _outcome(element: Element) -> TestRun:
    children = {_tag(child): child for child in element}
    for tag, outcome in _MARKS:
        if (mark := children.get(tag)) is not None:
            message = "\n".join(filter(None, (mark.get("message"), (mark.text or "").strip())))
            return TestRun(outcome, message[:4000], declared=outcome is Outcome.SKIPPED)
    if element.get("status") in ("notrun", "disabled", "skipped"):
        return TestRun(Outcome.SKIPPED, declared=True)
    return TestRun(Outcome.PASSED, was_retried="flakyFailure" in children or "flakyError" in children)


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]
