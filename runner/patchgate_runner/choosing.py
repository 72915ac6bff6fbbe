"""Chooses the gate that a check is judged by."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from patchgate.checks import CheckRequest
from patchgate.patch import Patch
from patchgate.tree import Changes
from patchgate_runner.blobs import Blobs
from patchgate_runner.changing import changes_of
from patchgate_runner.faults import Refused
from patchgate_runner.files import Files
from patchgate_runner.gate import SPEC, Gate, Step
from patchgate_runner.golden.cases import USUAL_PLACES, has_cases
from patchgate_runner.golden.golden import load_golden
from patchgate_runner.guarding import get_path_classifier
from patchgate_runner.patching import Rejected
from patchgate_runner.spec import Origin, parse_gate

_DETECTED = (Step("tests", "pytest -q"),)


def choose_gate(request: CheckRequest, blobs: Blobs) -> Gate:
    """Raises `Refused` if the spec, or a file that it names, is wrong."""
    files = Files(blobs.tree(request.snapshot), blobs)
    read = _gate if request.options.probe else _checked  # a probe may be for a step's first case
    if request.gate is not None:
        return read(request.gate, "request", files)
    # Only a person's working tree may bring a first spec. A model's patch never picks its own gate.
    if (text := files.read(SPEC)) is None and request.patch and request.patch.tree:
        working = Files(blobs.tree(request.patch.tree), blobs)
        if (text := working.read(SPEC)) is not None:
            return read(text, "patch", working)
    return read(text, "snapshot", files)


def gate_as_patched(gate: Gate, patched: Files) -> Gate:
    """The gate that will hold once the patch is merged. Raises `Refused` if its spec is wrong."""
    return gate if gate.origin in ("request", "patch") else _gate(patched.read(SPEC), "snapshot", patched)


def canary_changes(gate: Gate, files: Files) -> Changes:
    path = gate.policy.canary or ""
    if (text := files.read(path)) is None:
        raise Refused(f"the canary patch {path} doesn't exist")
    try:
        return changes_of(Patch(text=text), files.tree, files.blobs)[0]
    except Rejected as rejected:
        raise Refused(f"the canary patch {path} doesn't apply: {rejected.message}") from None


@lru_cache(maxsize=8)
def _checked(text: bytes | None, origin: Origin, files: Files) -> Gate:
    gate = _gate(text, origin, files)
    for step in gate.steps:
        if step.cases:
            load_golden(step, step.cases, files, files, files)
    if gate.policy.canary:
        canary_changes(gate, files)
    return gate


def _gate(text: bytes | None, origin: Origin, files: Files) -> Gate:
    gate = Gate() if text is None else parse_gate(text, origin)
    named = {step.cases for step in gate.steps}
    unrun = [place for place in USUAL_PLACES if place not in named and has_cases(files, place)]
    if gate.steps and unrun:  # a script or a suite may run them in its own way
        unrun = [place for place in unrun if not get_path_classifier(gate, files).is_mentioned(place)]
        unrun = [place for place in unrun if not any(each and each.startswith(place + "/") for each in named)]
    return replace(gate, steps=gate.steps or _DETECTED, unrun_cases=tuple(unrun))
