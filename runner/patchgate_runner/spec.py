"""Reads a gate spec. A new key needs a field in gate.py and a row in one of the tables here."""

from __future__ import annotations

import bisect
import difflib
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from patchgate.tree import is_safe
from patchgate_runner import ceilings
from patchgate_runner.faults import Refused
from patchgate_runner.gate import MIB, Environment, Gate, Limits, Policy, Step

MAX_BYTES = MIB

Origin = Literal["request", "snapshot", "patch", "detected"]
Place = tuple[str | int, ...]
"""The keys and list indexes that lead to a value."""
Reader = Callable[[Any], Any]
"""Checks a TOML value and gives it the form that Gate holds, or raises _Wrong."""


def parse_gate(text: bytes, origin: Origin) -> Gate:
    """Raises Refused, with the line, unless all of the spec makes sense."""
    name = "the gate spec" if origin == "request" else "patchgate.toml"
    if len(text) > MAX_BYTES:
        raise Refused(f"{name} is larger than {MAX_BYTES // MIB} MiB")
    try:
        source = text.decode("utf-8-sig")
        fields = _table(_GATE, tomllib.loads(source))
    except UnicodeDecodeError as error:
        line = text.count(b"\n", 0, error.start) + 1
        raise Refused(f"{name}, line {line}: this isn't UTF-8. Save the file as UTF-8") from None
    except _Wrong as wrong:
        key = ".".join(part for part in wrong.place if isinstance(part, str))
        raise Refused(f"{name}, line {_line_of(wrong.place, source)}: {key!r} {wrong}") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"{name} isn't valid TOML: {error}{_line_named_in(str(error), source)}") from None
    return Gate(steps=fields.pop("step", ()), origin=origin, **fields)


def read_size(text: str) -> int:
    """As a spec writes it, for options. Raises ValueError."""
    return _size(text)


def read_duration(text: str) -> float:
    return _duration(text)


class _Wrong(ValueError):
    """Its message continues a sentence that starts with the key."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place: Place = place


def _expected(what: str, value: Any) -> _Wrong:
    forms: dict[type, str] = {dict: "a table", list: "a list", str: repr(value)}
    shown = forms.get(type(value), str(value).lower())
    return _Wrong(f"must be {what}, not {shown[:80]}")


def _at(key: str | int, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except _Wrong as wrong:
        wrong.place = (key, *wrong.place)
        raise


# Values


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise _expected("some text in quotes", value)
    return value


def _matching(pattern: str, what: str, value: Any) -> str:
    if not re.fullmatch(pattern, _text(value)):
        raise _expected(what, value)
    return str(value)


def _path(value: Any) -> str:
    path = posixpath.normpath(_text(value))
    if not is_safe(path) or "\\" in path:
        raise _expected("a path inside the repo, from its root, with forward slashes", value)
    return path


def _pattern(value: Any) -> str:
    """Other tools read these forms, and here they would match nothing without a word."""
    if re.search(r"^!|\{[^{}]*,", _text(value)):
        raise _expected("a pattern with no ! or {a,b}, one for each place", value)
    return _path(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise _expected("true or false, without quotes", value)
    return value


def _positive(kinds: tuple[type, ...], least: float, what: str, value: Any) -> Any:
    if type(value) not in kinds or not least <= value < 1 << 31:
        raise _expected(what, value)
    return value


def _quantity(units: Mapping[str, float], what: str, value: Any) -> float:
    """A number with a unit, or several that add up, as in 1m30s."""
    term = r"([0-9]{1,15}(?:\.[0-9]+)?) *([a-z]+) *"
    spelled = value.strip().lower() if isinstance(value, str) else ""
    terms = re.findall(term, spelled) if re.fullmatch(f"(?:{term})+", spelled) else []
    known = all(unit in units for _, unit in terms)
    total = sum(float(number) * units[unit] for number, unit in terms) if known else 0
    if total <= 0:
        raise _expected(what, value)
    return total


_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_BYTES = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("ib", 1024), ("i", 1024), ("", 1024), ("b", 1000))
}


def _duration(value: Any) -> float:
    return _quantity(_SECONDS, 'a time above zero with its unit, such as "90s", "5m" or "1h30m"', value)


def _size(value: Any) -> int:
    return max(
        1, round(_quantity(_BYTES, 'a size above zero with its unit, such as "512MiB" or "2GiB"', value))
    )


def _list(read: Reader, value: Any) -> tuple[Any, ...]:
    if not isinstance(value, list):
        raise _expected("a list in square brackets", value)
    return tuple(_at(index, read, item) for index, item in enumerate(value))


def _variables(value: Any) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, dict):
        raise _expected('a table, such as { MODE = "test" }', value)
    for name, content in value.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise _Wrong("isn't a variable's name: use letters, digits and underscores", name)
        if content != "":
            _at(name, _text, content)
    return tuple(sorted(value.items()))


# Tables


def _table(keys: Mapping[str, Reader], value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _expected("a table", value)
    for key in value:
        if key not in keys:
            raise _Wrong(f"isn't a known key. {_hint(key, keys)}", key)
    return {key: _at(key, keys[key], item) for key, item in value.items()}


def _hint(key: str, known: Iterable[str]) -> str:
    for heading, keys in _HEADINGS.items():
        if key in keys:
            return f"It belongs under {heading}"
    nearest = difflib.get_close_matches(key.lower()[:100], known, n=1, cutoff=0.5)
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"The keys here are: {', '.join(known)}"


def _limits(value: Any) -> Limits:
    given = _table(_LIMITS, value)
    limits = Limits(**given)
    most = ceilings.in_force().limits
    for key, asked in given.items():
        if asked > (ceiling := getattr(most, key)):
            unit = {_size: f"{int(ceiling) // MIB}MiB", _duration: f"{ceiling:g}s"}
            shown = next((text for read, text in unit.items() if read is _LIMITS[key]), ceiling)
            raise _Wrong(f"is over this runner's ceiling of {shown}. Lower it, or use a larger runner", key)
    # Files in a container live in its memory, so one of the two that is left out follows the other.
    if "memory" not in given:
        return replace(limits, memory=min(most.memory, max(limits.memory, 2 * limits.disk)))
    if "disk" not in given:
        return replace(limits, disk=min(limits.disk, limits.memory // 2))
    return limits


def _step(value: Any) -> Step:
    given = _table(_STEP, value)
    if "run" not in given:
        raise _Wrong('needs a command, such as run = "pytest -q"')
    if "junit" in given and "cases" in given:
        raise _Wrong("can't be in one step with 'junit'. Make two steps", "cases")
    for key in ("compare", "tolerance"):
        if key in given and "cases" not in given:
            raise _Wrong("is for golden cases, and this step has no 'cases'", key)
    return Step(given.pop("name", ""), **given)


def _steps(value: Any) -> tuple[Step, ...]:
    if isinstance(value, dict):
        raise _Wrong("needs double brackets: [[step]]")
    steps: tuple[Step, ...] = _list(_step, value)
    if len(steps) > ceilings.MOST_STEPS:
        raise _Wrong(
            f"comes more than {ceilings.MOST_STEPS} times. Join some steps in a script", ceilings.MOST_STEPS
        )
    named: dict[str, Step] = {}
    for index, step in enumerate(steps):
        name = step.name or f"step-{index + 1}"
        if name in named:
            raise _Wrong(f"repeats {name!r}. Give each step a name of its own", index, "name")
        named[name] = replace(step, name=name)
    return tuple(named.values())


_ENVIRONMENT: dict[str, Reader] = {
    "lock": _path,
    "apt": partial(_list, partial(_matching, r"[a-z0-9][a-z0-9+.-]+", "the name of one Debian package")),
    "base": partial(_matching, r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*", 'an image, such as "python:3.13-slim"'),
    "env": _variables,
}
_LIMITS: dict[str, Reader] = {
    "timeout": _duration,
    "case_timeout": _duration,
    "memory": _size,
    "cpus": partial(_positive, (int, float), 0.01, "a number from 0.01 up, without quotes"),
    "pids": partial(_positive, (int,), 1, "a whole number above zero, without quotes"),
    "disk": _size,
    "output": _size,
}
_STEP: dict[str, Reader] = {
    "name": partial(_matching, r"[^\x00-\x1f\x7f-\x9f]{1,100}", "one line of up to 100 characters"),
    "run": _text,
    "junit": _path,
    "cases": _path,
    "compare": partial(_matching, "exact|trim|json", '"exact", "trim" or "json"'),
    "tolerance": partial(_positive, (int, float), 0, "a number such as 1e-6, without quotes"),
}
_POLICY: dict[str, Reader] = {
    "known_failures": partial(_list, lambda value: _text(value).rstrip("/")),
    "protect": partial(_list, _pattern),
    "canary": _path,
    "high_risk": partial(_list, _pattern),
    "default_high_risk": _flag,
    "require_coverage": _flag,
    "source": partial(_list, _pattern),
    "test_changes": partial(_matching, "review|fail", '"review" or "fail"'),
}
_GATE: dict[str, Reader] = {
    "environment": lambda value: Environment(**_table(_ENVIRONMENT, value)),
    "limits": _limits,
    "step": _steps,
    "policy": lambda value: Policy(**_table(_POLICY, value)),
}
_HEADINGS = {"[environment]": _ENVIRONMENT, "[limits]": _LIMITS, "[[step]]": _STEP, "[policy]": _POLICY}


# Lines

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[][{}\n]''', re.DOTALL
)


def _line_of(place: Place, source: str) -> int:
    """The line that starts the statement which sets `place`, or as much of it as is set.

    tomllib keeps no positions, so this finds the shortest run of whole statements that holds the place.
    """
    ends, depth = [0], 0
    for token in _TOKEN.finditer(source + "\n"):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if token[0] == "\n" and not depth:
            ends.append(token.end())

    def reach(end: int) -> int:
        value: Any = tomllib.loads(source[:end])
        for count, key in enumerate(place):
            try:
                value = value[key]
            except LookupError:
                return count
        return len(place)

    return source.count("\n", 0, ends[bisect.bisect_left(ends, reach(len(source)), key=reach) - 1]) + 1


def _line_named_in(message: str, source: str) -> str:
    found = re.search(r"at line (\d+)", message)
    return f": {source.split(chr(10))[int(found[1]) - 1].strip()[:200]!r}" if found else ""
