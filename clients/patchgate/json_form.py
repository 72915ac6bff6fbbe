"""A result, or any other of the client's dataclasses, as one line of JSON."""

from __future__ import annotations

import dataclasses
import json
from typing import Any


def to_json(value: object) -> str:
    """All ASCII, so no control character is printed raw. Bytes that aren't UTF-8 become U+FFFD."""
    return json.dumps(value, default=_plain)


def _plain(value: Any) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
