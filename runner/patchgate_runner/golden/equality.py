"""When two outputs count as the same."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

_NUMBER = re.compile(rb"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)")


@dataclass(frozen=True, slots=True)
class Equality:
    kind: Literal["exact", "outer", "trim", "json"]
    """`outer` ignores white space round the output, and `trim` that at the ends of lines too."""
    tolerance: float = 0

    def normal(self, output: bytes) -> bytes:
        output = output.replace(b"\r\n", b"\n")
        if self.kind == "trim":
            output = b"\n".join(line.rstrip() for line in output.split(b"\n"))
        return output if self.kind == "exact" else output.strip()

    def holds(self, expected: bytes, actual: bytes) -> bool:
        """Of two outputs in normal form."""
        if expected == actual:
            return True
        if self.kind == "json":
            try:
                return self._same_json(
                    *(json.loads(each, parse_float=Decimal) for each in (expected, actual))
                )
            except (ValueError, ArithmeticError, RecursionError):
                return False
        if not self.tolerance:
            return False
        old, new = _NUMBER.split(expected), _NUMBER.split(actual)
        return old[::2] == new[::2] and all(map(self._close, old[1::2], new[1::2]))

    def _close(self, expected: Any, actual: Any) -> bool:
        if expected == actual or not self.tolerance:
            return bool(expected == actual)
        old, new = float(expected), float(actual)
        return math.isfinite(old) and math.isclose(old, new, rel_tol=self.tolerance, abs_tol=self.tolerance)

    def _same_json(self, expected: Any, actual: Any) -> bool:
        if {type(expected), type(actual)} <= {int, Decimal}:  # which leaves out bool: true isn't 1
            return self._close(expected, actual)
        if type(expected) is not type(actual):
            return False
        if isinstance(expected, dict):
            return expected.keys() == actual.keys() and all(
                self._same_json(expected[k], actual[k]) for k in expected
            )
        if isinstance(expected, list):
            return len(expected) == len(actual) and all(map(self._same_json, expected, actual))
        return repr(expected) == repr(actual)  # NaN equals NaN
