"""Recognizes the binary caches that tools leave in a working tree, whose content a patch may omit."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from patchgate.tree import Tree, is_safe
from patchgate_runner.patching import names
from patchgate_runner.patching.cursor import Cursor

_CACHE_DIRECTORIES = frozenset(
    {".hypothesis", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox"}
)
_DESKTOP_FILES = frozenset({".DS_Store", "Thumbs.db"})
_UNTRACKED_CACHE_NAME = re.compile(r"\.coverage(?:\..+)?|\.testmondata(?:-\w+)?|\..+\.sw[op]")
_SOURCE_SUFFIXES = {".pyc": (".py",), ".pyo": (".py",), ".class": (".java",), ".o": (".c", ".cc", ".cpp")}
_BINARY_STUB = re.compile(rb"Binary files (.{1,4096}?) and (.{1,4096}) differ\r?$")
_ONLY_IN_STUB = re.compile(rb"Only in (\S+): (\S+)\r?$")


def is_cache_path(path: str, tree: Tree) -> bool:
    """Whether `path` is regenerated or unused, so that dropping a change to it can't affect a test.

    A compiled file that the repo tracks may be a fixture or the only copy of a module, so it needs more evidence.
    """
    if not is_safe(path):
        return False
    file, is_tracked = PurePosixPath(path), path in tree.files
    if not _CACHE_DIRECTORIES.isdisjoint(file.parts) or file.name in _DESKTOP_FILES:
        return not is_tracked or {"fixtures", "testdata"}.isdisjoint(file.parts)
    if "__pycache__" in file.parts:
        return not is_tracked or str(file.parent.parent / f"{file.name.partition('.')[0]}.py") in tree.files
    sources = (str(file.with_suffix(suffix)) for suffix in _SOURCE_SUFFIXES.get(file.suffix, ()))
    has_source = not tree.files.keys().isdisjoint(sources)
    return not is_tracked and (has_source or bool(_UNTRACKED_CACHE_NAME.fullmatch(file.name)))


def drop_stub(cursor: Cursor, paths: list[str]) -> None:
    """Skip the stub at `cursor` and record the repair. Raise Rejected unless all its `paths` are caches."""
    if not paths or not all(is_cache_path(path, cursor.tree) for path in paths):
        raise cursor.malformed("the content is left out. Make the patch with `git diff --binary`")
    cursor.repairs.append(f"the change to the cache file {paths[-1]!r} has no content, and was dropped")
    cursor.has_dropped_stub = True
    cursor.at += 1


def parse_stub(line: bytes, tree: Tree) -> list[str]:
    """Return the paths in a 'Binary files A and B differ' or 'Only in A: B' line. Other lines have none."""
    if match := _BINARY_STUB.match(line):
        old, new = (None if name == b"/dev/null" else names.decoded(name) for name in match.groups())
        return [path for path in names.without_prefixes(old, new, tree) if path] or ["/dev/null"]
    if match := _ONLY_IN_STUB.match(line):
        # The first component is one of the two directories that were compared.
        directory = names.decoded(match[1]).partition("/")[2]
        return [str(PurePosixPath(directory, names.decoded(match[2])))]
    return []
