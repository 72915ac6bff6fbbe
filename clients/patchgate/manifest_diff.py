"""Explains how two manifests differ. It takes their JSON form, so that other versions' fields count too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

_MEANINGS = {
    "snapshot": "the files differ",
    "patch": "the patches differ",
    "gate": "the gates differ in a step, limit, variable or policy",
    "base": "the base images differ",
    "lock": "the locks differ",
    "environment": "the images were built from different inputs",
}
# `lock` is the digest of `resolved_lock`.
_IGNORED = {"recorded_at", "resolved_lock"}


def differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[str]:
    """One line for each fact that differs."""
    ignored = set(_IGNORED)
    if a.get("environment") and a.get("environment") == b.get("environment"):
        ignored.add("image")  # each build from the same inputs gets an id of its own
    return [line for key in sorted({*a, *b} - ignored) for line in _compare(key, a.get(key), b.get(key))]


def _compare(key: str, a: Any, b: Any) -> Iterator[str]:
    if a == b:
        return
    if isinstance(a, dict) and isinstance(b, dict):
        for name in sorted({*a, *b}):
            yield from _compare(f"{key}.{name}", a.get(name), b.get(name))
    elif isinstance(a, list) and isinstance(b, list):
        for side, own, other in (("first", a, b), ("second", b, a)):
            if only := sorted({*map(str, own)} - {*map(str, other)}):
                yield f"{key}: only the {side} has {', '.join(only)}"
    elif key == "gate" and a and b and _get_hash_format(a) != _get_hash_format(b):
        yield "gate: not comparable (the two versions of Patchgate hash a gate differently)"
    else:
        meaning = f" ({_MEANINGS[key]})" if key in _MEANINGS and a and b else ""
        yield f"{key}: {_shown(a)} -> {_shown(b)}{meaning}"


def _get_hash_format(gate_hash: object) -> str:
    """Return the prefix before the colon. Version 0.1.0 wrote none."""
    return str(gate_hash).rpartition(":")[0]


def _shown(value: Any) -> str:
    if value is None or value == "":
        return "none"
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value).lower() if isinstance(value, bool) else str(value)
