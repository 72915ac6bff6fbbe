"""Reads requirements, and files of them. What comes out is written afresh, so uv never sees a user's text."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from patchgate_runner.environment.allowed import URLS_VARIABLE, url_allowed
from patchgate_runner.faults import BadDependencies

HOW_TO_LOCK = "Write the lock again, or leave the hashes out and run `patchgate lock`."

_HASH_OPTION = re.compile(r"(?<!\s)\s+--hash(?:=|\s+)(\S*)")
_HASH = re.compile(r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")
_INCLUDE = re.compile(r"(?:-([rc])\s*|--(r)equirement(?:=|\s+)|--(c)onstraint(?:=|\s+))(\S+)")
_INDEX = re.compile(r"(?:-i|--index-url|--extra-index-url)[= ]\s*(\S+)")
_THE_PROJECT = re.compile(r"(?:(?:-e|--editable)[= ]?\s*)?(?:file:)?\./?(?:\[([\w, .-]*)\])?")
_NO_EFFECT = re.compile(
    r"--require-hashes|--prefer-binary|--pre|--only-binary[= ]\S+"
    r"|(-i|--index-url)[= ]\s*https://pypi\.(python\.)?org/simple/?"
)
_OPERATORS_CHOICE = "the runner's operator chooses where packages come from and how they are installed"


@dataclass(frozen=True, slots=True, order=True)
class Pin:
    name: str
    version: str
    hashes: tuple[str, ...]
    url: str = ""

    def __str__(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}=={self.version}"


@dataclass(slots=True)
class Needs:
    """What is asked for, as it applies to the platform that `markers` describes."""

    markers: Mapping[str, str]
    pins: dict[str, Pin] = field(default_factory=dict)
    """Installed as they are."""
    wanted: set[str] = field(default_factory=set)
    """Still to be resolved."""
    catalog: dict[str, Pin] = field(default_factory=dict)
    """The release to take of a package, should it be needed."""
    elsewhere: dict[str, str] = field(default_factory=dict)
    """Why a package can't be had, should it be needed."""
    constraints: set[str] = field(default_factory=set)
    indexes: set[str] = field(default_factory=set)
    extras: set[str] = field(default_factory=set)
    """The project's own."""

    def read(self, path: str, text_of: Callable[[str], str]) -> None:
        """Adds a requirements file, and those that it includes."""
        files = [(path, False)]
        for current, constrains in files:
            for number, line in _logical_lines(text_of(current)):
                if include := _INCLUDE.fullmatch(line):
                    included = posixpath.normpath(posixpath.join(posixpath.dirname(current), include[4]))
                    if (file := (included, constrains or "c" in include.groups()[:3])) not in files:
                        files.append(file)
                elif project := _THE_PROJECT.fullmatch(line):
                    self.extras.update(map(canonicalize_name, re.findall(r"[\w.-]+", project[1] or "")))
                elif (index := _INDEX.fullmatch(line)) and url_allowed(index[1]):
                    self.indexes.add(index[1])
                elif not _NO_EFFECT.fullmatch(line):
                    self.add(line, f"{current}, line {number}", constrains=constrains)

    def add(self, line: str, place: str, extra: str = "", *, constrains: bool = False) -> None:
        try:
            requirement = _requirement(line)
            if not self.applies(requirement.marker, extra):
                return
            text = _plain(requirement)
            if constrains:
                self.constraints.add(f"{canonicalize_name(requirement.name)}{requirement.specifier}")
            elif hashes := _HASH_OPTION.findall(line):
                self.pin(pin_of(requirement.name, _version(requirement), hashes, requirement.url or ""))
            else:
                self.wanted.add(text)
        except ValueError as error:
            raise BadDependencies(f"{place}: {error}") from error

    def pin(self, pin: Pin) -> None:
        earlier = self.pins.get(pin.name, pin)
        if Version(earlier.version) != Version(pin.version):
            raise ValueError(f"{pin} contradicts {earlier}. Keep one of them.")
        self.pins[pin.name] = Pin(
            pin.name, pin.version, tuple(sorted({*earlier.hashes, *pin.hashes})), pin.url
        )

    def applies(self, marker: Marker | None, extra: str = "") -> bool:
        try:
            return marker is None or marker.evaluate({**self.markers, "extra": extra})
        except (UndefinedComparison, UndefinedEnvironmentName, KeyError) as error:
            raise ValueError(f"the marker `{marker}` can't be evaluated: {error}") from error


def pin_of(name: str, version: str, hashes: Iterable[str], url: str = "") -> Pin:
    """Raises ValueError unless every part is safe to write into a requirements file."""
    name = canonicalize_name(name, validate=True)
    digests = tuple(sorted({digest.lower() for digest in hashes}))
    if not digests or not all(map(_HASH.fullmatch, digests)):
        raise ValueError(f"a hash of {name} isn't `sha256:` and 64 hexadecimal digits. {HOW_TO_LOCK}")
    return Pin(name, str(Version(version)), digests, url)


def name_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def render(pins: Iterable[Pin], gap: str = " ") -> str:
    return "".join(gap.join([str(pin), *(f"--hash={each}" for each in pin.hashes)]) + "\n" for pin in pins)


def parse_pins(text: str, place: str) -> tuple[Pin, ...]:
    """For text that `render` or uv wrote."""
    needs = Needs({})
    for number, line in _logical_lines(text):
        needs.add(line, f"{place}, line {number}")
    if needs.wanted:
        raise BadDependencies(f"{place}: {min(needs.wanted)} has no hash. {HOW_TO_LOCK}")
    return tuple(sorted(needs.pins.values()))


def refusal(name: str) -> str:
    return (
        f"{name} names a URL or a path, and {_OPERATORS_CHOICE}. Use a release from the package index, "
        f"or a wheel at an address that {URLS_VARIABLE} allows on the runner."
    )


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := " ".join(" ".join(parts).split()):
                yield number - len(parts) + 1, joined
            parts = []


def _requirement(line: str) -> Requirement:
    if line.startswith("--hash"):
        raise ValueError("this hash belongs to no requirement. End the line before it with a backslash.")
    if line.startswith("-"):
        hint = (
            f", or have the index listed in {URLS_VARIABLE} on the runner" if _INDEX.fullmatch(line) else ""
        )
        raise ValueError(
            f"the option {re.split('[= ]', line)[0][:40]!r} isn't allowed in a lock, since {_OPERATORS_CHOICE}. "
            f"Remove the line{hint}."
        )
    text = _HASH_OPTION.sub("", line)
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        if re.match(r"[./~]|[\w+]+://", text):
            raise ValueError(refusal("this line")) from error
        raise ValueError(f"{text[:100]!r} isn't of the form `name`, `name>=1.2` or `name==1.2`") from error


def _plain(requirement: Requirement) -> str:
    """Canonical names have no dot, so uv can't take one for a file's."""
    name: str = canonicalize_name(requirement.name)
    if requirement.url and not (requirement.url.endswith(".whl") and url_allowed(requirement.url)):
        raise ValueError(refusal(name))
    for each in requirement.specifier:
        Version(each.version.removesuffix(".*"))  # after `===`, any text parses
    if requirement.extras:
        name += f"[{','.join(sorted(map(canonicalize_name, requirement.extras)))}]"
    return f"{name} @ {requirement.url}" if requirement.url else f"{name}{requirement.specifier}"


def _version(requirement: Requirement) -> str:
    if requirement.url:
        return str(parse_wheel_filename(posixpath.basename(requirement.url))[1])
    exact = [each.version for each in requirement.specifier if each.operator in ("==", "===")]
    try:
        return str(Version(exact[0] if len(requirement.specifier) == 1 and exact else ""))
    except InvalidVersion as error:
        raise ValueError(
            f"{requirement.name} isn't pinned to one version with `==`, yet has a hash. {HOW_TO_LOCK}"
        ) from error
