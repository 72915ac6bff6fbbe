"""Decides whether a project's tests need the repo's root on the import path.

An install of a project that keeps its packages in `src/` doesn't make the root importable. If the sandbox did, a
patch that adds `from src.package import name` would pass there and fail for every user.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from patchgate_runner.environment import backends
from patchgate_runner.files import Files

_SCANNED_SUFFIXES = (".py", ".sh", ".ini", ".cfg", ".toml", "Makefile")


@lru_cache(maxsize=8)
def has_root_imports(files: Files) -> bool:
    """Whether code or settings may import a module or package at the repo's root."""
    paths = files.tree.files
    names = {path.partition("/")[0].removesuffix(".py") for path in paths if path.endswith(".py")}
    name = f"(?:{'|'.join(sorted(re.escape(each) for each in names if each.isidentifier())) or '(?!)'})"
    # An import statement or call, an option such as `-p name`, or a setting that names a module.
    imported = re.compile(
        r"(?m)(?:^[ \t]*(?:from|import)[ \t]+(?:[\w.]+,[ ]*)*|-[mp][ ]?"
        r"""|(?:import_module|__import__|importorskip)\(['"]|(?i:settings_module)['"]?[ =]+['"]?)"""
        rf"{name}\b(?![/-])".encode()
    )
    # In code, also a dotted name in a string, such as a mock's target.
    quoted = re.compile(rf"""['"]{name}\.(?!py\b)[A-Za-z_]""".encode())
    contents = ((path, files.read(path) or b"") for path in paths if path.endswith(_SCANNED_SUFFIXES))
    return any(
        imported.search(text) or (path.endswith(".py") and quoted.search(text)) for path, text in contents
    )


def list_import_directories(roots: Iterable[str], *, is_built: bool) -> list[str]:
    """Returns the paths, in a container, of the tree's import `roots` and of the project's build output."""
    return [f"/work/{root}".rstrip("/") for root in roots] + [backends.ELSEWHERE] * is_built
