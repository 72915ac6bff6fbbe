"""A repo's files as a map from path to mode and digest, and the listing that blobs.proto defines."""

from __future__ import annotations

import bisect
import hashlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

FILE = "100644"
EXECUTABLE = "100755"
SYMLINK = "120000"

_FEW_CHANGES = 500
_UNSAFE_NAMES = frozenset(("", ".", "..", ".git"))
_RECORD = re.compile(r"(100644|100755|120000) ([0-9a-f]{64}) ([0-9]{1,15}) (.+)", re.DOTALL)


class Entry(NamedTuple):
    mode: str
    digest: str
    size: int


Changes = Mapping[str, Entry | None]
"""What differs from a tree: each path's new entry, or None where the file is gone."""


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_safe(path: str) -> bool:
    """Whether a path names a file inside the repo and outside git's own folder, at a sane length and depth."""
    parts = path.lower().split("/")
    return (
        "\0" not in path
        and len(path) <= 1000
        and len(parts) <= 100
        and _UNSAFE_NAMES.isdisjoint(parts)
        and (
            len(encoded := path.encode(errors="replace")) <= 255 or max(map(len, encoded.split(b"/"))) <= 255
        )
    )


class Tree:
    """Never changed once made."""

    _nearby: tuple[bytes, frozenset[str]] | None = None
    """Another tree's listing, and the few paths at which this one differs."""

    def __init__(self, files: Mapping[str, Entry]) -> None:
        self.files = files

    @classmethod
    def parse(cls, listing: bytes) -> Tree:
        """Reads an untrusted listing. Raises ValueError unless every file can be written safely."""
        files = {}
        for record in listing.decode().split("\0")[:-1]:
            match = _RECORD.fullmatch(record)
            if not match:
                raise ValueError(f"the snapshot has a malformed record: {record[:200]!r}")
            mode, digest, size, path = match.groups()
            if not is_safe(path):
                raise ValueError(
                    f"the snapshot has an unsafe path: {path[:200]!r} leaves the repo, enters .git or is too long"
                )
            files[path] = Entry(mode, digest, int(size))
        tree = cls(files)
        if clashes := tree.folders & files.keys():
            raise ValueError(f"the snapshot has {min(clashes)!r} both as a file and as a folder")
        if tree.listing != listing:
            raise ValueError(
                "the snapshot's records must be sorted by path, each once, each ended by a zero byte"
            )
        return tree

    @cached_property
    def listing(self) -> bytes:
        if self._nearby is None:
            return _records(sorted(self.files.items()))
        other, paths = self._nearby
        pieces: list[bytes] = []
        copied = 0
        for path in sorted(paths):
            start, end = _span(other, path.encode())
            entry = self.files.get(path)
            pieces += (other[copied:start], _records([(path, entry)] if entry else []))
            copied = end
        return b"".join([*pieces, other[copied:]])

    @cached_property
    def digest(self) -> str:
        return digest_of(self.listing)

    @cached_property
    def folders(self) -> frozenset[str]:
        found: set[str] = set()
        for path in self.files:
            while (path := path.rpartition("/")[0]) and path not in found:
                found.add(path)
        return frozenset(found)

    def with_changes(self, changes: Changes) -> Tree:
        if not changes:
            return self
        files = dict(self.files)
        for path, entry in changes.items():
            if entry is None:
                files.pop(path, None)
            else:
                files[path] = entry
        tree = Tree(files)
        nearby = (self.listing, frozenset[str]()) if "listing" in vars(self) else self._nearby
        if nearby and len(nearby[1]) + len(changes) <= _FEW_CHANGES:
            tree._nearby = nearby[0], nearby[1].union(changes)
        return tree

    def changes_to(self, other: Tree) -> dict[str, Entry | None]:
        changes: dict[str, Entry | None] = dict.fromkeys(self.files.keys() - other.files.keys())
        changes.update((path, entry) for path, entry in other.files.items() if self.files.get(path) != entry)
        return dict(sorted(changes.items()))


def _records(files: Iterable[tuple[str, Entry]]) -> bytes:
    return "".join([f"{mode} {digest} {size} {path}\0" for path, (mode, digest, size) in files]).encode()


def _span(listing: bytes, path: bytes) -> tuple[int, int]:
    """Where a path's record starts and ends in a listing, or would start if it had one."""

    def path_at(offset: int) -> bytes:
        return listing[listing.rfind(b"\0", 0, offset) + 1 : listing.index(b"\0", offset)].split(b" ", 3)[3]

    offsets = range(len(listing))
    return bisect.bisect_left(offsets, path, key=path_at), bisect.bisect_right(offsets, path, key=path_at)
