"""A tree while it is being changed, and the checks that keep it a tree."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from patchgate.tree import SYMLINK, Entry, Tree, digest_of
from patchgate_runner.patching.edits import Rejected

Read = Callable[[str], bytes]
"""Gives the content for a digest."""

MAX_NEW_BYTES = 512 << 20
"""For all the files that a patch writes: a small binary patch can unpack to any size."""


@dataclass(frozen=True, slots=True)
class Applied:
    changes: dict[str, Entry | None]
    contents: dict[str, bytes]
    """The new content, by digest. A file that is only moved, or given another mode, has none."""
    repairs: tuple[str, ...]

    def reader(self, read: Read) -> Read:
        return lambda digest: self.contents[digest] if digest in self.contents else read(digest)


class Draft:
    def __init__(self, tree: Tree, read: Read) -> None:
        self.tree = tree
        self.read = read
        self.changes: dict[str, Entry | None] = {}
        self.contents: dict[str, bytes] = {}
        self.repairs: list[str] = []
        self.room = MAX_NEW_BYTES

    def entry(self, path: str) -> Entry | None:
        return self.changes.get(path, self.tree.files.get(path))

    def content(self, entry: Entry) -> bytes:
        return self.contents[entry.digest] if entry.digest in self.contents else self.read(entry.digest)

    def namesakes(self, path: str) -> list[str]:
        """The tree's files with the same last name, in any folder."""
        return self._by_name.get(path.rpartition("/")[2], [])

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.tree.files:
            found.setdefault(path.rpartition("/")[2], []).append(path)
        return found

    def store(self, mode: str, content: bytes) -> Entry:
        self.room -= len(content)
        if self.room < 0:
            raise Rejected("too_large", f"the patch writes more than {MAX_NEW_BYTES >> 20} MiB of files")
        digest = digest_of(content)
        self.contents[digest] = content
        return Entry(mode, digest, len(content))

    def check_folders(self, path: str) -> None:
        for folder in _folders_of(path):
            if entry := self.entry(folder):
                kind = "symlink" if entry.mode == SYMLINK else "file"
                raise Rejected("unsafe_path", f"{path!r} would lie inside {folder!r}, which is a {kind}")

    def finish(self) -> Applied:
        changes = {
            path: new for path, new in sorted(self.changes.items()) if new != self.tree.files.get(path)
        }
        if not changes:
            raise Rejected("empty", "the patch changes nothing")
        added = {path for path in changes if path not in self.tree.files}
        for path in sorted(added):
            self.check_folders(path)
        if (
            added
            and (suspects := added & self.tree.folders)
            and (clashes := suspects & self.tree.with_changes(changes).folders)
        ):
            raise Rejected("unsafe_path", f"the patch creates the file {min(clashes)!r}, which is a folder")
        used = {entry.digest for entry in changes.values() if entry}
        contents = {digest: content for digest, content in self.contents.items() if digest in used}
        return Applied(changes, contents, tuple(self.repairs))


def _folders_of(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
