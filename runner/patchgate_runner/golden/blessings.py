"""blessed_changes.json: the golden cases that are meant to differ from their expected output, and why."""

from __future__ import annotations

import posixpath

from patchgate_runner.files import Files
from patchgate_runner.golden.cases import BadCases, read_json

BLESSINGS = "blessed_changes.json"


def blessing_places(files: Files, place: str) -> tuple[str, ...]:
    """Beside the cases, or else beside their folder."""
    outside = posixpath.join(posixpath.dirname(place), BLESSINGS)
    return (outside,) if files.resolve(place) in files.tree.files else (f"{place}/{BLESSINGS}", outside)


def load_blessings(files: Files, place: str) -> dict[str, str]:
    path = next((path for path in blessing_places(files, place) if (files.read(path) or b"").strip()), None)
    if path is None:
        return {}
    blessings = read_json(files, path)
    if not isinstance(blessings, dict):
        raise BadCases(f'{path} must map each case to a reason, as in {{"case name": "why it changes"}}')
    for name, reason in blessings.items():
        if not isinstance(reason, str) or not reason.strip():
            raise BadCases(f"{path}: the blessing of {name!r} has no reason. Say why its output changes")
    return blessings
