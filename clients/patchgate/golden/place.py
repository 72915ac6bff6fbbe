"""The JSON file or the folder in which a golden step keeps its cases."""

from __future__ import annotations

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from patchgate.checks import Probe
from patchgate.errors import InvalidRequest
from patchgate.golden.json_text import with_item, with_member
from patchgate.results import ProbeOutput

_INPUT, _EXPECTED = ".input.txt", ".expected.txt"
_FILE_NAME = re.compile(r"\w[\w .+=@,-]{0,99}(/\w[\w .+=@,-]{0,99})*")
_EXAMPLE = '[[step]]\nname = "golden"\nrun = "./your-program"\ncases = "golden"'


@dataclass(frozen=True, slots=True)
class Place:
    """Its methods only read. They return the files to write."""

    repo: Path
    step: str
    path: Path

    @property
    def is_json(self) -> bool:
        return self.path.is_file() or (self.path.suffix == ".json" and not self.path.is_dir())

    def names(self) -> list[str]:
        if not self.is_json:
            found = self.path.rglob("*" + _INPUT)
            return [path.relative_to(self.path).as_posix().removesuffix(_INPUT) for path in found]
        cases = self._json(self.path, '{"cases": []}')[1].get("cases")
        if not isinstance(cases, list) or not all(isinstance(case, dict) for case in cases):
            raise InvalidRequest(f'{self.path} needs a list of objects under "cases".')
        return [str(case.get("name")) for case in cases]

    def refuse_unless_new(self, name: str, probe: Probe, with_stderr: bool) -> None:
        if self.is_json:
            if not name.strip() or not name.isprintable():
                raise InvalidRequest("A case's name must be one line of text.")
            _text(probe.stdin, "The input")
            taken = name in self.names()
        else:
            if not _FILE_NAME.fullmatch(name):
                raise InvalidRequest(f"{name!r} can't name a case's files. Use letters, digits, - and _.")
            if probe.args or with_stderr:
                raise InvalidRequest(
                    f"A case in the folder {self.path} has only standard input and output. "
                    "For arguments or standard error, keep the cases in a JSON file."
                )
            taken = any(path.exists() or path.is_symlink() for path in self._pair(name))
        if taken:
            raise InvalidRequest(f"{self.path} has a case named {name!r} already. Choose another name.")

    def with_case(self, name: str, probe: Probe, output: ProbeOutput, with_stderr: bool) -> dict[Path, bytes]:
        self.refuse_unless_new(name, probe, with_stderr)
        if not self.is_json:
            return dict(zip(self._pair(name), (probe.stdin, output.stdout), strict=True))
        case: dict[str, object] = {"name": name, "args": probe.args}
        if probe.stdin:
            case["stdin"] = probe.stdin.decode()
        case["stdout"] = _text(output.stdout, "The output")
        if with_stderr:
            case["stderr"] = _text(output.stderr, "Standard error")
        case["exit_code"] = output.exit_code
        text, _ = self._json(self.path, '{\n  "cases": []\n}\n')
        return {self.path: with_item(text, "cases", case).encode()}

    def with_blessing(self, name: str, reason: str) -> dict[Path, bytes]:
        path = (self.path.parent if self.is_json else self.path) / "blessed_changes.json"
        text, _ = self._json(path, "{}\n")
        return {path: with_member(text, name, reason).encode()}

    def _pair(self, name: str) -> list[Path]:
        return [self._inside(self.path / (name + suffix)) for suffix in (_INPUT, _EXPECTED)]

    def _json(self, path: Path, default: str) -> tuple[str, dict[str, Any]]:
        try:
            text = path.read_bytes().decode() if self._inside(path).exists() else ""
            text = text if text.strip() else default
            document = json.loads(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(f"{path} isn't valid JSON in UTF-8: {error}") from None
        if not isinstance(document, dict):
            raise InvalidRequest(f"{path} must hold a JSON object, in curly brackets.")
        return text, document

    def _inside(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self.repo.resolve()):
            raise InvalidRequest(f"{path} leads out of the repo. Golden cases must lie inside it.")
        return path


def golden_places(repo: Path, gate: Path | None, step: str | None) -> list[Place]:
    """One at least. The runner checks the rest of the spec."""
    spec = gate or repo / "patchgate.toml"
    try:
        steps = tomllib.loads(spec.read_bytes().decode("utf-8-sig")).get("step")
    except OSError as error:
        raise InvalidRequest(
            f"{spec} can't be read: {error.strerror}. It needs a step like:\n{_EXAMPLE}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{spec} isn't valid TOML in UTF-8: {error}") from None
    places = [
        Place(repo, str(each.get("name", f"step-{number}")), repo / each["cases"])
        for number, each in enumerate(steps if isinstance(steps, list) else [], 1)
        if isinstance(each, dict) and isinstance(each.get("cases"), str)
    ]
    if not places:
        raise InvalidRequest(f"{spec} has no step with golden cases. Add one like:\n{_EXAMPLE}")
    if chosen := [place for place in places if step in (None, place.step)]:
        return chosen
    raise InvalidRequest(f"{spec} has no golden step {step!r}, only: {', '.join(p.step for p in places)}.")


def _text(data: bytes, what: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise InvalidRequest(f"{what} isn't UTF-8, so JSON can't hold it. A folder of cases can.") from None
