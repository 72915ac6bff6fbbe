"""Reads golden cases in their two forms, a JSON file and a folder."""

from __future__ import annotations

import codecs
import difflib
import json
import shlex
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from patchgate_runner.faults import Refused
from patchgate_runner.files import Files
from patchgate_runner.runs import CaseInput

USUAL_PLACES = ("golden", "golden_cases.json")
_INPUT, _EXPECTED = ".input.txt", ".expected.txt"


class BadCases(Refused):
    """The message says which file is wrong and how."""


@dataclass(frozen=True, slots=True)
class Case:
    input: CaseInput
    stdout: bytes
    exit_code: int = 0
    stderr: bytes | None = None


@dataclass(frozen=True, slots=True)
class Cases:
    cases: tuple[Case, ...]
    trimmed: bool
    """Outer white space doesn't count."""
    secrets: frozenset[str]
    """The files that hold the expected output."""


class _JsonCase(msgspec.Struct):
    name: str
    stdout: str
    args: list[str | int | float] | str = []
    exit_code: int = 0
    stdin: str = ""
    stderr: str | None = None


_KEYS = _JsonCase.__struct_fields__


class _JsonFile(msgspec.Struct):
    cases: list[_JsonCase]


@lru_cache(maxsize=8)
def load_cases(files: Files, place: str) -> Cases:
    resolved = files.resolve(place)
    if resolved in files.tree.files:
        return _from_json(files, resolved)
    if resolved == "." or resolved in files.tree.folders:
        return _from_folder(files, resolved)
    raise BadCases(f"there is no file or folder {place} with golden cases; is it committed, and not ignored?")


def has_cases(files: Files, place: str) -> bool:
    if place in files.tree.folders:
        return any(path.endswith(_INPUT) for path in files.under(place))
    try:
        return place in files.tree.files and bool(load_cases(files, place).cases)
    except BadCases:
        return True


def read_json(files: Files, path: str) -> Any:
    try:
        return json.loads(files.read(path) or b"")
    except json.JSONDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1].strip()[:200]
        raise BadCases(f"{path} isn't valid JSON: {error}: {line!r}") from error
    except (ValueError, RecursionError) as error:
        raise BadCases(f"{path} isn't valid JSON: {error}") from error


def _from_json(files: Files, path: str) -> Cases:
    cases: dict[str, Case] = {}
    document = read_json(files, path)
    try:
        parsed = msgspec.convert(document, _JsonFile, strict=False)
        # Other tools' keys may stay, but a slip such as "stder" would leave something unchecked.
        for key in sorted({key for case in document["cases"] for key in case} - set(_KEYS)):
            if near := difflib.get_close_matches(key.lower(), _KEYS, n=1, cutoff=0.8):
                raise ValueError(f"{key!r} isn't a key of a case. Did you mean {near[0]!r}?")
        for case in parsed.cases:
            args = shlex.split(case.args) if isinstance(case.args, str) else [str(arg) for arg in case.args]
            if case.name in cases:
                raise ValueError(f"two cases are named {case.name!r}")
            if b"\0" in "".join([case.name, *args]).encode():
                raise ValueError(f"the case {case.name!r} has a zero byte in its name or arguments")
            stderr = None if case.stderr is None else case.stderr.encode()
            given = CaseInput(case.name, tuple(args), case.stdin.encode())
            cases[case.name] = Case(given, case.stdout.encode(), case.exit_code, stderr)
    except (msgspec.ValidationError, ValueError) as error:
        raise BadCases(f"{path}: {error}") from error
    return Cases(tuple(cases.values()), trimmed=True, secrets=frozenset([path]))


def _from_folder(files: Files, folder: str) -> Cases:
    paths = [path for path in files.under(folder) if path.endswith((_INPUT, _EXPECTED))]
    cases, secrets = [], set()
    for stem in sorted({path.removesuffix(_INPUT).removesuffix(_EXPECTED) for path in paths}):
        stdin, stdout = files.read(stem + _INPUT), files.read(stem + _EXPECTED)
        if stdin is None or stdout is None:
            raise BadCases(
                f"{stem}{_INPUT if stdin is None else _EXPECTED} is missing: each case needs both files"
            )
        stdin = stdin.removeprefix(codecs.BOM_UTF8)
        cases.append(Case(CaseInput(stem.removeprefix(folder + "/"), (), stdin), stdout))
        secrets |= {stem + _EXPECTED, files.resolve(stem + _EXPECTED)}
    return Cases(tuple(cases), trimmed=False, secrets=frozenset(secrets))
