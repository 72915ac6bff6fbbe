"""Matches a tree's paths against the patterns of a gate spec, which read as in .gitignore."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase


def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """`*` stays within a name and `**` spans folders. A pattern that names a folder covers all below it.

    A pattern with a slash at its start or in its middle begins at the root; any other matches at any depth.
    """
    parsed = [parts for parts in map(_parts, patterns) if parts]
    return lambda path: any(_covers(parts, path.split("/")) for parts in parsed)


def _parts(pattern: str) -> list[str]:
    pattern = pattern.strip().replace("\\", "/")
    if not pattern:
        return []
    parts = [part for part in pattern.split("/") if part not in ("", ".")] or ["*"]
    # `**.sql` is a common way to write `**/*.sql`.
    if parts[-1].startswith("**") and parts[-1] != "**":
        parts.insert(-1, "**")
    return parts if "/" in pattern.rstrip("/") else ["**", *parts]


def _covers(parts: list[str], names: list[str]) -> bool:
    """Follows all the ways of matching at once. A regular expression would backtrack over each `**`."""
    depths = [0]
    for part in parts:
        if part == "**":
            depths = list(range(depths[0], len(names) + 1))
        else:
            # Equality first, since a folder may really be called `[id]`.
            depths = [
                depth + 1
                for depth in depths
                if depth < len(names) and (names[depth] == part or fnmatchcase(names[depth], part))
            ]
        if not depths:
            return False
    return True
