"""The change to judge. The fields are those of patch.proto."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from patchgate.errors import InvalidRequest
from patchgate.results import Reason

MAX_PATCH_BYTES = 16 << 20

GivenPatch = str | bytes | Mapping[str, str | bytes | None]
"""A patch's text, or each path's new content, where None deletes the file."""


@dataclass(frozen=True, slots=True)
class WholeFile:
    path: str
    content: bytes | None = None


@dataclass(frozen=True, slots=True)
class Patch:
    text: bytes = b""
    tree: str = ""
    target: str = ""
    files: tuple[WholeFile, ...] = ()
    base: str = ""
    too_large: bool = False

    @property
    def size(self) -> int:
        return len(self.text) + sum(len(file.path) + len(file.content or b"") for file in self.files)


@dataclass(frozen=True, slots=True)
class Diff:
    text: bytes = b""
    repairs: tuple[str, ...] = ()
    rejection: Reason | None = None


def patch_of(given: GivenPatch, target: str | os.PathLike[str] | None, base: str) -> Patch:
    if not isinstance(given, Mapping):
        patch = Patch(text=_encoded(given), target=_path(target or ""), base=base)
    elif target:
        raise InvalidRequest("A map of files names its own paths. Leave out the patch target.")
    else:
        files = (
            WholeFile(_path(path), None if new is None else _encoded(new)) for path, new in given.items()
        )
        patch = Patch(files=tuple(files), base=base)
    return Patch(too_large=True) if patch.size > MAX_PATCH_BYTES else patch


def _path(path: str | os.PathLike[str]) -> str:
    try:
        return os.fspath(path).encode().decode()
    except UnicodeEncodeError:
        raise InvalidRequest(f"The path {path!r} isn't UTF-8. Rename the file.") from None


def _encoded(text: str | bytes) -> bytes:
    if isinstance(text, bytes):
        return text
    if not isinstance(text, str):
        raise TypeError(f"a patch's text must be str or bytes, not {type(text).__name__}")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise InvalidRequest(f"The patch is not valid text: {error}") from None
