"""A folder as it is on disk, with the repos nested in it and without its untracked secrets."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchgate.manifest import Origin
from patchgate.snapshots.listing import list_folder, submodules_among
from patchgate.snapshots.stat_cache import Glance, Mark, StatCache
from patchgate.tree import Entry, Tree


@dataclass(frozen=True, slots=True)
class WorkingTree:
    folder: str
    tree: Tree
    """Every file, those of nested repos too."""
    untracked: list[str] | None
    unwatched: Sequence[str]
    """Both as in Listing."""
    nested: dict[str, WorkingTree]
    origin: Origin
    """What the tree lacks. It has no revision yet."""


def read_working_tree(folder: str, cache_of: Callable[[str], StatCache], home: Path) -> WorkingTree:
    cache = cache_of(folder)
    glances: list[Glance] = []
    paths, untracked, unwatched = list_folder(folder, meanwhile=lambda: glances.append(cache.glance()))
    if home.is_relative_to(folder):
        # The data folder holds the token, and changes with every check.
        inside = f"{home.relative_to(folder)}/"
        paths = [path for path in paths if not path.startswith(inside)]
    scan = cache.scan(paths, glances[0] if glances else None)

    def marked(wanted: Mark) -> list[str]:
        return sorted(path for path, mark in scan.marks.items() if mark == wanted)

    secrets = marked("secret") if untracked is None else sorted({*marked("secret")}.intersection(untracked))
    nested = {
        path: read_working_tree(f"{folder}/{path}", cache_of, home)
        for path in marked("folder")
        if os.path.lexists(f"{folder}/{path}/.git")
    }
    empty = submodules_among(folder, [path for path in marked("folder") if path not in nested])
    pointers = marked("pointer")
    changes: dict[str, Entry | None] = dict.fromkeys(secrets)
    for top, repo in nested.items():
        changes.update((f"{top}/{path}", entry) for path, entry in repo.tree.files.items())
        secrets += (f"{top}/{path}" for path in repo.origin.secrets)
        empty += (f"{top}/{path}" for path in repo.origin.empty_submodules)
        pointers += (f"{top}/{path}" for path in repo.origin.lfs_pointers)
    origin = Origin(secrets=tuple(secrets), empty_submodules=tuple(empty), lfs_pointers=tuple(pointers))
    return WorkingTree(folder, scan.tree.with_changes(changes), untracked, unwatched, nested, origin)
