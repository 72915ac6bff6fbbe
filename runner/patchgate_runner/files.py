"""A tree together with its contents."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass

from patchgate.tree import SYMLINK, Changes, Tree
from patchgate_runner.blobs import Blobs

_MAX_LINKS = 16


@dataclass(frozen=True, slots=True)
class Files:
    tree: Tree
    blobs: Blobs

    def with_changes(self, changes: Changes) -> Files:
        return Files(self.tree.with_changes(changes), self.blobs)

    def resolve(self, path: str) -> str:
        """Follows symbolic links, as far as they stay in the tree."""
        path = posixpath.normpath(path)
        for _ in range(_MAX_LINKS):
            parts = path.split("/")
            for depth in range(1, len(parts) + 1):
                entry = self.tree.files.get("/".join(parts[:depth]))
                if entry and entry.mode == SYMLINK:
                    target = self.blobs.read(entry.digest).decode(errors="replace")
                    path = posixpath.normpath(posixpath.join(*parts[: depth - 1], target, *parts[depth:]))
                    break
            else:
                break
        return path

    def has(self, path: str) -> bool:
        path = self.resolve(path)
        return path in self.tree.files or path in self.tree.folders

    def read(self, path: str) -> bytes | None:
        entry = self.tree.files.get(self.resolve(path))
        return self.blobs.read(entry.digest) if entry else None

    def under(self, folder: str) -> list[str]:
        prefix = "" if folder == "." else folder + "/"
        return sorted(path for path in self.tree.files if path.startswith(prefix))
