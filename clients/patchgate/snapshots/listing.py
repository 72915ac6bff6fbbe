"""Decides which of a folder's files belong in its snapshot."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from patchgate.snapshots.git import git

_SKIPPED = {
    ".git",
    ".hg",
    ".svn",
    ".DS_Store",
    ".hypothesis",
    ".mypy_cache",
    ".nox",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    "__pycache__",
}
# What a virtual environment, a conda environment and a cache hold at their top.
_MARKERS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}


class Listing(NamedTuple):
    paths: list[str]
    """Some may be gone from the disk. A folder among them may be a submodule or another repo."""
    untracked: list[str] | None
    """Those that git doesn't track, or None for a plain folder."""
    unwatched: Sequence[str] = ()
    """Those marked assume-unchanged or skip-worktree, whose edits git doesn't report."""


def list_folder(folder: str, meanwhile: Callable[[], object]) -> Listing:
    """Calls `meanwhile` if it has to wait for git."""
    if not any(os.path.lexists(f"{parent}/.git") for parent in (folder, *Path(folder).parents)):
        return Listing(list(_walk(folder)), None)
    options = ("-z", "-v", "--cached", "--others", "--exclude-standard")
    output = git(folder, "ls-files", *options, meanwhile=meanwhile)
    # git sees nothing in a folder that it ignores.
    if not output and not os.path.lexists(f"{folder}/.git"):
        return Listing(list(_walk(folder)), None)
    (paths, untracked, unwatched), parents = _parsed(output)
    # The index still lists a folder's files after a link has replaced it, and the link may lead anywhere.
    if links := tuple(f"{parent}/" for parent in parents if os.path.islink(f"{folder}/{parent}")):
        paths = [path for path in paths if not path.startswith(links)]
    return Listing(paths, untracked, unwatched)


def submodules_among(folder: str, paths: list[str]) -> list[str]:
    if not paths:
        return []
    output = git(folder, "ls-files", "-z", "--stage", "--", *(f":(literal){path}" for path in paths))
    return [record.partition("\t")[2] for record in output.split("\0") if record.startswith("160000 ")]


@lru_cache(maxsize=8)
def _parsed(output: str) -> tuple[Listing, set[str]]:
    """The listing, and the folders of the tracked paths."""
    records = output.split("\0")[:-1]
    tracked = [record[2:] for record in records if record[0] != "?"]
    untracked = _without_litter([record[2:].removesuffix("/") for record in records if record[0] == "?"])
    parents: set[str] = set()
    for parent in {path.rpartition("/")[0] for path in tracked}:
        while parent and parent not in parents:
            parents.add(parent)
            parent = parent.rpartition("/")[0]
    unwatched = [record[2:] for record in records if record[0] in "hsS"]
    return Listing(untracked + tracked, untracked, unwatched), parents


def _without_litter(paths: list[str]) -> list[str]:
    """Caches and virtual environments that nobody told git to ignore are no part of a change."""
    split = [path.split("/") for path in paths]
    marked = {
        "/".join(parts[:depth]) + "/"
        for parts in split
        for depth in range(1, len(parts))
        if parts[depth] in _MARKERS
    }
    tops = tuple(marked)
    return [
        path
        for path, parts in zip(paths, split, strict=True)
        if _SKIPPED.isdisjoint(parts) and not path.startswith(tops)
    ]


def _walk(folder: str) -> Iterator[str]:
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(f"{folder}/{prefix}") as scan:
            entries = list(scan)
        if prefix and any(entry.name in _MARKERS for entry in entries):
            continue
        for entry in entries:
            if entry.name in _SKIPPED:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name
