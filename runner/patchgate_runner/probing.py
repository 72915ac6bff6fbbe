"""Runs a golden step's command on an input that is no case yet, so that a client can record one."""

from __future__ import annotations

from dataclasses import replace

from patchgate.checks import CheckRequest, Probe
from patchgate.results import ProbeOutput, Reason, Result, StepResult, Verdict
from patchgate_runner.blobs import Blobs
from patchgate_runner.faults import Refused
from patchgate_runner.files import Files
from patchgate_runner.gate import MIB, Gate
from patchgate_runner.golden.cases import Case, load_cases
from patchgate_runner.golden.equality import Equality
from patchgate_runner.golden.golden import Golden
from patchgate_runner.guarding import get_path_classifier
from patchgate_runner.machine import Machine
from patchgate_runner.planning import Side
from patchgate_runner.progress import Progress
from patchgate_runner.runs import CaseInput, PytestOptions, StepRun


def validate_probe(request: CheckRequest, probe: Probe, gate: Gate, blobs: Blobs) -> None:
    if request.patch:
        raise Refused("a probe runs the snapshot as it is, so the request must have no patch")
    if not any(step.cases and step.name == probe.step for step in gate.steps):
        raise Refused(f"the gate has no golden step named {probe.step!r}")
    if len(probe.stdin) > MIB or sum(map(len, probe.args)) > MIB // 32 or "\0" in "".join(probe.args):
        raise Refused("a probe takes up to 1 MiB of input, and 32 KiB of arguments with no zero byte")
    _secrets(gate, Files(blobs.tree(request.snapshot), blobs))


def run_probe(probe: Probe, gate: Gate, files: Files, machine: Machine, progress: Progress) -> Result:
    """The container is just what a check's would be, so the case will pass there."""
    image = machine.environments.image_for(
        gate.environment, files.tree, files.blobs, progress, owner=machine.owner
    )
    gate_of_one = replace(gate, steps=tuple(s for s in gate.steps if not s.cases or s.name == probe.step))
    case = Case(CaseInput("probe", probe.args, probe.stdin), b"")
    golden = {probe.step: Golden((case,), Equality("exact"), _secrets(gate, files), {}, {})}
    side = Side(
        "baseline",
        gate_of_one,
        image,
        files.tree,
        {},
        golden,
        (),
        get_path_classifier(gate, files).suite_step_names,
        PytestOptions(),
    )
    progress.phase(side.name, "running the program")
    last = machine.sandbox.run(side.plans()[-1], files.blobs, progress, side.name, machine.owner).steps[-1]
    if not last.cases:
        ending = f"hit the {last.limit} limit" if last.limit else "failed"
        return _result(last, f"step {last.name!r} {ending}")
    (ran,) = last.cases
    if len(ran.stdout) + len(ran.stderr) > MIB:
        return _result(last, "the program printed more than 1 MiB")
    return _result(last, "a probe judges nothing", ProbeOutput(ran.exit_code, ran.stdout, ran.stderr))


def _secrets(gate: Gate, files: Files) -> frozenset[str]:
    """A step's file or folder isn't there before its first case is."""
    places = {files.resolve(step.cases) for step in gate.steps if step.cases}
    present = (place for place in places if place in files.tree.files or files.under(place))
    return frozenset().union(*(load_cases(files, place).secrets for place in present))


def _result(step: StepRun, message: str, output: ProbeOutput | None = None) -> Result:
    measured = step.wall_seconds, step.cpu_seconds, step.peak_memory_bytes
    shown = StepResult(step.name, "baseline", step.exit_code, step.log_tail, *measured, step.limit)
    return Result("", Verdict.INCONCLUSIVE, (Reason("probe", message),), steps=(shown,), probe=output)
