"""Finds what a tree's tests need, among the many places where projects say it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from patchgate_runner.environment import lockfile, pyproject, toml_locks
from patchgate_runner.environment.pyproject import Pyproject
from patchgate_runner.environment.requirements import Needs, name_of
from patchgate_runner.environment.sources import Sources
from patchgate_runner.faults import BadDependencies

_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development", "all")
_FILES = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
    "requirements.{}.txt",
)
_DECLARING = (pyproject.PATH, "setup.py", "setup.cfg", lockfile.PATH)
_NOT_FOR_TESTS = re.compile(
    r"(sphinx|mkdocs|flake8|tox|types|pylint|myst|jupyter)(-.*)?|sphinxcontrib-.*|.*-stubs|furo|black|ruff|isort"
    r"|mypy|pyright|basedpyright|pyrefly|ty|pre-commit|prek|nox|twine|towncrier|bump2?version|coveralls|codecov"
    r"|ipython|ipykernel|ipdb|bandit|codespell|pip-tools"
)
_ADDOPTS = re.compile(r"(?m)^addopts\s*[=:](.*(?:\n[ \t].*)*)")
_TOX_EXTRAS = re.compile(r"(?m)^\[testenv\].*(?:\n(?!\[).*)*?\nextras\s*[=:](.*(?:\n[ \t].*)*)")
_NO_FEATURE = re.compile(r"docs?|lint|typing|types|mypy|benchmarks?")
_PLUGIN_OPTIONS = {
    "pytest-cov": r"--cov\b",
    "pytest-xdist": r"-n\s*(auto|logical|\d)|--numprocesses|--dist\b",
    "pytest-timeout": r"--timeout\b",
    "pytest-benchmark": r"--benchmark-",
    "pytest-asyncio": r"--asyncio-mode",
    "pytest-socket": r"--disable-socket",
}


@dataclass(frozen=True, slots=True)
class Metadata:
    """What a build backend said of the project."""

    name: str
    requires: tuple[str, ...]
    extras: tuple[str, ...]


def read(
    lock: str | None, sources: Sources, static: Pyproject, built: Metadata | None, markers: Mapping[str, str]
) -> Needs:
    """`lock` is the gate's choice of file."""
    reading = _Reading(sources, static, built, Needs(markers))
    needs = reading.needs
    lock = lock and posixpath.normpath(lock)
    if lock in _DECLARING:
        sources.text(lock)
        reading.for_tests()
    elif lock and not toml_locks.is_one(lock):
        if (
            lock.endswith((".lock", ".toml", ".cfg", ".py", ".yml", ".yaml", ".json"))
            and "requirements" not in lock
        ):
            raise BadDependencies(
                f"{lock} isn't a kind of lock that Patchgate reads. Name a requirements file, uv.lock, "
                "pylock.toml or poetry.lock as `lock`, or leave `lock` out."
            )
        needs.read(lock, sources.text)
        if needs.pins and not needs.wanted:
            return needs
    else:
        if found := lock or next(filter(sources.has, toml_locks.USUAL), None):
            toml_locks.read(found, sources, needs)
        elif sources.has("requirements.txt"):
            needs.read("requirements.txt", sources.text)
        reading.for_tests()
    reading.for_the_project()
    reading.for_pytests_options()
    # A lock's word stands over the range that it was made from.
    needs.wanted = {each for each in needs.wanted if name_of(each) not in needs.pins}
    return needs


@dataclass(frozen=True, slots=True)
class _Reading:
    sources: Sources
    static: Pyproject
    built: Metadata | None
    needs: Needs

    def for_tests(self) -> None:
        """Lists made for the tests if there are any. Else those for developers, less their other tools."""
        self._extras_for_tox()
        if self._lists(_FOR_TESTS):
            return
        before = set(self.needs.wanted)
        for name in _FOR_DEVELOPMENT:
            if self._lists([name]):
                break
        self.needs.wanted -= {
            each for each in self.needs.wanted - before if _NOT_FOR_TESTS.fullmatch(name_of(each))
        }

    def for_the_project(self) -> None:
        """Its own requirements, and those of its extras, which may name each other."""
        name, needs = self.built.name if self.built else self.static.name, self.needs
        done: set[str] = set()
        while True:
            for own in [each for each in needs.wanted if name_of(each) == name]:
                needs.wanted.remove(own)
                needs.extras |= Requirement(own).extras
            if not (extras := {"", *needs.extras} - done):
                return
            for extra in sorted(extras):
                self._extra(extra)
            done |= extras

    def for_pytests_options(self) -> None:
        """pytest won't start without the plug-ins that `addopts` relies on, and many projects never list them."""
        files = "\n".join(map(self.sources.optional, ("pytest.ini", "tox.ini", "setup.cfg")))
        options = " ".join([self.static.addopts, *_ADDOPTS.findall(re.sub(r"(?m)^\s*[#;].*", " ", files))])
        named = set(map(name_of, self.needs.wanted))
        for plugin, option in _PLUGIN_OPTIONS.items():
            if plugin not in named and re.search(rf"(?<![\w-])({option})", options):
                self.needs.wanted.add(plugin)

    def _extras_for_tox(self) -> None:
        """The project's optional features that its tests cover."""
        listed = "\n".join(_TOX_EXTRAS.findall(self.sources.optional("tox.ini")))
        words = re.findall(r"[\w.-]+", re.sub(r"[#;].*|.*:", "", listed))
        named = {str(canonicalize_name(word)) for word in words if word not in _FOR_DEVELOPMENT}
        for extra in self.built.extras if self.built else self.static.extras:
            if extra in named and not _NO_FEATURE.fullmatch(extra):
                self._extra(extra)

    def _lists(self, names: Iterable[str]) -> bool:
        found = False
        for name in names:
            if name in self.static.groups:
                for line in self.static.groups[name]:
                    self.needs.add(line, f"{pyproject.PATH}, group {name!r}")
            elif name in (self.built.extras if self.built else self.static.extras):
                self._extra(name)
            elif path := next(filter(self.sources.has, (each.format(name) for each in _FILES)), None):
                self._file(path)
            else:
                continue
            found = True
        return found

    def _file(self, path: str) -> None:
        if self.needs.catalog:  # an export of the lock, which may be stale
            listed = Needs(self.needs.markers)
            listed.read(path, self.sources.text)
            self.needs.wanted |= {*listed.pins, *map(name_of, listed.wanted)}
        else:
            self.needs.read(path, self.sources.text)

    def _extra(self, extra: str) -> None:
        """The empty name stands for the project's plain requirements."""
        if self.built:
            for line in self.built.requires:
                if not extra or "extra" in line.partition(";")[2]:
                    self.needs.add(line, "the project's requirements", extra)
        else:
            for line in self.static.extras.get(extra, ()) if extra else self.static.dependencies:
                self.needs.add(line, pyproject.PATH)
