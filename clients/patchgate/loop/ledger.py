"""The ledger file: one line of JSON for each round."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from patchgate.errors import InvalidRequest
from patchgate.loop.disk import append_line


@dataclass(frozen=True, slots=True)
class Row:
    """None is unknown, which is never the same as zero."""

    task: str
    round: int
    exit_code: int
    verdict: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    model_returned: str | None = None
    gate_seconds: float | None = None
    wall_seconds: float | None = None
    time: str | None = None
    check_id: str | None = None
    run: str | None = None

    @property
    def tokens(self) -> int | None:
        if self.prompt_tokens is None or self.completion_tokens is None:
            return None
        return self.prompt_tokens + self.completion_tokens


def append_row(path: Path, row: Row) -> None:
    append_line(path, json.dumps(asdict(row)).encode())


def read_ledger(path: Path, on_torn: Callable[[int], object]) -> list[Row]:
    """`on_torn` gets the number of each line that was never finished. Any other bad line is an error."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            return _rows(path, lines, on_torn)
    except OSError as error:
        raise InvalidRequest(f"The ledger {path} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidRequest(f"The ledger {path} is not UTF-8. Save it as UTF-8.") from None


def _rows(path: Path, lines: Iterable[str], on_torn: Callable[[int], object]) -> list[Row]:
    rows = []
    for number, line in enumerate(map(str.strip, lines), 1):
        try:
            if line:
                rows.append(_row(json.loads(line)))
        except json.JSONDecodeError as error:
            if line.startswith('{"') and "}" not in line:
                on_torn(number)
                continue
            raise InvalidRequest(
                f"{path}, line {number}, column {error.colno}: {error.msg}. A ledger has one JSON object a line."
            ) from None
        except (ValueError, RecursionError, OverflowError) as error:
            raise InvalidRequest(f"{path}, line {number}: {error}.") from None
    return rows


def _row(fields: Any) -> Row:
    if not isinstance(fields, dict):
        raise ValueError("a ledger has one JSON object a line")
    for name in ("task", "round", "exit_code"):
        if fields.get(name) is None:
            raise ValueError(f'"{name}" is missing')
    row: dict[str, Any] = {
        name: None if fields.get(name) is None else str(fields[name])
        for name in ("task", "verdict", "model_returned", "time", "check_id", "run")
    }
    for name in ("task", "verdict", "model_returned", "run"):
        row[name] = row[name] and sys.intern(row[name])
    for name in ("round", "exit_code", "prompt_tokens", "completion_tokens"):
        row[name] = _number(fields, name, int)
    for name in ("gate_seconds", "wall_seconds"):
        row[name] = _number(fields, name, float)
    # No prompt is free, so a script that wrote 0 was told nothing.
    row["prompt_tokens"] = row["prompt_tokens"] or None
    return Row(**row)


def _number(fields: dict[str, Any], name: str, kind: type[int] | type[float]) -> float | None:
    if (value := fields.get(name)) is None:
        return None
    if type(value) not in (int, float) or not math.isfinite(value) or kind(value) != value:
        wanted = "a whole number" if kind is int else "a number"
        raise ValueError(f'"{name}" must be {wanted}, not {json.dumps(value)[:80]}')
    if value < 0 and name != "exit_code":
        raise ValueError(f'"{name}" can\'t be negative')
    return kind(value)
