"""Answers that are worked out once and kept in the data folder, for every thread and process that shares it."""

from __future__ import annotations

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from patchgate.tree import digest_of

T = TypeVar("T")

Agree = Callable[[str, Callable[[], bytes]], bytes]
"""Gives the first answer that any machine had for a key, and makes one only if there is none."""


def alone(key: str, make: Callable[[], bytes]) -> bytes:
    return make()


def agreed(
    folder: Path, agree: Agree, key: str, kind: type[T], make: Callable[[], T], *, afresh: bool = False
) -> T:
    """For a resolution, on which the machines of one service must not differ."""

    def ask() -> T:
        return msgspec.json.decode(agree(key, lambda: msgspec.json.encode(make())), type=kind)

    return kept(folder / "resolutions", key, kind, make if afresh else ask, afresh=afresh)


def key_of(*inputs: object) -> str:
    return digest_of(msgspec.json.encode(inputs, order="deterministic"))


def kept(folder: Path, key: str, kind: type[T], make: Callable[[], T], *, afresh: bool = False) -> T:
    with turn(folder, key) as path:
        if not afresh and (found := load(path, kind)) is not None:
            return found
        save(path, made := make())
        return made


@contextmanager
def turn(folder: Path, key: str) -> Iterator[Path]:
    """Yields the answer's file, which nobody else is then working on."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{key}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder / f"{key}.json"


def load(path: Path, kind: type[T]) -> T | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    return None


def save(path: Path, answer: object) -> None:
    aside = path.with_suffix(".part")
    aside.write_bytes(msgspec.json.encode(answer))
    aside.replace(path)
