"""What a run measured, as it is saved."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

APART, BACK_TO_BACK, ONCE = "1 s apart", "back to back", "cold"


@dataclass
class Row:
    title: str
    seconds: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """By pace, then by contender."""
    amounts: dict[str, float] = field(default_factory=dict)
    unit: str = ""
    """Of the amounts."""
    problems: dict[str, str] = field(default_factory=dict)
    """Why a contender has no figure."""

    def add(self, pace: str, name: str, seconds: float) -> None:
        self.seconds.setdefault(pace, {}).setdefault(name, []).append(seconds)


@dataclass
class Figures:
    machine: str
    rows: dict[str, Row] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Figures":
        saved = json.loads(path.read_text())
        return cls(saved["machine"], {name: Row(**row) for name, row in saved["rows"].items()})


def p95(times: list[float]) -> float:
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.1)}f} ms"
