"""Reads other tools' locks for their names, versions and hashes. The addresses in them are never used."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from typing import Any

from packaging.markers import Marker

from patchgate_runner.environment.requirements import Needs, name_of, pin_of, refusal
from patchgate_runner.environment.sources import Sources
from patchgate_runner.faults import BadDependencies

USUAL = ("uv.lock", "pylock.toml", "poetry.lock")


def is_one(path: str) -> bool:
    return _reader(path) is not None


def read(path: str, sources: Sources, needs: Needs) -> None:
    reader = _reader(path)
    assert reader
    try:
        reader(sources.toml(path), needs)
    except ValueError as error:
        raise BadDependencies(f"{path}: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise BadDependencies(
            f"{path} lacks a field or has a wrong one ({error}). Write it again."
        ) from error
    needs.elsewhere = {name: f"{path}: {why}" for name, why in needs.elsewhere.items()}


def _reader(path: str) -> Callable[[dict[str, Any], Needs], None] | None:
    name = posixpath.basename(path)
    if re.fullmatch(r"pylock(\.[^.]+)?\.toml", name):
        return _pylock
    return {"uv.lock": _uv, "poetry.lock": _poetry}.get(name)


def _uv(lock: dict[str, Any], needs: Needs) -> None:
    for package in lock["package"]:
        if "registry" not in package["source"]:
            needs.elsewhere[name_of(package["name"])] = refusal(package["name"])
        elif any(
            needs.applies(Marker(each)) for each in package.get("resolution-markers") or ["os_name != ''"]
        ):
            _offer(needs, package, [file["hash"] for file in _files(package) if "hash" in file])


def _poetry(lock: dict[str, Any], needs: Needs) -> None:
    packages = lock.get("package", [])
    # Of several versions of one package, the last that applies is left standing.
    for package in sorted(packages, key=lambda package: _poetry_applies(package, needs)):
        if package.get("source", {}).get("type", "legacy") != "legacy":
            needs.elsewhere[name_of(package["name"])] = refusal(package["name"])
        else:
            files = package.get("files") or lock.get("metadata", {}).get("files", {}).get(package["name"], [])
            _offer(needs, package, [file["hash"] for file in files if not file["hash"].startswith("md5")])


def _poetry_applies(package: dict[str, Any], needs: Needs) -> bool:
    markers = package.get("markers", {})
    each = [markers] if isinstance(markers, str) else markers.values()
    return not each or any(needs.applies(Marker(marker)) for marker in each)


def _pylock(lock: dict[str, Any], needs: Needs) -> None:
    tests = {"test", "tests", "testing"}
    chosen = {
        "extras": tests.intersection(lock.get("extras", ())),
        "dependency_groups": {
            *lock.get("default-groups", ()),
            *(
                tests.intersection(groups := lock.get("dependency-groups", ()))
                or {"dev"}.intersection(groups)
            ),
        },
    }
    for package in lock["packages"]:
        if "marker" in package and not Marker(package["marker"]).evaluate(
            {**needs.markers, **chosen}, "lock_file"
        ):
            continue
        if package.get("directory", {}).get("path") in (".", "./"):
            continue
        if not _files(package):
            raise ValueError(refusal(package["name"]))
        hashes = [f"sha256:{file['hashes']['sha256']}" for file in _files(package)]
        needs.pin(pin_of(package["name"], package["version"], hashes))


def _files(package: dict[str, Any]) -> list[dict[str, Any]]:
    return [*package.get("wheels", ()), *([package["sdist"]] if "sdist" in package else ())]


def _offer(needs: Needs, package: dict[str, Any], hashes: list[str]) -> None:
    if hashes:
        pin = pin_of(package["name"], package["version"], hashes)
        needs.catalog[pin.name] = pin
    else:  # its index published none
        needs.add(f"{package['name']}=={package['version']}", "the lock", constrains=True)
