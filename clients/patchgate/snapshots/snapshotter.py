"""Takes snapshots, and keeps the stat caches that make the next ones quick."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from patchgate.errors import SnapshotError
from patchgate.snapshots.git import commit_of
from patchgate.snapshots.merge_base import ResolvedBase, resolve_base
from patchgate.snapshots.revision import is_dirty, undo_changes
from patchgate.snapshots.snapshot import Scratch, Snapshot
from patchgate.snapshots.stat_cache import StatCache
from patchgate.snapshots.working_tree import WorkingTree, read_working_tree

_REMEMBERED_FOLDERS = 64


class Snapshotter:
    def __init__(self, home: Path) -> None:
        self._home = home.resolve()
        self._caches: dict[str, StatCache] = {}
        self._lock = threading.Lock()

    def take(self, repo: Path, base: str | ResolvedBase | None = None) -> Snapshot:
        """The folder as it is on disk, or as it was at `base`."""
        with _reading():
            work = self._read(repo)
            return self._as_it_is(work) if base is None else _at(work, base)

    def take_change(self, repo: Path, base: str | ResolvedBase | None = None) -> tuple[Snapshot, Snapshot]:
        """Return the directory at its merge base with `base`, or at HEAD, and as it is on disk.

        Both are the latter if the directory has no history.
        """
        with _reading():
            work = self._read(repo)
            if isinstance(base, str) and work.untracked is not None:
                base = resolve_base(work.folder, base)
            if base is not None or (work.untracked is not None and commit_of(work.folder, "HEAD")):
                before = _at(work, "HEAD" if base is None else base)
                if base is not None or before.tree.files:
                    dirty = before.digest != work.tree.digest
                    return before, Snapshot(work.tree, work.folder, replace(before.origin, dirty=dirty))
            now = self._as_it_is(work)
            return now, now

    def _as_it_is(self, work: WorkingTree) -> Snapshot:
        origin = work.origin
        if work.untracked is not None and (head := commit_of(work.folder, "HEAD")):
            dirty = self._cache_of(work.folder).recall(f"{head} {work.tree.digest}", lambda: is_dirty(work))
            origin = replace(origin, revision=head, dirty=dirty)
        return Snapshot(work.tree, work.folder, origin)

    def forget(self) -> None:
        """Has every file read afresh, after a digest turned out wrong."""
        with self._lock:
            for cache in self._caches.values():
                cache.forget()

    def _read(self, repo: Path) -> WorkingTree:
        if not repo.is_dir():
            problem = "is not a folder" if repo.exists() else "doesn't exist"
            raise SnapshotError(f"{repo} {problem}. Name the folder that holds the project.")
        return read_working_tree(str(repo.resolve()), self._cache_of, self._home)

    def _cache_of(self, folder: str) -> StatCache:
        with self._lock:
            cache = self._caches.pop(folder, None) or StatCache(folder, self._home / "stat-cache")
            self._caches[folder] = cache
            if len(self._caches) > _REMEMBERED_FOLDERS:
                del self._caches[next(iter(self._caches))]
            return cache


def _at(work: WorkingTree, base: str | ResolvedBase) -> Snapshot:
    revision, merge_base_of, unrelated_base = ResolvedBase(base) if isinstance(base, str) else base
    if work.untracked is None:
        raise SnapshotError(
            f"git doesn't track {work.folder}, so it has no revision {revision!r}. Omit the base."
        )
    scratch = Scratch()
    commit = commit_of(work.folder, revision)
    tree = work.tree.with_changes(undo_changes(work, commit or revision, scratch))
    origin = replace(work.origin, revision=commit, merge_base_of=merge_base_of, unrelated_base=unrelated_base)
    return Snapshot(tree, work.folder, origin, scratch)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SnapshotError(
            f"{error.filename or 'The repo'} can't be read: {error.strerror}. "
            "Mend that, or have git ignore it."
        ) from error
