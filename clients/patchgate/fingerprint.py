"""Identifies the installed code of Patchgate, which can change while `__version__` stays the same."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec

from patchgate.version import __version__

_PACKAGES = ("patchgate", "patchgate_runner", "patchgate_images")


@cache
def get_code_fingerprint() -> str:
    """Return the SHA-256 of the relative paths and contents of all files in the installed packages.

    The value doesn't depend on the install location or the interpreter. It is computed once per process, so a
    long-running process must call this at startup, before an upgrade can replace the files.
    """
    digest = hashlib.sha256()
    for relative_path, path in sorted(_list_installed_files()):
        with open(path, "rb", buffering=0) as file:
            content = file.readall()
        digest.update(b"%s\0%d\0" % (os.fsencode(relative_path), len(content)))
        digest.update(content)
    return digest.hexdigest()


def get_build_version() -> str:
    """Return the version with the fingerprint as its local part, such as `0.2.0+5529265144924fdd`."""
    return f"{__version__}+{get_code_fingerprint()[:16]}"


def compute_stat_signature() -> str:
    """Return a hash of the installed files' inode numbers, sizes and timestamps, without reading the files.

    Equal signatures imply equal fingerprints. The converse is false: a copy or a reinstall changes the signature.
    """
    entries = []
    for relative_path, path in _list_installed_files():
        status = os.stat(path)
        entries.append((relative_path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hashlib.sha256(ascii(sorted(entries)).encode()).hexdigest()


def _list_installed_files() -> Iterator[tuple[str, str]]:
    """Yield (relative path, absolute path) pairs. A client-only install has only the first package."""
    for package in _PACKAGES:
        if (spec := find_spec(package)) and spec.origin:
            yield from _list_files(os.path.dirname(spec.origin), package)


def _list_files(directory: str, prefix: str) -> Iterator[tuple[str, str]]:
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__pycache__":
                continue
            if entry.is_dir():
                yield from _list_files(entry.path, f"{prefix}/{entry.name}")
            elif entry.is_file():
                yield f"{prefix}/{entry.name}", entry.path
