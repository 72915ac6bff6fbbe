"""Makes the project itself look installed, while its code is still imported from the tree under test.

Its backend builds it once, and the wheel is compared with the tree. What is learnt is kept until one of the
files changes that the backend read for the metadata.
"""

from __future__ import annotations

import configparser
import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from email.parser import HeaderParser
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from patchgate.tree import is_safe
from patchgate_runner.environment import kept, pyproject
from patchgate_runner.environment.declarations import Metadata
from patchgate_runner.environment.lockfile import Resolution
from patchgate_runner.environment.pyproject import Pyproject
from patchgate_runner.environment.sources import Sources, gist_of
from patchgate_runner.environment.target import Target
from patchgate_runner.environment.workshop import BuildFailed

_PROSE = re.compile(
    r"(?i).*\.(md|rst)|(.*/)?(readme|licen[cs]e|copying|notice|authors|change|history|news)[^/]*(?<!\.py)"
)
_ENTRY_POINT = re.compile(r"([\w.]+)\s*:\s*([\w.]+)(\s*\[.*\])?")
_SCRIPT_NAME = re.compile(r"\w[\w.+-]*")
_VERSIONS_KEPT = 32
_PLUGINS = "pytest11"


@dataclass(frozen=True, slots=True)
class _Answer:
    """What backend.py says. It is the project's own word, so it is checked."""

    metadata: str
    entry_points: str
    top_level: tuple[str, ...]
    roots: tuple[str, ...]
    generated: dict[str, str]
    scripts: dict[str, str]
    incomplete: bool
    watched: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Project:
    name: str
    version: str
    requires_python: str
    declared: Metadata
    metadata: str
    entry_points: dict[str, dict[str, str]]
    top_level: tuple[str, ...]
    roots: tuple[str, ...]
    """The folders of the tree that its modules are imported from."""
    generated: dict[str, str]
    """Version files, by their path in the tree."""
    scripts: dict[str, str]
    """The tree's file behind each script that isn't an entry point."""
    incomplete: bool
    """Whether the build makes more than version files."""
    watched: dict[str, str]
    tools: Resolution

    @property
    def plugins(self) -> dict[str, str]:
        return self.entry_points.get(_PLUGINS, {})

    def with_plugins(self, plugins: dict[str, str]) -> Project:
        return replace(self, entry_points=self.entry_points | {_PLUGINS: plugins})

    def files(self, target: Target) -> dict[str, str]:
        """Its metadata, by path in the image."""
        sections = (
            f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
            for group, entries in sorted(self.entry_points.items())
            if entries
        )
        files = {
            "METADATA": self.metadata,
            "entry_points.txt": "\n".join(sections),
            "top_level.txt": "".join(f"{name}\n" for name in self.top_level),
        }
        folder = f"{self.name.replace('-', '_')}-{self.version}.dist-info"
        files["RECORD"] = "".join(f"{folder}/{name},,\n" for name in [*files, "RECORD"])
        return {f"{target.site}/{folder}/{name}": text for name, text in files.items()}

    def programs(self, python: str) -> dict[str, str]:
        """Its scripts, by name."""
        programs = {
            name: f'#!/bin/sh\nexec {python if path.endswith(".py") else ""} {shlex.quote(f"/work/{path}")} "$@"\n'
            for name, path in self.scripts.items()
        }
        for group in ("console_scripts", "gui_scripts"):
            for name, value in self.entry_points.get(group, {}).items():
                if found := _ENTRY_POINT.fullmatch(value):
                    start = f"from {found[1]} import {found[2].partition('.')[0]}"
                    run = f'if __name__ == "__main__":\n    sys.exit({found[2]}())'
                    programs[name] = f"#!{python}\nimport sys\n{start}\n{run}\n"
        return {name: text for name, text in programs.items() if _SCRIPT_NAME.fullmatch(name)}


def is_project(sources: Sources, static: Pyproject) -> bool:
    named = re.search(r"(?ms)^\[metadata\][^\[]*^name\s*[=:]", sources.optional("setup.cfg"))
    return bool(static.packaged or named or re.search(r"setuptools|distutils", sources.optional("setup.py")))


def describe(
    sources: Sources,
    folder: Path,
    inputs: Collection[object],
    build: Callable[[], tuple[bytes, Resolution]],
    afresh: bool,
) -> Project:
    """`inputs` is all else that the answer depends on. Raises BuildFailed."""
    own = [sources.optional(path) for path in ("setup.py", "setup.cfg", "hatch.toml")]
    with kept.turn(folder / "projects", kept.key_of(own, inputs)) as path:
        known = [] if afresh else kept.load(path, list[Project]) or []
        for project in known:
            if all(
                gist_of(file, sources.tree, sources.blobs) == gist for file, gist in project.watched.items()
            ):
                break
        else:
            project = _checked(*build(), sources)
            kept.save(path, [project, *known][:_VERSIONS_KEPT])
    sources.watch(project.watched)
    return project


def _checked(printed: bytes, tools: Resolution, sources: Sources) -> Project:
    points = configparser.ConfigParser(delimiters="=", interpolation=None, default_section="\0")
    points.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        answer = msgspec.json.decode(printed, type=_Answer)
        points.read_string(answer.entry_points)
        fields = HeaderParser().parsestr(answer.metadata)
        name = canonicalize_name(fields.get("Name", ""), validate=True)
    except (ValueError, configparser.Error) as error:
        raise BuildFailed(f"the build backend's metadata can't be read: {error}") from error
    version = fields.get("Version", "")
    paths = [*filter(None, answer.roots), *answer.generated, *answer.scripts.values()]
    words = [text for group in points.sections() for pair in points[group].items() for text in pair]
    if not re.fullmatch(r"[\w.+!]+", version) or not all(map(is_safe, paths)) or "\n" in "".join(words):
        raise BuildFailed("the build backend gave a version, a path or an entry point that isn't valid")
    requires = tuple(" ".join(each.split()) for each in fields.get_all("Requires-Dist", []))
    watched = (path for path in answer.watched if path != pyproject.PATH and not _PROSE.fullmatch(path))
    return Project(
        name,
        version,
        fields.get("Requires-Python", ""),
        Metadata(name, requires, tuple(map(canonicalize_name, fields.get_all("Provides-Extra", [])))),
        answer.metadata,
        {group: dict(points[group]) for group in points.sections()},
        answer.top_level,
        tuple(root for root in answer.roots if ":" not in root),
        answer.generated,
        answer.scripts,
        answer.incomplete,
        {path: gist_of(path, sources.tree, sources.blobs) for path in watched},
        tools,
    )
