"""From what a gate and a tree declare to a finished image."""

from __future__ import annotations

import json
import re
import shlex
from codecs import BOM_UTF8
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from patchgate.tree import digest_of
from patchgate_runner.environment import (
    backends,
    declarations,
    lockfile,
    project,
    pyproject,
    resolving,
    sdists,
)
from patchgate_runner.environment.backends import Backend
from patchgate_runner.environment.bases import System
from patchgate_runner.environment.debian import versions
from patchgate_runner.environment.image import Image, Origin
from patchgate_runner.environment.kept import kept, key_of
from patchgate_runner.environment.layers import MODULES_LABEL, Build, Installed, Layer, Packages
from patchgate_runner.environment.lockfile import Lock, Resolution
from patchgate_runner.environment.project import Project
from patchgate_runner.environment.pyproject import Pyproject
from patchgate_runner.environment.requirements import Needs, Pin
from patchgate_runner.environment.root_imports import list_import_directories
from patchgate_runner.environment.sources import Sources
from patchgate_runner.environment.wheels import Built, Wheels
from patchgate_runner.environment.workshop import BuildFailed
from patchgate_runner.faults import BadDependencies
from patchgate_runner.gate import Environment

_USUAL_ROOTS: tuple[str, ...] = ("src", "")
_DEEPEST_BUILD = 4


@dataclass(frozen=True, slots=True)
class Assembly:
    environment: Environment
    sources: Sources
    lock: Lock
    system: System
    build: Build
    ours: tuple[Pin, ...]
    """pytest and coverage.py, as locked for the default base."""
    guest: Mapping[str, str]
    baseline: Image | None
    accepted: bool
    owner: str
    upgrade: bool
    depth: int = 0
    """How many builds from source are waiting for this one's tools."""

    def image(self) -> Image:
        target, notes = self.system.target, list[str]()
        static = pyproject.read(self.sources)
        self._require_python(static.requires_python)
        entry = self.sources.tree.files.get(pyproject.PATH)
        if entry and self.sources.blobs.read(entry.digest).startswith(BOM_UTF8):
            notes.append(
                f"{pyproject.PATH} starts with a byte order mark, which pytest refuses. Save it without."
            )
        backend = own = None
        if project.is_project(self.sources, static):
            backend = Backend.of(self.sources, static, dict(self.environment.env))
            own = self._describe(backend, static, notes)
        needs = declarations.read(
            self.environment.lock, self.sources, static, own.declared if own else None, target.markers
        )
        needs.elsewhere.pop(own.name if own else static.name, None)
        tests = self._resolve_for_tests(needs)

        rebuilt = backend if backend and own and (backend.compiles or own.incomplete) else None
        layer, debian = self.system.with_packages(
            self.environment.apt, self.build, compiler=bool(rebuilt and rebuilt.compiles)
        )
        if rebuilt and own:
            layer = self._with_tools(layer, own.tools.pins)
        wheels = self._wheels(needs.indexes)
        layer = Packages(
            layer, target, target.site, tests.pins, wheels, self.guest, ours=tests.pins == self.ours
        )
        record = layer.ensure(self.build)
        modules = frozenset(json.loads(record["Config"]["Labels"][MODULES_LABEL]))
        key, roots = layer.key, _USUAL_ROOTS
        if own:
            if own.plugins:
                key = key_of(key, own.plugins)
            own = self._as_the_baseline_allows(own, tests, modules)
            roots = (*(root for root in own.roots if root not in roots), *roots)
            layer = self._installed(layer, own, tests, roots, rebuilt)
            record = layer.ensure(self.build)

        lock = Lock(
            self.environment.base or "",
            self.system.digest,
            lockfile.listing(debian),
            tests,
            own.tools if own else None,
        )
        if self.lock.tests and (self.lock.digest, self.lock.tests) != (lock.digest, tests):
            notes.append(f"{lockfile.PATH} no longer says all that was installed. Run `patchgate lock`.")
        every = {**self.system.installed, **versions(debian)}
        return Image(
            record["Id"],
            key,
            target.executable,
            not self.system.base.foreign,
            modules,
            layer.key,
            notes=tuple(notes),
            python_version=target.version,
            platform=f"linux/{record['Architecture']}",
            packages={pin.name: pin.version for pin in tests.pins} | ({own.name: own.version} if own else {}),
            debian={name: every[name] for name in self.environment.apt if name in every},
            base_digest=self.system.digest,
            lock=lock.text,
            lock_digest=digest_of(lock.text.encode()),
            roots=roots,
            package_roots=own.roots if own else (),
            generated=own.generated if own else {},
            build=shlex.join(backends.command(target.executable, "in-place")) if rebuilt else "",
            origin=Origin(
                self.environment, self.sources.seen, lock, own.name if own else "", own.plugins if own else {}
            ),
        )

    def _require_python(self, wanted: str) -> None:
        version = self.system.target.version
        try:
            allowed = SpecifierSet(wanted)
        except InvalidSpecifier:
            return
        if version not in allowed:
            fitting = (
                f"3.{minor}" for minor in range(9, 30) if any(f"3.{minor}.{at}" in allowed for at in (0, 99))
            )
            raise BadDependencies(
                f"the project needs Python {wanted}, and the image has {version}. Put this in patchgate.toml:\n"
                f'[environment]\nbase = "python:{next(fitting, "3")}-slim-bookworm"'
            )

    def _describe(self, backend: Backend, static: Pyproject, notes: list[str]) -> Project | None:
        def build() -> tuple[bytes, Resolution]:
            self.build.report("building the project's metadata")
            return backend.run(
                "describe", self.sources, self.system.target.executable, self._tools, self.build
            )

        inputs = (static.for_building, backend.files(backend.env), self.system.base.key, self.environment.apt)
        # What a project's code said of it is believed for no other owner, and a patch's for no other tree.
        scope = (self.owner, self.sources.tree.digest if self.baseline else "")
        try:
            own = project.describe(
                self.sources, self.build.folder, (*inputs, self.lock.build, scope), build, self.upgrade
            )
        except (BuildFailed, BadDependencies) as error:
            if self.baseline and self.baseline.origin and self.baseline.origin.project:
                raise BadDependencies(f"the project can no longer be built: {error}") from error
            notes.append(
                f"the project couldn't be built, so it has no metadata, scripts or compiled parts: {error}"
            )
            return None
        self._require_python(own.requires_python)
        return own

    def _as_the_baseline_allows(self, own: Project, tests: Resolution, modules: Collection[str]) -> Project:
        """A patch may not use the project's packaging to put its own code in the place of the test tools'."""
        if self.accepted or self.baseline is None or self.baseline.origin is None:
            return own
        before = self.baseline.origin
        if own.name != before.project and any(pin.name == own.name for pin in tests.pins):
            raise BadDependencies(
                f"the project's new name, {own.name}, is that of a package that its tests need."
            )
        taken = {*modules, "sitecustomize", "usercustomize"}
        for root in set(own.roots) - set(self.baseline.roots):
            for path in self.sources.tree.files:
                if path.startswith(f"{root}/") and re.split("[/.]", path[len(root) + 1 :])[0] in taken:
                    raise BadDependencies(
                        f"the project now imports from {root}/, where {path} hides an installed package."
                    )
        return own.with_plugins(dict(before.plugins))

    def _installed(
        self, parent: Layer, own: Project, tests: Resolution, roots: Sequence[str], rebuilt: Backend | None
    ) -> Layer:
        target = self.system.target
        folders = list_import_directories(roots, is_built=rebuilt is not None)
        files = own.files(target)
        if rebuilt:
            # The gate's own variables reach the build when it runs, and are never written into an image.
            given = dict(self.environment.env)
            files |= rebuilt.files({name: value for name, value in rebuilt.env.items() if name not in given})
        has_copy = parent.foreign or any(pin.name == own.name for pin in tests.pins)
        return Installed(
            parent,
            target,
            own.name if has_copy else "",
            files,
            own.programs(target.executable),
            folders,
            own.generated,
        )

    def _resolve_for_tests(self, needs: Needs) -> Resolution:
        asked = resolving.asked_of(needs, self.system.target)
        earlier = self._earlier("tests")
        if same := next((each for each in earlier if each.asked == asked), None):
            return same
        kept_to_ours = all(
            pin in self.ours for each in earlier for pin in each.pins if pin.name in ("pytest", "coverage")
        )
        whole = "pytest" in needs.pins and "coverage" in needs.pins
        if whole or (not self.system.base.foreign and (kept_to_ours or needs.pins)):
            pins = resolving.with_test_tools(needs, self.ours)
            if pins is not None:
                return Resolution(asked, pins)
        self.build.report("resolving the dependencies")
        with_tools = replace(needs, wanted=needs.wanted | {"pytest", "coverage"})
        return Resolution(asked, self._resolve(with_tools, earlier, self.ours).pins)

    def _tools(self, requires: Sequence[str], compiles: bool) -> tuple[Resolution, Layer]:
        needs = Needs(self.system.target.markers)
        for line in requires:
            needs.add(line, "the build's requirements")
        resolution = self._resolve(needs, self._earlier("build") if not self.depth else [], ())
        apt = self.environment.apt if compiles or self.depth else ()
        layer, _ = self.system.with_packages(apt, self.build, compiler=compiles)
        return resolution, self._with_tools(layer, resolution.pins)

    def _earlier(self, section: str) -> list[Resolution]:
        locks = [self.lock, *([self.baseline.origin.lock] if self.baseline and self.baseline.origin else [])]
        return [found for lock in locks if (found := getattr(lock, section))]

    def _resolve(self, needs: Needs, earlier: Sequence[Resolution], ours: Sequence[Pin]) -> Resolution:
        wheels = self._wheels(needs.indexes)
        return resolving.resolve(
            needs, earlier, ours, self.system.target, wheels, self.build, afresh=self.upgrade
        )

    def _with_tools(self, parent: Layer, pins: Sequence[Pin]) -> Layer:
        return Packages(parent, self.system.target, backends.SITE, pins, self._wheels(()), {}, ours=False)

    def _wheels(self, indexes: Collection[str]) -> Wheels:
        witness = next(pin for pin in self.ours if pin.name == "iniconfig")
        return Wheels(
            self.system.target,
            self.build.folder,
            witness,
            indexes,
            lambda name, wanted, pin: self._from_source(sdists.find(name, wanted, pin, indexes), pin),
        )

    def _from_source(self, sdist: sdists.Sdist, pin: Pin | None) -> Built:
        if self.depth > _DEEPEST_BUILD:
            raise BadDependencies(f"building {sdist.name} from source takes packages that need it in turn.")
        source, unpacked = sdists.fetch(sdist, pin)
        key = key_of(source, self.system.base.key, self.environment.apt)
        folder = self.build.folder / "wheels" / key

        def build() -> str:
            self.build.report(f"building {source} from source")
            sources = Sources(unpacked.tree(), unpacked)
            backend = Backend.of(sources, pyproject.read(sources), {})
            backend = replace(
                backend, compiles=any(path.endswith((".c", ".cc", ".cpp", ".pyx")) for path in unpacked.files)
            )
            tools = replace(self, depth=self.depth + 1)._tools
            try:
                printed, _ = backend.run("wheel", sources, self.system.target.executable, tools, self.build)
            except BuildFailed as error:
                raise BadDependencies(
                    f"{source} has no wheel for the image, and building it failed. If it needs a system library, "
                    f"name the library's -dev package under `apt`.\n{error}"
                ) from error
            name, _, content = printed.partition(b"\n")
            if not re.fullmatch(rb"\w[\w.+!-]{1,200}\.whl", name):
                raise BadDependencies(f"building {source} gave no wheel.")
            folder.mkdir(exist_ok=True)
            Path(folder, name.decode()).write_bytes(content)
            return name.decode()

        return Built(source, folder / kept(folder.parent, key, str, build))
