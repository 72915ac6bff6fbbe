"""What pyproject.toml says of a project, read without running anything."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import Version

from patchgate_runner.environment.sources import Sources
from patchgate_runner.faults import BadDependencies

PATH = "pyproject.toml"

_NOT_FOR_BUILDING = {"pytest", "coverage", "ruff", "mypy", "pyright", "black", "isort", "pylint", "tox"}


class BuildSystem(msgspec.Struct, frozen=True, rename="kebab"):
    requires: tuple[str, ...] = ("setuptools",)
    build_backend: str = "setuptools.build_meta:__legacy__"
    backend_path: tuple[str, ...] = ()


_POETRY_CORE = BuildSystem(("poetry-core",), "poetry.core.masonry.api")


class _Project(msgspec.Struct, rename="kebab"):
    name: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}


class _File(msgspec.Struct, rename="kebab"):
    build_system: BuildSystem = BuildSystem()
    project: _Project = msgspec.field(default_factory=_Project)
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class Pyproject:
    name: str = ""
    requires_python: str = ""
    dependencies: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    build: BuildSystem = field(default_factory=BuildSystem)
    packaged: bool = False
    for_building: str = ""
    """The file, less what can't bear on a build."""
    addopts: str = ""


def read(sources: Sources) -> Pyproject:
    if not sources.has(PATH):
        return Pyproject()
    table = sources.toml(PATH)
    try:
        file = msgspec.convert(table, _File)
        poetry, uv = file.tool.get("poetry", {}), file.tool.get("uv", {})
        listed = {canonicalize_name(name): each for name, each in file.dependency_groups.items()}
        groups: dict[str, list[str]] = {name: _group(name, listed) for name in listed}
        others = {
            name: _poetry(each.get("dependencies", {})) for name, each in poetry.get("group", {}).items()
        }
        for name, lines in (
            *others.items(),
            ("dev", _poetry(poetry.get("dev-dependencies", {}))),
            ("dev", msgspec.convert(uv.get("dev-dependencies", []), list[str])),
        ):
            if lines:
                groups[name] = [*groups.get(name, ()), *lines]
        dependencies = file.project.dependencies or _poetry(poetry.get("dependencies", {}))
        python = required_python(table)
        settings = file.tool.get("pytest", {})
        addopts = msgspec.convert(settings.get("ini_options", settings).get("addopts", ""), str | list[str])
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise BadDependencies(f"{PATH} has a wrong or missing value: {error}") from error
    tools = {name: each for name, each in file.tool.items() if name not in _NOT_FOR_BUILDING}
    name = file.project.name or str(poetry.get("name", ""))
    has_backend = "build-system" in table
    # uv never builds a project that names no backend, so setuptools may well be unable to.
    is_uvs_application = not has_backend and (bool(uv) or sources.has("uv.lock"))
    return Pyproject(
        canonicalize_name(name),
        python,
        dependencies,
        {canonicalize_name(name): each for name, each in file.project.optional_dependencies.items()},
        groups,
        _POETRY_CORE if "name" in poetry and not has_backend else file.build_system,
        bool(name and poetry.get("package-mode", True) and uv.get("package", not is_uvs_application)),
        repr(table | {"tool": tools, "dependency-groups": None}),
        addopts if isinstance(addopts, str) else " ".join(addopts),
    )


def required_python(table: dict[str, Any]) -> str:
    """Raises ValueError, TypeError or AttributeError for a malformed `table`."""
    poetrys = table.get("tool", {}).get("poetry", {}).get("dependencies", {}).get("python", "*")
    standard = msgspec.convert(table.get("project", {}).get("requires-python", ""), str)
    return standard or ",".join(map("".join, _range(poetrys)))


def _group(first: str, groups: dict[Any, list[str | dict[str, str]]]) -> list[str]:
    names, lines = [first], []
    for name in names:
        for item in groups[name]:
            if isinstance(item, str):
                lines.append(item)
            elif (included := canonicalize_name(item["include-group"])) not in names:
                names.append(included)
    return lines


def _poetry(dependencies: dict[str, Any]) -> list[str]:
    """Poetry's own notation, as standard requirements."""
    lines = []
    for name, given in dependencies.items():
        for each in given if isinstance(given, list) else [given]:
            table = {"version": each} if isinstance(each, str) else each
            if name == "python" or table.get("optional"):
                continue
            extras = f"[{','.join(table.get('extras', ()))}]"
            address = table.get("git") or table.get("url") or table.get("path")
            wanted = (
                f" @ {address} " if address else ",".join(map("".join, _range(table.get("version", "*"))))
            )
            markers = [f"python_full_version {sign} '{to}'" for sign, to in _range(table.get("python", "*"))]
            markers += [f"({table['markers']})"] if "markers" in table else []
            markers += [f"sys_platform == '{table['platform']}'"] if "platform" in table else []
            lines.append(f"{name}{extras}{wanted}" + (f"; {' and '.join(markers)}" if markers else ""))
    return lines


def _range(text: str) -> Iterator[tuple[str, str]]:
    """The standard has no "or", so the last alternative stands for all."""
    for sign, version in re.findall(r"([\^~<>=!]*)\s*(\d[\w.*+!-]*)", text.rpartition("|")[2]):
        if sign in ("^", "~"):
            parts = Version(version).release
            first = next((at for at, part in enumerate(parts) if part), len(parts) - 1)
            at = first if sign == "^" else min(1, len(parts) - 1)
            yield ">=", version
            yield "<", ".".join(map(str, [*parts[:at], parts[at] + 1]))
        else:
            yield "==" if sign in ("", "=") else sign, version
