"""Keeps the values under `[environment] env` out of what a check shows. Each is replaced by `${NAME}`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import replace

from patchgate.results import Reason, Result

_SHORTEST = 8
_SHORTEST_SECRET = 4
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|AUTH|(^|_)PIN($|_)", re.IGNORECASE)
_SPEC_DIFF = re.compile(
    rb"^diff --git [^\n]*[/ ]patchgate\.toml\n(?:(?!diff --git )[^\n]*\n?)*", re.MULTILINE
)


class Mask:
    def __init__(self, env: Iterable[tuple[str, str]]) -> None:
        self._masks: dict[bytes, bytes] = {}
        for name, value in env:
            mask = f"${{{name}}}"
            shortest = _SHORTEST_SECRET if _SECRET_NAME.search(name) else _SHORTEST
            if len(value) >= shortest:
                # Tools indent the lines of a value that has several, and quote it as Python or JSON would.
                lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= shortest]
                forms = dict.fromkeys([value, repr(value)[1:-1], json.dumps(value)[1:-1], *lines], mask)
            else:
                # Masking every "1" or "test" would ruin the log and give the value away. These are how `env`,
                # Python and JSON list variables.
                listed = ("{}={}\n", "'{}': '{}'", '"{}": "{}"') if value else ()
                forms = {form.format(name, value): form.format(name, mask) for form in listed}
            self._masks |= {form.encode(): masked.encode() for form, masked in forms.items()}
        self._pattern = re.compile(
            b"|".join(map(re.escape, sorted(self._masks, key=len, reverse=True))) or b"(?!)"
        )

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """For a stream: what may be shown now, masked, and an end that the next piece could make a value of."""
        if not self._masks:
            return data, b""
        held = len(data)
        for form in self._masks:
            at = max(0, len(data) - len(form) + 1)
            while (at := data.find(form[:1], at, held)) >= 0 and not form.startswith(data[at:]):
                at += 1
            held = at if at >= 0 else held
        for match in self._pattern.finditer(data):
            if match.start() < held < match.end():
                held = match.start()
        return self.data(data[:held]), data[held:]

    def data(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda match: self._masks[match[0]], data) if self._masks else data

    def text(self, text: str) -> str:
        return self.data(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def result(self, result: Result) -> Result:
        """Logs are masked as they are written, so that no cut leaves half of a value."""
        if not self._masks:
            return result
        # Any other file's diff stays exact: it may be applied, and a value in source code is no secret.
        diff = _SPEC_DIFF.sub(lambda match: self.data(match[0]), result.diff)
        notes = tuple(map(self._reason, result.notes))
        if diff != result.diff:
            notes += (
                Reason(
                    "diff_masked", "the diff of patchgate.toml has `env` values masked, so don't apply it"
                ),
            )
        return replace(
            result,
            reasons=tuple(map(self._reason, result.reasons)),
            notes=notes,
            tests=tuple(
                replace(test, id=self._id(test.id), message=self.text(test.message)) for test in result.tests
            ),
            diff=diff,
        )

    def _reason(self, reason: Reason) -> Reason:
        return replace(reason, message=self.text(reason.message), tests=tuple(map(self._id, reason.tests)))

    def _id(self, test_id: str) -> str:
        """Only a parameter can come from a variable. The rest must stay fit to pass to pytest."""
        name, bracket, parameters = test_id.partition("[")
        return name + bracket + self.text(parameters)
