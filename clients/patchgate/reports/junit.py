"""Results as JUnit XML. A file has a red test case if, and only if, some verdict isn't `pass`."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from patchgate.printable import printable
from patchgate.reports import evidence
from patchgate.results import Outcome, Result, TestResult, Verdict

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(results: Sequence[Result]) -> bytes:
    root = Element("testsuites", name="patchgate")
    for number, result in enumerate(results, 1):
        # CI servers merge cases of one name, whatever suite they are in.
        name = f"patch {number} {result.label}".rstrip() if len(results) > 1 else ""
        suite = _element(root, "testsuite", name=name or "patchgate")
        suite.set("time", f"{sum(step.wall_seconds for step in result.steps):.3f}")
        prefix = f"{name}." if name else ""
        _verdict(_element(suite, "testcase", classname=f"{prefix}patchgate", name="verdict"), result)
        blamed = evidence.blamed_ids(result)
        for test in result.tests:
            case = _element(suite, "testcase", classname=prefix + test.step, name=test.id)
            _outcome(case, result, test, test.id in blamed)
    for element in (root, *root):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _verdict(case: Element, result: Result) -> None:
    if result.verdict is not Verdict.PASS:
        lines = [f"{reason.code}: {reason.message}" for reason in result.reasons]
        for step in evidence.red_steps(result):
            lines += ["", evidence.ending_of(step), step.log_tail]
        codes = ", ".join(dict.fromkeys(reason.code for reason in result.reasons))
        tag = "error" if result.verdict in (Verdict.ERROR, Verdict.INCONCLUSIVE) else "failure"
        _element(case, tag, "\n".join(lines), type=result.verdict, message=f"{result.verdict}: {codes}")
    if result.notes:
        _element(case, "system-out", "\n".join(f"{note.code}: {note.message}" for note in result.notes))


def _outcome(case: Element, result: Result, test: TestResult, blamed: bool) -> None:
    outcome = evidence.outcome_of(result, test)
    if outcome in (Outcome.PASSED, Outcome.XPASSED):
        return
    # A known failure is no more red here than in the verdict, and a test that the patch lost is.
    tag = "skipped" if not blamed else "error" if outcome is Outcome.ERROR else "failure"
    _element(case, tag, test.message, message=evidence.change_of(result, test))


def _element(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {key: _legal(value) for key, value in attributes.items()})
    element.text = _legal(text.replace("\r\n", "\n")) or None
    return element


def _legal(text: str) -> str:
    """XML has no way to write most control characters, or these two."""
    return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
