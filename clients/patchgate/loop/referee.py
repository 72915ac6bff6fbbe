"""The gate as the loop uses it: one snapshot, its baseline, and no way to sign anything off."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from patchgate import Client, Result, Verdict
from patchgate.loop.jobs import Job
from patchgate.tree import digest_of

_COMMAND_NOT_FOUND = 127


@dataclass(frozen=True, slots=True)
class Ruling:
    verdict: str
    codes: list[str]
    feedback: str
    check_id: str | None = None
    diff: str = ""
    """With surrogate escapes, so that any bytes survive JSON."""
    cases: dict[str, bool] | None = None
    """Whether each golden case passed."""

    @property
    def accepted(self) -> bool:
        return self.verdict in (Verdict.PASS, Verdict.REVIEW)


class Referee:
    def __init__(self, client: Client, repo: Path, gate: Path | None, *, no_cache: bool = False) -> None:
        self._client, self._no_cache = client, no_cache
        # Read once: a command that serves as the model could rewrite the file.
        self._gate = gate.read_bytes() if gate else None
        self.snapshot = client.snapshot(repo)
        client.upload(self.snapshot)
        self.baseline = client.check(self.snapshot, gate=self._gate, no_cache=no_cache, label="loop baseline")
        own = self.snapshot.tree.files.get("patchgate.toml")
        spec = digest_of(self._gate) if self._gate is not None else own and own.digest
        self.terms = digest_of(json.dumps([str(repo.resolve()), spec]).encode())
        """Names the repo and the gate spec, without which a verdict means nothing."""

    @property
    def green(self) -> bool:
        return self.baseline.verdict in (Verdict.PASS, Verdict.REVIEW)

    def can_judge(self, job: Job) -> bool:
        """A fix may start from failing tests, but not from a gate that can't run."""
        codes = {reason.code for reason in self.baseline.reasons}
        runs = all(step.exit_code != _COMMAND_NOT_FOUND for step in self.baseline.steps)
        return self.green or (job.expect_fix and codes == {"baseline_failed"} and runs)

    def judge(self, job: Job, reply: str, label: str) -> Ruling:
        result = self._client.check(
            self.snapshot,
            reply,
            patch_target=job.target,
            gate=self._gate,
            label=label,
            expect_fix=job.expect_fix,
            no_cache=self._no_cache,
        )
        verdict, codes = result.verdict, list(dict.fromkeys(reason.code for reason in result.reasons))
        if verdict == Verdict.PASS and job.risk == "high":
            verdict, codes = Verdict.REVIEW, ["high_risk"]
        diff = result.diff.decode(errors="surrogateescape")
        # Ids from pytest and JUnit hold "::". Those of golden cases are plain names.
        cases = {name: passed for name, passed in outcomes(result).items() if "::" not in name}
        return Ruling(verdict, codes, result.feedback(), result.id, diff, cases)

    def standing(self, diff: str) -> str:
        """The code with which a diff would be rejected now, or "" if it applies."""
        rejection = self._client.diff(self.snapshot, diff).rejection
        return rejection.code if rejection else ""


def outcomes(result: Result) -> dict[str, bool]:
    """Whether each test or golden case that ran to an outcome passed."""
    found = (
        (f"{test.step}: {test.id}", test.baseline if result.baseline_only else test.candidate)
        for test in result.tests
    )
    return {name: outcome == "passed" for name, outcome in found if outcome in ("passed", "failed", "error")}
