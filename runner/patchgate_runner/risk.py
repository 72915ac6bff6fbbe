"""How much harm a change could do that its tests wouldn't show."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

from patchgate.results import Risk, RiskLevel, Verdict
from patchgate_runner.diff_lines import Lines
from patchgate_runner.gate import Policy
from patchgate_runner.globs import matcher
from patchgate_runner.guarding import PathClassifier, PathKind
from patchgate_runner.judging.findings import Finding, finding, listed

# The minimum lines, files and directories of each level. Spread alone is never high.
_HIGH_LINES, _HIGH_FILES = 2000, 100
_MEDIUM_LINES, _MEDIUM_FILES, _MEDIUM_DIRECTORIES = 200, 10, 5
_LIGHT_WEIGHT = 0.05

_SENSITIVE_WORDS = {
    word: topic
    for topic, words in {
        "authentication": "auth authn authz authentication authorization authorisation oauth login password "
        "passwords credentials jwt saml sso rbac",
        "payment": "payment payments billing payouts refunds paypal",
        "security": "security crypto cryptography encryption secrets csrf",
    }.items()
    for word in words.split()
}
_WORD = re.compile("OAuth|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_is_ci = matcher(
    (
        *(".github/workflows", ".github/actions", ".gitlab-ci.yml", ".gitlab/ci", ".circleci", ".buildkite"),
        *(".travis.yml", "Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml", "CODEOWNERS"),
    )
)


def assess_risk(changed: Mapping[str, Lines], policy: Policy, classifier: PathClassifier) -> Risk:
    paths = sorted(changed)
    if named := list(filter(matcher(policy.high_risk), paths)):
        return Risk(RiskLevel.HIGH, f"it changes {listed(named)}, which the gate lists under high_risk")
    code = {path for path in paths if classifier.classify_path(path) is PathKind.SOURCE}
    if policy.default_high_risk:
        topics = {
            path: topic for path in paths if (topic := _find_sensitive_topic(path, is_source=path in code))
        }
        if topics:
            about = " and ".join(dict.fromkeys(topics.values()))
            return Risk(RiskLevel.HIGH, f"it changes {about} code: {listed(list(topics))}")

    sizes = {path: len(lines.added) + lines.removed for path, lines in changed.items()}
    weight = sum(size * (1 if path in code else _LIGHT_WEIGHT) for path, size in sizes.items())
    edited = sum(1 for path in code if sizes[path])
    directory_count = len({posixpath.dirname(path) for path in code})
    size = f"{_format_count(sum(sizes.values()), 'line')} changed in {_format_count(len(paths), 'file')}"
    if not code:
        return Risk(RiskLevel.LOW, f"{size}, none of it code")
    if weight >= _HIGH_LINES or edited >= _HIGH_FILES:
        return Risk(RiskLevel.HIGH, size)
    if directory_count >= _MEDIUM_DIRECTORIES:
        return Risk(RiskLevel.MEDIUM, f"{size}, across {directory_count} directories of code")
    is_large = weight >= _MEDIUM_LINES or len(code) >= _MEDIUM_FILES
    return Risk(RiskLevel.MEDIUM if is_large else RiskLevel.LOW, size)


def judge_risk(risk: Risk | None) -> list[Finding]:
    if risk is None or risk.level is not RiskLevel.HIGH:
        return []
    return [finding(Verdict.REVIEW, "high_risk", f"the patch is high risk: {risk.reason}")]


def _find_sensitive_topic(path: str, *, is_source: bool) -> str:
    if _is_ci(path) and not path.endswith(".md"):
        return "CI"
    topics = (_SENSITIVE_WORDS.get(word.lower()) for word in _WORD.findall(path))
    return next(filter(None, topics), "") if is_source else ""


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
