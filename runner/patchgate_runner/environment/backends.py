"""Runs a project's build backend, which is anybody's code, in a confined container."""

from __future__ import annotations

import json
import re
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from patchgate.tree import SYMLINK
from patchgate_runner.environment import shipped
from patchgate_runner.environment.layers import Build, Layer, add_file
from patchgate_runner.environment.lockfile import Resolution
from patchgate_runner.environment.pyproject import BuildSystem, Pyproject
from patchgate_runner.environment.sources import Sources
from patchgate_runner.environment.workshop import BuildFailed, Workshop, confined

FOLDER = "/opt/patchgate/build"
SITE = f"{FOLDER}/lib/python/site-packages"
ELSEWHERE = "/tmp/patchgate-site"
"""For built modules that have no place in the tree."""

_COMPILED = re.compile(
    r"Extension\(|ext[_-]modules|cythonize|cffi_modules|mypycify|scikit.build|mesonpy|maturin"
)
_SCM_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)
_UNTAGGED = "0.1.dev0"

Tools = Callable[[Sequence[str], bool], tuple[Resolution, Layer]]
"""Takes a build's requirements and whether it compiles, and gives the image to run it in."""


@dataclass(frozen=True, slots=True)
class Backend:
    system: BuildSystem
    compiles: bool
    env: Mapping[str, str]

    @classmethod
    def of(cls, sources: Sources, static: Pyproject, env: Mapping[str, str]) -> Backend:
        # Git's history stays out of containers, so tools that read a version from it are told one.
        released = re.search(r"(?m)^Version: (\S+)", sources.optional("PKG-INFO"))
        env = {**dict.fromkeys(_SCM_VARIABLES, released[1] if released else _UNTAGGED), **env}
        words = f"{static.build} {re.findall(r'ext-modules|mypyc|cython', static.for_building)}"
        compiles = _COMPILED.search(f"{words} {sources.optional('setup.py')}") or "cython" in words.lower()
        return cls(static.build, bool(compiles), env)

    def files(self, env: Mapping[str, str]) -> dict[str, str]:
        settings = {
            "backend": self.system.build_backend,
            "path": self.system.backend_path,
            "env": {"SOURCE_DATE_EPOCH": "1000000000", **env},
            "elsewhere": ELSEWHERE,
        }
        return {
            f"{FOLDER}/backend.py": (shipped.SETUP / "backend.py").read_text(),
            f"{FOLDER}/settings.json": json.dumps(settings, sort_keys=True),
        }

    def run(
        self, task: str, sources: Sources, python: str, tools: Tools, build: Build
    ) -> tuple[bytes, Resolution]:
        """Returns what backend.py prints for `task`, and the tools that it took. Raises BuildFailed."""
        resolution, layer = tools(self.system.requires, self.compiles)
        with confined(build.api, layer.ensure(build)["Id"], build.runtime) as shop:
            self._load(shop, sources, build)
            try:
                more = msgspec.json.decode(shop.run_untrusted(*command(python, "requires")), type=list[str])
            except msgspec.DecodeError as error:
                raise BuildFailed("the build backend didn't say what it requires") from error
            needed = layer
            if more:
                resolution, needed = tools([*self.system.requires, *more], self.compiles)
            if needed.key == layer.key:
                return shop.run_untrusted(*command(python, task)), resolution
        with confined(build.api, needed.ensure(build)["Id"], build.runtime) as shop:
            self._load(shop, sources, build)
            return shop.run_untrusted(*command(python, task)), resolution

    def _load(self, shop: Workshop, sources: Sources, build: Build) -> None:
        with tempfile.TemporaryFile(dir=build.folder) as archive:
            with tarfile.open(fileobj=archive, mode="w") as tar:
                for path, text in self.files(self.env).items():
                    add_file(tar, path, text.encode())
                for path, entry in sources.tree.files.items():
                    content = sources.blobs.read(entry.digest)
                    if entry.mode == SYMLINK:
                        link = tarfile.TarInfo(f"work/{path}")
                        link.type, link.linkname = tarfile.SYMTYPE, content.decode(errors="replace")
                        if not link.linkname.startswith(
                            "../" * (path.count("/") + 1)
                        ):  # the engine refuses those
                            tar.addfile(link)
                    elif "/__pycache__/" not in f"/{path}":
                        add_file(tar, f"work/{path}", content, int(entry.mode, 8) & 0o777)
            shop.unpack(archive)


def command(python: str, task: str) -> list[str]:
    return [python, "-S", "-B", f"{FOLDER}/backend.py", task]
