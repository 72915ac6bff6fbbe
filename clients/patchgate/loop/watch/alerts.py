"""Tells the outside world: a webhook, and a file for node_exporter's textfile collector."""

from __future__ import annotations

import html
import json
import urllib.request
from collections.abc import Callable
from datetime import datetime
from http.client import HTTPException
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, write_to_textfile

from patchgate.loop.watch.history import History, Report

_WEBHOOK_SECONDS = 30


def alert_of(report: Report) -> dict[str, Any]:
    # Chat services read <...> in "text" as a link or a mention, and an endpoint chooses its model's name.
    text = html.escape(f"Patchgate watch: {'; '.join(report.changes)}", quote=False)
    return {"text": text, "run": report.run, "time": report.time, "changes": report.changes}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, lose the alert, and report success."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def deliver(history: History, webhook: str, say: Callable[[str], object]) -> None:
    """What the webhook doesn't take stays queued for the next tick."""
    memory = history.recall()
    while memory.undelivered:
        body = json.dumps(memory.undelivered[0]).encode()
        headers = {"Content-Type": "application/json", "User-Agent": "patchgate"}
        try:
            request = urllib.request.Request(webhook, body, headers)
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_WEBHOOK_SECONDS).close()
        except (OSError, HTTPException, ValueError) as error:
            say(f"The webhook failed, and will be tried again at the next tick: {error}")
            return
        del memory.undelivered[0]
        history.remember(memory)


def write_metrics(history: History, report: Report) -> None:
    registry, name = CollectorRegistry(), history.folder.resolve().name

    def gauge(metric: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"patchgate_watch_{metric}", meaning, ["watch", *labels], registry=registry)

    alerts = Counter("patchgate_watch_alerts", "Ticks that raised an alert.", ["watch"], registry=registry)
    alerts.labels(name).inc(history.recall().alerts)
    gauge("alert", "Whether the last tick raised an alert.").labels(name).set(bool(report.changes))
    began = datetime.fromisoformat(report.time).timestamp()
    gauge("last_tick_timestamp_seconds", "When the last tick began.").labels(name).set(began)
    outcome = gauge("job_outcome", "Each job's outcome at the last tick.", "task", "outcome")
    for job, line in report.jobs.items():
        outcome.labels(name, job, line["outcome"]).set(1)
    write_to_textfile(str(history.folder / "metrics.prom"), registry)
