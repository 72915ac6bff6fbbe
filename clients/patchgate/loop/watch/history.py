"""The history folder: a dated report for each tick, and what the next tick must remember."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from patchgate.errors import InvalidRequest
from patchgate.loop.disk import write_whole

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Report:
    run: str
    time: str
    baseline: str
    jobs: dict[str, dict[str, Any]]
    """By id: outcome, why, model_returned and check_id."""
    changes: list[str]
    """If there are any, the tick raised an alert."""


@dataclass(slots=True)
class Memory:
    passing: dict[str, bool] = field(default_factory=dict)
    """The last that was learnt of each job, test and golden case."""
    models: dict[str, list[str]] = field(default_factory=dict)
    accepted: dict[str, str] = field(default_factory=dict)
    """Each job's last accepted diff, by fingerprint."""
    mended_baseline: dict[str, bool] = field(default_factory=dict)
    """Whether that diff turned a red baseline green."""
    alerts: int = 0
    undelivered: list[dict[str, Any]] = field(default_factory=list)


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._memory = folder / "memory.json"

    def recall(self) -> Memory:
        return _read(self._memory, Memory) if self._memory.exists() else Memory()

    def remember(self, memory: Memory) -> None:
        write_whole(self._memory, json.dumps(asdict(memory)).encode())

    def add(self, report: Report) -> None:
        write_whole(self.folder / report.run / "report.json", json.dumps(asdict(report), indent=1).encode())

    def latest(self, count: int) -> list[Report]:
        return [_read(path, Report) for path in sorted(self.folder.glob("*Z/report.json"))[-count:]]


def _read(path: Path, kind: type[T]) -> T:
    try:
        return kind(**json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InvalidRequest(f"{path} is damaged ({error}). Restore it, or delete it to go on.") from None
