"""Maps each result to its metrics."""

from prometheus_client import CollectorRegistry, Counter, Histogram

from patchgate.results import Result, Verdict

_PHASES = ("queued", "patch", "environment", "baseline", "candidate", "judge")
_LIMITS = ("timeout", "case_timeout", "memory", "pids", "disk", "output")
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)


class ResultCounter:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._checks = Counter(
            "patchgate_checks", "Checks that got a result.", ["verdict"], registry=registry
        )
        self._reasons = Counter(
            "patchgate_reasons", "Results that gave a reason.", ["verdict", "reason"], registry=registry
        )
        self._limits = Counter(
            "patchgate_limit_hits", "Results in which a limit ended a step.", ["limit"], registry=registry
        )
        self._phases = Histogram(
            "patchgate_phase_seconds",
            "The time that checks spent in each phase.",
            ["phase"],
            buckets=_BUCKETS,
            registry=registry,
        )
        # Prometheus sees no increase in a series whose first sample is already 1.
        for verdict in Verdict:
            self._checks.labels(verdict)
        for phase in _PHASES:
            self._phases.labels(phase)
        for limit in _LIMITS:
            self._limits.labels(limit)

    def count(self, result: Result) -> None:
        self._checks.labels(result.verdict).inc()
        for code in {reason.code for reason in result.reasons}:
            self._reasons.labels(result.verdict, code).inc()
        for limit in {step.limit for step in result.steps}.intersection(_LIMITS):
            self._limits.labels(limit).inc()
        for phase in result.phases:
            self._phases.labels(phase.name).observe(phase.seconds)
