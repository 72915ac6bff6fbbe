"""Reads the files that declare an environment, and remembers which, so that other trees can be compared."""

from __future__ import annotations

import posixpath
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from patchgate.tree import SYMLINK, Entry, Tree, digest_of
from patchgate_runner.blobs import Blobs
from patchgate_runner.faults import BadDependencies
from patchgate_runner.gate import MIB

_LARGEST = 32 * MIB
_MOST_FILES = 200
_MOST_LINKS = 16
_TELLING = re.compile(rb"version|require|major|minor|micro")


class Sources:
    def __init__(self, tree: Tree, blobs: Blobs) -> None:
        self.tree = tree
        self.blobs = blobs
        self.seen = Seen()

    def has(self, path: str) -> bool:
        entry = self.seen.whole[path] = self.tree.files.get(path)
        return entry is not None

    def text(self, path: str, links: int = 0) -> str:
        if not self.has(path):
            raise BadDependencies(
                f"the lock file {path!r} isn't in the repo. Correct its name, or see that git doesn't ignore it."
            )
        sizes = [entry.size for entry in self.seen.whole.values() if entry]
        if links > _MOST_LINKS or len(sizes) > _MOST_FILES or sum(sizes) > _LARGEST:
            raise BadDependencies(
                f"{path}: the files that declare dependencies may have {_LARGEST // MIB} MiB at most, "
                f"in {_MOST_FILES} files at most. Do links lead in a circle?"
            )
        entry = self.tree.files[path]
        text = self.blobs.read(entry.digest).decode("utf-8-sig", errors="replace")
        if entry.mode == SYMLINK:
            return self.text(posixpath.normpath(posixpath.join(posixpath.dirname(path), text)), links + 1)
        if "\0" in text:
            raise BadDependencies(
                f"{path} isn't UTF-8 text (PowerShell's `>` writes UTF-16). Save it as UTF-8."
            )
        return text

    def optional(self, path: str) -> str:
        return self.text(path) if self.has(path) else ""

    def toml(self, path: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise BadDependencies(f"{path} isn't valid TOML: {error}") from error

    def watch(self, gists: Mapping[str, str]) -> None:
        self.seen.in_part.update((path, (self.tree.files.get(path), gist)) for path, gist in gists.items())


class Seen:
    def __init__(self) -> None:
        self.whole: dict[str, Entry | None] = {}
        """None stands for a file that was looked for and is absent."""
        self.in_part: dict[str, tuple[Entry | None, str]] = {}

    def agrees_with(self, tree: Tree, blobs: Blobs) -> bool:
        """Whether `tree` declares the same as the one that was read."""
        files = tree.files
        return all(files.get(path) == entry for path, entry in self.whole.items()) and all(
            files.get(path) == entry or gist_of(path, tree, blobs) == gist
            for path, (entry, gist) in self.in_part.items()
        )


def gist_of(path: str, tree: Tree, blobs: Blobs) -> str:
    """A digest of what a build backend may have wanted from a file.

    Of a module that is the lines about versions and requirements. Else each edit to a package's `__init__.py`
    would have its metadata built again.
    """
    entry = tree.files.get(path)
    if entry is None or not path.endswith(".py"):
        return entry.digest if entry else ""
    content = blobs.read(entry.digest)
    if re.search(r"version|about|setup|build", path):
        return entry.digest
    return digest_of(b"\n".join(filter(_TELLING.search, content.lower().splitlines())))
