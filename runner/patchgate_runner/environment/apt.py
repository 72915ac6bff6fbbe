"""Works out which Debian packages to add to the base, from the package index that the base's lock names.

The index is locked by hash too, so the answer is the same on every host, and no host needs apt.
"""

from __future__ import annotations

import difflib
import lzma
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from patchgate_runner.environment.downloads import LockedFile
from patchgate_runner.faults import BadDependencies

_FIELD = re.compile(
    r"^(Package|Version|Pre-Depends|Depends|Provides|Priority|Filename|Size|SHA256): (.*)", re.M
)
_RELATION = re.compile(r"([^\s:(,|]+)(?::\w+)?\s*(?:\(([<=>]+)\s*([^)]+)\))?")
_OPERATORS = {"<<": (-1,), "<=": (-1, 0), "=": (0,), ">=": (0, 1), ">>": (1,)}

_Relation = tuple[str, str, str]
"""A name, an operator and a version. The last two may be empty."""


@dataclass(frozen=True, slots=True)
class _Package:
    name: str
    needs: str
    optional: bool
    file: LockedFile

    def choices(self) -> Iterator[list[_Relation]]:
        return (found for part in self.needs.split(",") if (found := _RELATION.findall(part)))


class Archive:
    def __init__(self, index: bytes) -> None:
        """`index` is the content of Packages.xz."""
        self._offers: dict[str, list[tuple[str, _Package]]] = defaultdict(list)
        for paragraph in lzma.decompress(index).decode().strip().split("\n\n"):
            fields = dict(_FIELD.findall(paragraph))
            package = _Package(
                fields["Package"],
                f"{fields.get('Pre-Depends', '')},{fields.get('Depends', '')}",
                fields.get("Priority") not in ("required", "important", "standard"),
                LockedFile(fields["Filename"], fields["SHA256"], int(fields["Size"])),
            )
            self._offers[package.name].insert(0, (fields["Version"], package))
            for name, _, version in _RELATION.findall(fields.get("Provides", "")):
                self._offers[name].append((version, package))

    def resolve(self, names: Sequence[str], installed: Iterable[str]) -> list[LockedFile]:
        """What must be added, each package after those it needs. Recommended packages are left out."""
        have = set(installed)
        files: list[LockedFile] = []

        def add(choice: list[_Relation]) -> None:
            fitting = [package for relation in choice for package in self._meeting(relation)]
            if not fitting:
                raise BadDependencies(f"Debian's {choice[0][0]} can't be installed in this base.")
            if have.isdisjoint(package.name for package in fitting) and preferred.isdisjoint(
                package.name for package in fitting[1:]
            ):
                take(fitting[0])

        def take(package: _Package) -> None:
            if package.name not in have:
                have.add(package.name)
                for choice in sorted(package.choices(), key=len):
                    add(choice)
                files.append(package.file)

        asked = [self._named(name) for name in sorted(names)]
        preferred = {package.name for package in asked}
        for package in asked:
            take(package)
        return files

    def up_to_date(self, installed: Mapping[str, str]) -> list[str]:
        """The others are replaced when they are needed, since a -dev package wants its library's very version."""
        return [
            name
            for name, version in installed.items()
            if not any(package.name == name for package in self._meeting((name, ">>", version)))
        ]

    def _named(self, name: str) -> _Package:
        found = self._meeting((name, "", ""))
        if found and (found[0].name == name or len(found) == 1):
            return found[0]
        near = [package.name for package in found[:5]] or difflib.get_close_matches(
            name, self._offers, 3, 0.8
        )
        hint = f"Did you mean {' or '.join(near)}?" if near else "Look its name up on packages.debian.org."
        raise BadDependencies(f"`apt` names {name!r}, and Debian 12 has no such package in main. {hint}")

    def _meeting(self, relation: _Relation) -> list[_Package]:
        name, operator, wanted = relation
        found = [
            package
            for version, package in self._offers.get(name, ())
            if not operator or (version and compare(version, wanted) in _OPERATORS[operator])
        ]
        return sorted(found, key=lambda package: (package.name != name, package.optional))


def compare(left: str, right: str) -> int:
    """The order of two Debian versions: -1, 0 or 1."""
    for ours, theirs in zip(_parts(left), _parts(right), strict=True):
        for one, other in zip_longest(_runs(ours), _runs(theirs), fillvalue=([0], 0)):
            if one != other:
                return -1 if one < other else 1
    return 0


def _parts(version: str) -> tuple[str, str, str]:
    epoch, _, rest = version.partition(":") if ":" in version else ("", "", version)
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")
    return epoch, upstream, revision


def _runs(part: str) -> list[tuple[list[int], int]]:
    """A tilde sorts before the end of a text, and letters before other signs."""
    return [
        ([*(-1 if c == "~" else ord(c) + 256 * (not c.isalpha()) for c in text), 0], int(number or 0))
        for text, number in re.findall(r"(\D*)(\d*)", part)
    ]
