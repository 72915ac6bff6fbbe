"""Finds or builds the image for a gate and a tree."""

from __future__ import annotations

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from patchgate.tree import Tree
from patchgate_runner.blobs import Blobs
from patchgate_runner.engine import Engine
from patchgate_runner.environment import lockfile, shipped
from patchgate_runner.environment.assembly import Assembly
from patchgate_runner.environment.bases import System, default_system, named_system
from patchgate_runner.environment.debian import ARCHITECTURES
from patchgate_runner.environment.image import Image
from patchgate_runner.environment.kept import Agree, alone
from patchgate_runner.environment.layers import Build
from patchgate_runner.environment.lockfile import Lock
from patchgate_runner.environment.requirements import parse_pins
from patchgate_runner.environment.root_imports import has_root_imports
from patchgate_runner.environment.sources import Sources
from patchgate_runner.faults import Cancelled, EngineFault, EnvironmentFault
from patchgate_runner.files import Files
from patchgate_runner.gate import Environment
from patchgate_runner.progress import Progress

_REMEMBERED = 256
_VARIANTS = 8
_POLL = 0.1
_TELLING = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "pytest.ini",
    "tox.ini",
    lockfile.PATH,
)


class _Flight:
    """A build on a thread of its own, so that it goes on for the others when a waiter gives up."""

    def __init__(self, work: Callable[[Callable[[str], None]], Image]) -> None:
        self.outcome: Future[Image] = Future()
        self._detail = ""
        threading.Thread(target=self._run, args=(work,), name="image-build", daemon=True).start()

    def _run(self, work: Callable[[Callable[[str], None]], Image]) -> None:
        try:
            self.outcome.set_result(work(self._report))
        except Exception as error:
            self.outcome.set_exception(error)

    def _report(self, detail: str) -> None:
        self._detail = detail

    def wait(self, progress: Progress) -> Image:
        told = ""
        while not wait([self.outcome], _POLL).done:
            if progress.cancelled:
                raise Cancelled
            if told != self._detail:
                progress.phase("environment", told := self._detail)
        return self.outcome.result()


class Environments:
    """Safe to call from several threads. `folder` holds downloads and may be shared with other processes.

    With a `salt`, every image is built anew under a name of its own. With `upgrade`, neither patchgate.lock nor
    an earlier resolution is heeded.
    """

    def __init__(
        self,
        engine: Engine,
        folder: Path,
        runtime: str | None = None,
        *,
        salt: str = "",
        upgrade: bool = False,
    ) -> None:
        self.builds: Counter[str] = Counter()
        self.build_seconds = 0.0
        self.agree: Agree = alone
        self._engine = engine
        self._folder = folder.absolute()
        self._runtime = runtime
        self._salt = salt
        self._upgrade = upgrade
        # Read now, so that an upgrade on disk can't pair a new guest with this process's code.
        self._guest = {
            path.relative_to(shipped.GUEST).as_posix(): path.read_text(encoding="utf-8")
            for path in sorted(shipped.GUEST.rglob("*.py"))
        }
        self._lock = threading.Lock()
        self._known: OrderedDict[object, list[Image]] = OrderedDict()
        self._flights: dict[object, _Flight] = {}

    def image_for(
        self,
        environment: Environment,
        tree: Tree,
        blobs: Blobs,
        progress: Progress,
        baseline: Image | None = None,
        *,
        accepted: bool = False,
        owner: str = "",
    ) -> Image:
        """For a patched tree, give the `baseline`'s image: versions then move only where the patch moves them, and
        the project's own pytest plug-ins stay the baseline's unless a person has `accepted` the patch. What a
        project's own code says of it is believed for that `owner` alone.

        Raises BadDependencies, EnvironmentFault, EngineFault or Cancelled. No failure is remembered.
        """
        if baseline and _fits(baseline, environment, tree, blobs):
            return baseline
        image = self._find_or_build_image(environment, tree, blobs, progress, baseline, accepted, owner)
        has_src_modules = "src" in tree.folders and any(
            path.startswith("src/") and path.endswith(".py") for path in tree.files
        )
        if "" in image.package_roots or not (image.package_roots or has_src_modules):
            return image
        if baseline:
            return replace(image, omits_repo_root=baseline.omits_repo_root)
        return replace(image, omits_repo_root=not has_root_imports(Files(tree, blobs)))

    def _find_or_build_image(
        self,
        environment: Environment,
        tree: Tree,
        blobs: Blobs,
        progress: Progress,
        baseline: Image | None,
        accepted: bool,
        owner: str,
    ) -> Image:
        question = (
            environment,
            baseline,
            baseline and baseline.lock_digest,
            accepted,
            owner,
            *map(tree.files.get, _TELLING),
        )
        with self._lock:
            if known := self._known.get(question, []):
                self._known.move_to_end(question)
        if image := next((image for image in known if _fits(image, environment, tree, blobs)), None):
            return image

        sources = Sources(tree, blobs)
        flight = self._flight(
            (question, tree.digest),
            lambda build: self._make(environment, sources, baseline, accepted, owner, build),
        )
        image = flight.wait(progress)
        with self._lock:
            others = [other for other in self._known.get(question, []) if other is not image]
            self._known[question] = [image, *others][:_VARIANTS]
            if len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)
        return image

    def forget(self, image: Image) -> None:
        """For an image that the engine has lost: the next `image_for` looks again."""
        with self._lock:
            self._known = OrderedDict(item for item in self._known.items() if image not in item[1])

    def remove_salted(self) -> None:
        """Removes the images that were built under the `salt`."""
        with suppress(EngineFault), self._engine.api() as api:
            images = api.images(filters={"reference": f"patchgate-*:*{self._salt}"}) if self._salt else []
            for tag in (tag for image in images for tag in image["RepoTags"] if tag.endswith(self._salt)):
                api.remove_image(tag, force=True)

    def _make(
        self,
        environment: Environment,
        sources: Sources,
        baseline: Image | None,
        accepted: bool,
        owner: str,
        build: Build,
    ) -> Image:
        lock = Lock() if self._upgrade else lockfile.read(sources)
        system = self._default
        if environment.base:
            # A tag that moves between the two sides of a check must not count as the patch's doing.
            locks = [lock, *([baseline.origin.lock] if baseline and baseline.origin else [])]
            digest = next((each.digest for each in locks if each.base == environment.base), "")
            system = named_system(environment.base, digest, system.debian, build, afresh=self._upgrade)
        ours = parse_pins(shipped.PYTEST_LOCK.read_text(), str(shipped.PYTEST_LOCK))
        return Assembly(
            environment,
            sources,
            lock,
            system,
            build,
            ours,
            self._guest,
            baseline,
            accepted,
            owner,
            self._upgrade,
        ).image()

    def _flight(self, key: object, make: Callable[[Build], Image]) -> _Flight:
        def work(report: Callable[[str], None]) -> Image:
            started, outcome = time.monotonic(), "failed"
            try:
                with self._engine.api() as api:
                    image = make(
                        build := Build(api, self._folder, report, self._runtime, self._salt, self.agree)
                    )
                outcome = "built" if build.built else ""
                return image
            except OSError as error:
                raise EnvironmentFault(f"the image couldn't be built in {self._folder}: {error}") from error
            finally:
                with self._lock:
                    del self._flights[key]
                    if outcome:
                        self.builds[outcome] += 1
                        self.build_seconds += time.monotonic() - started

        with self._lock:
            if key not in self._flights:
                self._flights[key] = _Flight(work)
            return self._flights[key]

    @cached_property
    def _architecture(self) -> str:
        """The engine's, which may not be this host's."""
        with self._engine.api() as api:
            engine = api.version()
        if engine["Os"] != "linux" or engine["Arch"] not in ARCHITECTURES:
            raise EnvironmentFault(
                f"the Docker engine runs {engine['Os']}/{engine['Arch']} containers, and the base is locked "
                f"for Linux on {' and '.join(ARCHITECTURES)}. Point DOCKER_HOST at such an engine."
            )
        return str(engine["Arch"])

    @cached_property
    def _default(self) -> System:
        return default_system(shipped.DEBIAN_LOCK, self._architecture)


def _fits(image: Image, environment: Environment, tree: Tree, blobs: Blobs) -> bool:
    origin = image.origin
    return origin is not None and origin.environment == environment and origin.seen.agrees_with(tree, blobs)
