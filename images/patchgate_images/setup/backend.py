"""Runs in a container with no network: has a project's own build backend build a copy of /work.

    backend.py requires    prints what else the backend needs
    backend.py wheel       prints the wheel's file name, a newline and its content
    backend.py describe    prints what `environment/project.py` reads
    backend.py in-place    adds to /work what only a build makes; this runs before a gate's steps

settings.json, beside this file, names the backend. Python 3.9 or later.
"""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import re
import shutil
import site
import sys
import traceback
import zipfile
from collections import Counter
from functools import reduce
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

WORK = Path("/work")
SCRATCH = Path("/tmp/patchgate-build")
COPY = SCRATCH / "source"
HERE = Path(__file__).parent
TOOLS = HERE / "lib/python/site-packages"
EXTENSIONS = tuple(suffix for suffix in EXTENSION_SUFFIXES if suffix != ".so")


def load_backend(settings: dict[str, Any]) -> Any:
    """It sees the build's own requirements and none of the tests'."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    shutil.copytree(WORK, COPY, symlinks=True, ignore=_left_from_a_build)
    os.chdir(COPY)
    os.environ.update(settings["env"], PYTHONPATH=str(TOOLS), PATH=f"{HERE}/bin:{os.environ['PATH']}")
    os.environ["PATCHGATE_IMPORT_ROOTS"] = ""
    del sys.path[0]
    site.addsitedir(str(TOOLS))
    sys.path[:0] = [str(COPY / path) for path in settings["path"]]
    module, _, names = settings["backend"].partition(":")
    return reduce(getattr, filter(None, names.split(".")), importlib.import_module(module))


def _left_from_a_build(folder: str, names: list[str]) -> list[str]:
    stale = r"(lib|temp|bdist)\b.*" if Path(folder) == WORK / "build" else r".*\.egg-info"
    return [name for name in names if re.fullmatch(stale, name) or name.endswith(EXTENSIONS)]


def build_wheel(backend: Any) -> Path:
    (SCRATCH / "wheel").mkdir()
    return SCRATCH / "wheel" / str(backend.build_wheel(str(SCRATCH / "wheel")))


def contents(wheel: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def importable(files: dict[str, bytes]) -> dict[str, bytes]:
    return {
        name: content
        for name, content in files.items()
        if not name.partition("/")[0].endswith((".dist-info", ".data", ".pth")) and not name.endswith(".pyc")
    }


def tree_files() -> list[str]:
    found = (os.path.join(folder, name) for folder, _, names in os.walk(WORK) for name in names)
    return sorted(os.path.relpath(path, WORK) for path in found if os.path.isfile(path))


def roots_of(files: dict[str, bytes]) -> dict[str, str]:
    """For each top-level name in a wheel, the folder of the tree that most of its files came from."""
    by_name: dict[str, list[str]] = {}
    for path in tree_files():
        by_name.setdefault(os.path.basename(path), []).append(path)
    votes: Counter[tuple[str, str]] = Counter()
    for name, content in files.items():
        for path in by_name.get(os.path.basename(name), ()):
            fits = f"/{path}".endswith(f"/{name}") and not path.startswith("build/")
            if fits and (WORK / path).read_bytes() == content:
                votes[name.partition("/")[0], path[: -len(name)].rstrip("/")] += 1
    ranked = sorted(votes, key=lambda vote: (votes[vote], -len(vote[1])))
    return dict(ranked)


def describe(backend: Any) -> dict[str, Any]:
    opened: set[str] = set()

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            opened.add(os.path.realpath(arguments[0]))

    sys.addaudithook(note)
    info: dict[str, bytes] = {}
    if hasattr(backend, "prepare_metadata_for_build_wheel"):
        (SCRATCH / "metadata").mkdir()
        folder = SCRATCH / "metadata" / backend.prepare_metadata_for_build_wheel(str(SCRATCH / "metadata"))
        info = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    watched = [path for path in tree_files() if str(COPY / path) in opened]
    try:
        files = contents(build_wheel(backend))
    except (Exception, SystemExit):  # many an application has metadata, and nothing to make a wheel of
        if not info:
            raise
        traceback.print_exc()
        files = {}
    info.update(
        (name.partition("/")[2], files[name]) for name in files if re.match(r"[^/]+\.dist-info/", name)
    )

    modules = importable(files)
    roots = roots_of(modules)
    generated, incomplete = {}, False
    for name, content in modules.items():
        root = roots.get(name.partition("/")[0])
        path = Path(root or "", name)
        if root is not None and re.search(r"(version|about)[^/]*$", name, re.IGNORECASE) and _written(path):
            generated[str(path)] = content.decode(errors="replace")
        elif root is None or not (WORK / path).exists():
            incomplete = True
    return {
        "metadata": re.split(r"\r?\n\r?\n", info["METADATA"].decode(errors="replace"))[0].strip() + "\n",
        "entry_points": info.get("entry_points.txt", b"").decode(errors="replace"),
        "top_level": sorted({name.partition("/")[0].partition(".")[0] for name in modules}),
        "roots": sorted(set(roots.values())),
        "generated": generated,
        "scripts": _scripts(files),
        "incomplete": incomplete,
        "watched": watched,
    }


def _written(path: Path) -> bool:
    """Whether the build made this file, or made it again."""
    if not (WORK / path).exists() or not (COPY / path).exists():
        return True
    return (COPY / path).stat().st_mtime != (WORK / path).stat().st_mtime


def _scripts(files: dict[str, bytes]) -> dict[str, str]:
    """The tree's file behind each script that the wheel holds whole. A build rewrites the first line."""

    def body(content: bytes) -> bytes:
        return hashlib.sha256(content.partition(b"\n")[2]).digest()

    wanted = {os.path.basename(name): body(files[name]) for name in files if ".data/scripts/" in name}
    return {
        name: path
        for path in tree_files()
        if (name := os.path.basename(path)) in wanted and body((WORK / path).read_bytes()) == wanted[name]
    }


def build_in_place(backend: Any, elsewhere: str) -> None:
    # An optional extension that no longer compiles must not be stood in for by an old copy.
    for stale in (path for path in tree_files() if path.endswith(EXTENSIONS)):
        (WORK / stale).unlink()
    modules = importable(contents(build_wheel(backend)))
    roots = roots_of(modules)
    for name, content in modules.items():
        root = roots.get(name.partition("/")[0])
        path = Path(elsewhere, name) if root is None else WORK / root / name
        if name.endswith(".so") or not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    shutil.rmtree(SCRATCH)


def main(task: str) -> None:
    settings = json.loads((HERE / "settings.json").read_text())
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # backends print freely
        backend = load_backend(settings)
        if task == "requires":
            requires: list[object] = getattr(backend, "get_requires_for_build_wheel", list)()
            answer.write(json.dumps([str(each) for each in requires]).encode())
        elif task == "wheel":
            wheel = build_wheel(backend)
            answer.write(wheel.name.encode() + b"\n" + wheel.read_bytes())
        elif task == "describe":
            answer.write(json.dumps(describe(backend)).encode())
        else:
            build_in_place(backend, settings["elsewhere"])


if __name__ == "__main__":
    main(sys.argv[1])
