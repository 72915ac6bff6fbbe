"""What can be said of a gate without running it."""

from __future__ import annotations

from collections.abc import Iterator

from patchgate.results import Verdict
from patchgate_runner.gate import Gate
from patchgate_runner.judging.findings import Finding, finding


def judge_gate(gate: Gate) -> Iterator[Finding]:
    if gate.origin == "patch":
        message = "the gate spec is new, so it has judged itself. Commit patchgate.toml, then check again"
        yield finding(Verdict.REVIEW, "gate_changed", message)
    for place in gate.unrun_cases:
        message = f"{place} has golden cases, but nothing says how to run them. Add to patchgate.toml:\n"
        step = f'[[step]]\nname = "golden"\nrun = "./your-program"\ncases = "{place}"'
        yield finding(Verdict.INCONCLUSIVE, "cases_not_run", message + step)
