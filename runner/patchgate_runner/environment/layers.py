"""An image's layers, from the one that changes least: base, Debian packages, Python packages, project."""

from __future__ import annotations

import fcntl
import hashlib
import io
import json
import tarfile
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import docker
from docker.errors import APIError, NotFound

from patchgate_runner.environment import shipped
from patchgate_runner.environment.debian import DebianLock, write_root
from patchgate_runner.environment.downloads import LockedFile, download
from patchgate_runner.environment.kept import Agree, alone
from patchgate_runner.environment.mirrors import mirrors
from patchgate_runner.environment.requirements import Pin, render
from patchgate_runner.environment.target import Target
from patchgate_runner.environment.wheels import Wheels
from patchgate_runner.environment.workshop import Workshop, import_image, inspect_image, workshop
from patchgate_runner.faults import EngineFault

MODULES_LABEL = "patchgate.modules"

_REVISION = 1
"""Raise this with a change to the host's code that changes what an image holds."""

_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CONFIG = {"Env": [_PATH, "LANG=C.UTF-8"], "Cmd": ["bash"], "WorkingDir": "/work", "StopSignal": "SIGKILL"}
_GUEST = "/opt/patchgate"
_MODIFIED = 1_000_000_000
_UNINSTALL = (shipped.SETUP / "uninstall.py").read_text()


@dataclass(frozen=True, slots=True)
class Build:
    api: docker.APIClient
    folder: Path
    report: Callable[[str], None]
    runtime: str | None = None
    """The OCI runtime for code that isn't ours."""
    salt: str = ""
    """Images get names of their own if this is set, so that none is taken from an earlier build."""
    agree: Agree = alone
    built: list[str] = field(default_factory=list)
    """The names of the images that had to be built."""


class Layer(ABC):
    config: Mapping[str, Any] = _CONFIG
    """The engine adds the variables and labels of the layers below."""
    foreign = False

    def __init__(self, repository: str, *inputs: object) -> None:
        self.key = hashlib.sha256(json.dumps([_REVISION, repository, *inputs]).encode()).hexdigest()
        self._repository = repository

    def name(self, build: Build) -> str:
        return f"{self._repository}:{self.key[:32]}{build.salt}"

    def ensure(self, build: Build) -> dict[str, Any]:
        """The engine's record of the image, which is built if the engine lacks it."""
        if found := self._find(build):
            return found
        build.report("preparing to build the image")
        (build.folder / "locks").mkdir(parents=True, exist_ok=True)
        with (build.folder / "locks" / self.key).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._find(build):
                self._build(build)
        return inspect_image(build.api, self.name(build))

    def _find(self, build: Build) -> dict[str, Any] | None:
        try:
            return inspect_image(build.api, self.name(build))
        except NotFound:
            return None

    def _build_on(self, image: str, build: Build) -> None:
        with workshop(build.api, image, self.key[:32] + build.salt) as shop:
            if not self._find(build):  # a runner with another data folder may have been quicker
                self._fill(shop, build)
                build.built.append(self.name(build))

    @abstractmethod
    def _build(self, build: Build) -> None:
        """Gets the image to start from, and calls `_build_on`."""

    @abstractmethod
    def _fill(self, shop: Workshop, build: Build) -> None:
        """Makes the layer's changes and publishes them under `name`."""


class Base(Layer):
    def __init__(self, lock: DebianLock) -> None:
        self._lock = lock
        self._script = (shipped.SETUP / "base.sh").read_text()
        super().__init__("patchgate-base", [package.sha256 for package in lock.packages], self._script)

    def _build(self, build: Build) -> None:
        packages = self._lock.packages
        files = download(packages, mirrors(self._lock.snapshot), build.folder / "debian", build.report)
        build.report("unpacking Debian packages")
        with tempfile.TemporaryFile(dir=build.folder) as tar:
            write_root({Path(each.path).name: file for each, file in zip(packages, files, strict=True)}, tar)
            tar.seek(0)
            unconfigured = import_image(build.api, tar)
        try:
            self._build_on(unconfigured, build)
        finally:
            with suppress(APIError):
                build.api.remove_image(unconfigured, force=True)

    def _fill(self, shop: Workshop, build: Build) -> None:
        build.report("installing Debian packages")
        shop.run("sh", "-c", self._script)
        build.report("saving the base image")
        shop.flatten(self.name(build))


class Named(Layer):
    """A base that a gate names. The engine has it already."""

    config = _CONFIG | {"Env": ["LANG=C.UTF-8"], "Cmd": ["sh"]}
    foreign = True

    def __init__(self, image: str, digest: str, machine: str) -> None:
        self._image = image
        super().__init__("", digest, machine)

    def name(self, build: Build) -> str:
        return self._image

    def _build(self, build: Build) -> None:
        raise EngineFault("the base image was removed while it was being built on")

    def _fill(self, shop: Workshop, build: Build) -> None:
        raise NotImplementedError


class Upper(Layer):
    def __init__(self, parent: Layer, repository: str, *inputs: object) -> None:
        self._parent = parent
        self.config, self.foreign = parent.config, parent.foreign
        super().__init__(repository, parent.key, self.config, *inputs)

    def _build(self, build: Build) -> None:
        self._build_on(self._parent.ensure(build)["Id"], build)


class Apt(Upper):
    def __init__(self, parent: Layer, packages: Sequence[LockedFile], snapshot: str) -> None:
        self._packages = packages
        self._snapshot = snapshot
        self._script = (shipped.SETUP / "apt.sh").read_text()
        super().__init__(parent, "patchgate-apt", [package.sha256 for package in packages], self._script)

    def _fill(self, shop: Workshop, build: Build) -> None:
        files = download(self._packages, mirrors(self._snapshot), build.folder / "debian", build.report)
        build.report(f"installing {len(files)} Debian packages")
        with tempfile.TemporaryFile(dir=build.folder) as archive:
            with tarfile.open(fileobj=archive, mode="w") as tar:
                for number, file in enumerate(files):
                    tar.add(file, f"debs/{number:05}.deb")
            shop.unpack(archive)
        shop.run("sh", "-c", self._script)
        shop.commit(self.name(build), self.config)


class Packages(Upper):
    """With a `guest`, what the tests need. Without, what a build needs, in a `site` of its own."""

    def __init__(
        self,
        parent: Layer,
        target: Target,
        site: str,
        pins: Sequence[Pin],
        wheels: Wheels,
        guest: Mapping[str, str],
        *,
        ours: bool,
    ) -> None:
        self._pins = pins
        self._wheels = wheels
        self._ours = ours
        self._target = target
        self._site = site
        self._guest = {f"{_GUEST}/patchgate_guest/{name}": text for name, text in sorted(guest.items())}
        self._script = (shipped.SETUP / "packages.py").read_text()
        self._guest_script = (shipped.SETUP / "guest.sh").read_text() if guest else ""
        repository = "patchgate-env" if guest else "patchgate-tools"
        super().__init__(parent, repository, render(pins), self._script, self._guest, self._guest_script)

    def _fill(self, shop: Workshop, build: Build) -> None:
        build.report(f"downloading {len(self._pins)} Python packages")
        with tempfile.TemporaryFile(dir=build.folder) as tar:
            self._wheels.write_tar(self._pins, self._site, tar, ours=self._ours)
            build.report(f"installing {len(self._pins)} Python packages")
            if self.foreign:
                _python(shop, self._target, _UNINSTALL, self._site, *(pin.name for pin in self._pins))
            shop.unpack(tar)
        if self._guest:
            _put(shop, self._guest)
            shop.run("sh", "-c", self._guest_script, "guest.sh", _GUEST, self._site)
        modules = _python(shop, self._target, self._script, self._site, *([_GUEST] if self._guest else []))
        shop.commit(self.name(build), {**self.config, "Labels": {MODULES_LABEL: modules.strip()}})


class Installed(Upper):
    """The project's metadata and scripts, in the place of the package `replaced`, if one is named."""

    def __init__(
        self,
        parent: Layer,
        target: Target,
        replaced: str,
        files: Mapping[str, str],
        programs: Mapping[str, str],
        roots: Sequence[str],
        *inputs: object,
    ) -> None:
        self._target = target
        self._replaced = replaced
        self._files = files
        self._programs = programs
        self._roots = roots
        super().__init__(parent, "patchgate-project", files, programs, roots, _UNINSTALL, *inputs)

    def _fill(self, shop: Workshop, build: Build) -> None:
        build.report("adding the project's metadata")
        if self._replaced:
            _python(shop, self._target, _UNINSTALL, self._target.site, self._replaced)
        _put(shop, self._files)
        if self._programs:
            # A script never takes a program's place, or a patch could redefine `pytest` or `make`.
            folder = PurePosixPath(self._target.site).parents[2] / "bin"
            taken = shop.run(
                "sh",
                "-c",
                'PATH="$0:$PATH"; for name; do command -v "$name"; done; true',
                str(folder),
                *self._programs,
            )
            names = {path.rpartition("/")[2] for path in taken.splitlines()}
            _put(
                shop,
                {f"{folder}/{name}": text for name, text in self._programs.items() if name not in names},
                0o755,
            )
        variables = [*self.config["Env"], f"PATCHGATE_IMPORT_ROOTS={':'.join(self._roots)}"]
        shop.commit(self.name(build), {**self.config, "Env": variables})


def add_file(tar: tarfile.TarFile, path: str, content: bytes, mode: int = 0o644) -> None:
    entry = tarfile.TarInfo(path.lstrip("/"))
    entry.size, entry.mode, entry.mtime = len(content), mode, _MODIFIED
    tar.addfile(entry, io.BytesIO(content))


def _put(shop: Workshop, files: Mapping[str, str], mode: int = 0o644) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, text in files.items():
            add_file(tar, path, text.encode(), mode)
    shop.unpack(archive)


def _python(shop: Workshop, target: Target, script: str, *arguments: str) -> str:
    return shop.run(target.executable, "-I", "-S", "-B", "-c", script, *arguments)
