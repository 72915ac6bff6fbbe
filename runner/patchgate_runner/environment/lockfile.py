"""patchgate.lock: all that an environment holds, by hash."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from patchgate_runner.environment.downloads import LockedFile
from patchgate_runner.environment.requirements import Pin, parse_pins, render
from patchgate_runner.environment.sources import Sources
from patchgate_runner.faults import BadDependencies

PATH = "patchgate.lock"

_GAP = " \\\n    "


@dataclass(frozen=True, slots=True)
class Resolution:
    asked: str
    """A digest of the requirements that these pins answer."""
    pins: tuple[Pin, ...]


@dataclass(frozen=True, slots=True)
class Lock:
    base: str = ""
    """The gate's `base`; empty for the default."""
    digest: str = ""
    debian: tuple[tuple[str, str], ...] = ()
    """The file name and hash of each package that is added to the base."""
    tests: Resolution | None = None
    build: Resolution | None = None

    @property
    def text(self) -> str:
        text = (
            "# Written by `patchgate lock`. Commit it, and run that again when the dependencies change.\n\n"
        )
        text += f"[base]\nname = {json.dumps(self.base)}\ndigest = {json.dumps(self.digest)}\n"
        if self.debian:
            text += "\n[debian]\n" + "".join(f'"{name}" = "{digest}"\n' for name, digest in self.debian)
        for title, found in (("tests", self.tests), ("build", self.build)):
            if found:
                text += (
                    f"\n[{title}]\nasked = \"{found.asked}\"\npackages = '''\n{render(found.pins, _GAP)}'''\n"
                )
        return text


class _Base(msgspec.Struct):
    name: str
    digest: str


class _Section(msgspec.Struct):
    asked: str
    packages: str


class _File(msgspec.Struct, forbid_unknown_fields=True):
    base: _Base
    tests: _Section
    debian: dict[str, str] = {}
    build: _Section | None = None


def read(sources: Sources) -> Lock:
    if not sources.has(PATH):
        return Lock()
    try:
        file = msgspec.convert(sources.toml(PATH), _File)
    except (msgspec.ValidationError, BadDependencies) as error:
        raise BadDependencies(f"{PATH} is damaged: {error}. Delete it and run `patchgate lock`.") from error
    tests, build = (
        Resolution(section.asked, parse_pins(section.packages, f"{PATH}, [{title}]")) if section else None
        for title, section in (("tests", file.tests), ("build", file.build))
    )
    return Lock(file.base.name, file.base.digest, tuple(sorted(file.debian.items())), tests, build)


def listing(packages: Sequence[LockedFile]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((posixpath.basename(each.path), f"sha256:{each.sha256}") for each in packages))
