"""Reads what --patch names: files, standard input, folders and JSON Lines."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple, TypeVar

import click

from patchgate.errors import InvalidRequest
from patchgate.printable import printable

F = TypeVar("F", bound=Callable[..., Any])

_LONGEST_LABEL = 1000
_BOM = b"\xef\xbb\xbf"
_RECORD = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{(?:.*"(?:model_)?patch"|(?s:.{0,2000})"model_patch")\s*:'
)


class Source(NamedTuple):
    label: str
    read: Callable[[], bytes]
    """Put off, so that a folder of patches is never in memory all at once."""


def patch_options(help: str) -> Callable[[F], F]:
    patch = click.option("--patch", "patches", multiple=True, metavar="FILE", help=help)
    target = click.option(
        "--patch-target",
        metavar="PATH",
        help="The repo's file that the patch is for, if it names none. Bare content replaces that file.",
    )
    base = click.option(
        "--patch-base", metavar="REV", help="The older revision that the patch was written against."
    )
    return lambda command: patch(target(base(command)))


def read_patches(names: Sequence[str]) -> Source | list[Source] | None:
    """A list means a batch, even of one."""
    if names.count("-") > 1:
        raise InvalidRequest("Standard input can be read only once. Give `--patch -` once.")
    found = [_named(name) for name in names]
    if len(found) < 2:
        return found[0] if found else None
    return [
        source._replace(label=source.label or "-")
        for item in found
        for source in (item if isinstance(item, list) else [item])
    ]


def _named(name: str) -> Source | list[Source]:
    if name != "-" and os.path.isdir(name):
        sources = list(_folder(name))
    else:
        with _opened(name) as file:
            text = _limited(file)
            if not (name.lower().endswith((".jsonl", ".ndjson")) or _RECORD.match(text)):
                return Source("" if name == "-" else printable(name, one_line=True), lambda: text)
            sources = list(_records(name, text + file.read()))
    if not sources:
        raise InvalidRequest(f"{name} holds no patches.")
    return sources


def _folder(folder: str) -> Iterator[Source]:
    for name in sorted(os.listdir(folder)):
        if not name.startswith(".") and os.path.isfile(path := os.path.join(folder, name)):
            if name.lower().endswith((".jsonl", ".ndjson")):
                with _opened(path) as file:
                    yield from _records(path, file.read())
            else:
                yield Source(printable(path, one_line=True), partial(_read, path))


def _records(name: str, text: bytes) -> Iterator[Source]:
    import json

    for number, line in enumerate(text.removeprefix(_BOM).split(b"\n"), 1):
        if not line.strip():
            continue
        where = f"{name}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InvalidRequest(f"{where} isn't JSON: {error}. Write one object a line, in UTF-8.") from None
        if not isinstance(record, dict) or not record.keys() & {"patch", "model_patch"}:
            raise InvalidRequest(f'{where} must be one object, with "patch" or "model_patch".')
        # In SWE-bench's own data "patch" is the reference answer, so the model's goes first.
        patch = record.get("model_patch", record.get("patch"))
        if not isinstance(patch, str | None):
            raise InvalidRequest(f"{where}: the patch must be a string or null.")
        label = next((record[key] for key in ("id", "instance_id") if record.get(key) is not None), where)
        content = partial((patch or "").encode, errors="surrogatepass")
        yield Source(printable(str(label), one_line=True)[:_LONGEST_LABEL], content)


def _read(name: str) -> bytes:
    with _opened(name) as file:
        return _limited(file)


def _limited(file: BinaryIO) -> bytes:
    """One byte too many is enough to have the patch rejected."""
    from patchgate.patch import MAX_PATCH_BYTES

    return file.read(MAX_PATCH_BYTES + 1)


@contextmanager
def _opened(name: str) -> Iterator[BinaryIO]:
    try:
        if name == "-":
            yield sys.stdin.buffer
        else:
            with open(name, "rb") as file:
                yield file
    except OSError as error:
        raise InvalidRequest(f"The patch {name} can't be read: {error.strerror}.") from None
