"""One check, from its request to its result."""

from __future__ import annotations

import logging
import time
from dataclasses import replace

from patchgate.checks import CheckRequest
from patchgate.results import FileCoverage, Reason, Result, Verdict
from patchgate_runner import patching
from patchgate_runner.blobs import Blobs
from patchgate_runner.changing import changes_of
from patchgate_runner.choosing import choose_gate
from patchgate_runner.covering import measure_coverage
from patchgate_runner.diff_lines import changed_lines
from patchgate_runner.faults import BadDependencies, Cancelled, EngineFault, Fault, Refused
from patchgate_runner.files import Files
from patchgate_runner.judging.findings import apply_sign_off, finding, notes_of, reasons_of, verdict_of
from patchgate_runner.judging.gates import judge_gate
from patchgate_runner.judging.lacking import judge_lacking
from patchgate_runner.judging.result_rows import build_rows
from patchgate_runner.machine import Machine
from patchgate_runner.manifests import manifest_of, with_provenance
from patchgate_runner.masking import Mask
from patchgate_runner.orchestrator import CheckOrchestrator
from patchgate_runner.probing import run_probe, validate_probe
from patchgate_runner.progress import Progress
from patchgate_runner.risk import assess_risk, judge_risk
from patchgate_runner.running import Running
from patchgate_runner.stopwatch import Stopwatch

log = logging.getLogger(__name__)

_ENGINE_RETRY_SECONDS = (0, 1, 1)


def validate(request: CheckRequest, blobs: Blobs) -> None:
    """Raises `Refused` for a request that can't be judged."""
    if request.options.accept and not request.options.accept.strip():
        raise Refused("a sign-off needs a reason")
    gate = choose_gate(request, blobs)
    if request.options.probe:
        validate_probe(request, request.options.probe, gate, blobs)


def evaluate(
    check_id: str, request: CheckRequest, blobs: Blobs, machine: Machine, progress: Progress
) -> Result:
    """Raises only `Cancelled`. Whatever else goes wrong here is our fault, and gives the verdict `error`."""
    stopwatch = Stopwatch()
    pauses = list(_ENGINE_RETRY_SECONDS)
    variables: set[tuple[str, str]] = set()
    while True:
        try:
            result = _check(request, blobs, machine, progress, stopwatch, variables)
        except patching.Rejected as rejected:
            result = Result("", Verdict.REJECTED, (Reason(rejected.code, rejected.message),))
        except BadDependencies as error:
            result = Result("", Verdict.ERROR, (Reason("environment", str(error)),))
        except Fault as fault:
            if isinstance(fault, EngineFault) and pauses:
                log.warning("trying again: %s", fault)
                time.sleep(pauses.pop(0))
                machine.engine.outwait_restart(progress)
                continue
            result = Result("", Verdict.ERROR, (Reason(fault.code, str(fault)),))
        except Cancelled:
            raise
        except Exception as error:
            log.exception("failed")
            message = f"Patchgate failed with {type(error).__name__}. The runner's log has the details"
            result = Result("", Verdict.ERROR, (Reason("internal", message),))
        result = Mask(sorted(variables)).result(result)
        return with_provenance(
            replace(result, id=check_id, label=request.label, phases=stopwatch.times()), request
        )


def _check(
    request: CheckRequest,
    blobs: Blobs,
    machine: Machine,
    progress: Progress,
    stopwatch: Stopwatch,
    variables: set[tuple[str, str]],
) -> Result:
    """Adds to `variables` those of each gate that it reads."""
    old = Files(blobs.tree(request.snapshot), blobs)
    gate, options = choose_gate(request, blobs), request.options
    variables.update(gate.environment.env)
    if options.probe:
        return run_probe(options.probe, gate, old, machine, progress)
    with stopwatch.phase("patch"):
        changes, repairs = changes_of(request.patch, old.tree, blobs)
        diff = patching.effective_diff(old.tree, changes, blobs.read)
        changed = changed_lines(old.tree, changes, diff)

    running = Running(machine, blobs, progress, stopwatch, use_cache=not options.no_cache)
    orchestrator = CheckOrchestrator(gate, old, changes, options, running)
    judgement = orchestrator.judge_patch()
    tests = build_rows(judgement.tests)
    risk = assess_risk(changed, gate.policy, orchestrator.classifier) if changes else None
    final, steps = orchestrator.final, running.steps()
    variables.update(final.gate.environment.env)

    findings = [*judgement.findings, *judge_gate(gate), *judge_risk(risk), *judge_lacking(tests)]
    findings += [finding(Verdict.PASS, "environment", note) for note in final.image.notes]
    coverage: tuple[FileCoverage, ...] = ()
    if changes and judgement.is_passing and (options.coverage or gate.policy.require_coverage):
        coverage, measured = measure_coverage(
            running, final, changed, orchestrator.classifier, required=gate.policy.require_coverage
        )
        findings += measured
    if options.accept:
        findings = apply_sign_off(findings, options.accept)
    return Result(
        "",
        verdict_of(findings),
        reasons_of(findings),
        tuple(tests),
        steps,
        notes_of(findings),
        cached=bool(steps) and not running.containers,
        baseline_only=not changes,
        diff=diff,
        repairs=repairs,
        manifest=manifest_of(request, gate, final.image),
        risk=risk,
        coverage=coverage,
    )
