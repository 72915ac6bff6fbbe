"""Decides whether a path is source, test, settings or documentation, for protection, risk and coverage alike."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Container, Iterable
from enum import Enum, auto
from functools import cached_property, lru_cache

from patchgate.tree import SYMLINK
from patchgate_runner.files import Files
from patchgate_runner.gate import SPEC, Gate
from patchgate_runner.globs import matcher
from patchgate_runner.golden.blessings import blessing_places
from patchgate_runner.golden.cases import USUAL_PLACES, has_cases
from patchgate_runner.guarding import path_names
from patchgate_runner.guarding.commands import CommandClosure
from patchgate_runner.guarding.configured_directories import find_configured_test_directories
from patchgate_runner.guarding.settings import PYTEST_FILES, is_shared_configuration, read_pytest_option
from patchgate_runner.guarding.shipped_modules import ShippedModuleFinder

_SUITE_COMMAND = re.compile(
    r"\b(pytest|unittest|tox|nox|ctest|bats)(\s|$)|\bnode\s+--test\b|(\b|_)tests?(_\w+)?\.(sh|py)(\s|$)"
    r"|\b(make|npm|yarn|pnpm|cargo|go|mvn|gradle|just)(\s+(run|-\S+))*\s+(test|check)"
)
_UNITTEST_MODULE = re.compile(r"(^|/)test[^/]*\.py$")


class PathKind(Enum):
    SOURCE = auto()
    TEST = auto()
    """Tests, their helpers and data, and golden cases. Always protected."""
    SETTINGS = auto()
    """Protected, except for dependency files, and files that the test runner shares with other tools."""
    DOCUMENTATION = auto()


class PathClassifier:
    """For one gate and snapshot. It also classifies paths that aren't in the snapshot."""

    def __init__(self, gate: Gate, files: Files, collected_paths: frozenset[str]) -> None:
        self.collected_paths = collected_paths
        self._gate, self._files = gate, files
        closures = {step: CommandClosure(step.run, files) for step in gate.steps if not step.cases}
        self._command_text = "\n".join(each.text for each in closures.values())
        self.command_paths = frozenset(path for each in closures.values() for path in each.paths)
        """The files that define what the steps' commands do."""
        case_paths = {
            path for step in gate.steps if step.cases for path in (step.cases, files.resolve(step.cases))
        }
        self.suite_step_names = frozenset(
            step.name
            for step, closure in closures.items()
            if step.reports_tests
            or _SUITE_COMMAND.search(closure.text)
            or any(path in closure.text for path in case_paths)
        )
        self.test_function_patterns = tuple(read_pytest_option(files, "python_functions"))
        self._case_paths = case_paths | {path for path in USUAL_PLACES if has_cases(files, path)}
        self._blessing_paths = {path for each in self._case_paths for path in blessing_places(files, each)}
        commands = [words for each in closures.values() for words in each.commands]
        self._test_directories = find_configured_test_directories(commands, files)
        self._runs_tox = bool(re.search(r"\btox\b", self._command_text))
        self._runs_unittest = "unittest" in self._command_text
        self._matches_protect = matcher(gate.policy.protect)
        self._matches_source = matcher(gate.policy.source)
        self._exact_source_paths = {
            posixpath.normpath(each.strip().lstrip("/")) for each in gate.policy.source
        }
        self._shipped = ShippedModuleFinder(files, collected_paths, self.test_function_patterns)
        options = " ".join([self._command_text, *read_pytest_option(files, "addopts")])
        self._helper_paths = self._shipped.find_test_helpers(re.findall(r"\s-p ?([\w.]+)", options))
        self._link_targets: set[str] = set()
        self._link_targets = self._find_link_targets()
        self._protected_kinds = {
            path: kind for path in files.tree.files if (kind := self._find_protected_kind(path))
        }
        self.protected_paths = tuple(self._protected_kinds)
        """Those in the snapshot."""
        self.watched_paths = self._list_watched_paths()
        """The paths that a step must not write to."""

    def classify_path(self, path: str) -> PathKind:
        if kind := self._get_protected_kind(path):
            return kind
        if self._matches_source(path):
            return PathKind.SOURCE
        if is_shared_configuration(path) or path_names.is_dependency_file(path):
            return PathKind.SETTINGS
        return PathKind.DOCUMENTATION if self._is_documentation(path) else PathKind.SOURCE

    def is_protected(self, path: str) -> bool:
        """Whether the source-only run gets the snapshot's version of `path`."""
        return self._get_protected_kind(path) is not None

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and self.is_protected(path)

    def is_golden(self, path: str) -> bool:
        return path in self._blessing_paths or _is_at_or_below(path, self._case_paths)

    def is_pinned(self, path: str) -> bool:
        """Whether every change to `path` needs review, even one to a comment."""
        return path in (SPEC, self._gate.policy.canary) or self._matches_protect(path)

    def is_mentioned(self, word: str) -> bool:
        """Whether a command, a test or a setting contains `word`."""
        kinds = self._protected_kinds
        paths = (
            path for path in kinds if path.endswith((".py", ".sh", ".js")) or kinds[path] is PathKind.SETTINGS
        )
        return self._contains_word((*PYTEST_FILES, *paths), word)

    @cached_property
    def configured_tools(self) -> frozenset[str]:
        """Those of coverage and tox that the gate may run, so that their settings are protected."""
        scripts = [path for path in self.command_paths if not is_shared_configuration(path)]
        has_tox = self._contains_word(scripts, "tox")
        conftests = filter(path_names.is_conftest, self.protected_paths)
        has_coverage = (
            has_tox
            or any("cov" in word for word in read_pytest_option(self._files, "addopts"))
            or any("cov" in value or "COV" in name for name, value in self._gate.environment.env)
            or self._contains_word([*scripts, *conftests], "cov")
        )
        return frozenset(["tox"] * has_tox + ["coverage"] * has_coverage)

    @cached_property
    def configured_fixtures(self) -> frozenset[str]:
        return frozenset(read_pytest_option(self._files, "usefixtures"))

    @cached_property
    def collects_any_module(self) -> bool:
        """Whether pytest may import a module that isn't named like a test module."""
        return any(self._contains_word(PYTEST_FILES, word) for word in ("python_files", "--doctest-modules"))

    def _contains_word(self, paths: Iterable[str], word: str) -> bool:
        contents = (self._files.read(path) or b"" for path in paths if path != SPEC)
        return word in self._command_text or any(word.encode() in each for each in contents)

    def _get_protected_kind(self, path: str) -> PathKind | None:
        return (
            self._protected_kinds.get(path)
            if path in self._files.tree.files
            else self._find_protected_kind(path)
        )

    def _find_protected_kind(self, path: str) -> PathKind | None:
        """The first rule that applies decides."""
        if self.is_pinned(path) or path_names.is_runner_settings(path):
            return PathKind.SETTINGS
        if self.is_golden(path):
            return PathKind.TEST
        if self._matches_source(path) and not self._resists_source_pattern(path):
            return None
        if path in self.command_paths and (
            not is_shared_configuration(path) or self._is_tox_configuration(path)
        ):
            is_module = path.endswith(".py") and (
                path in self.collected_paths or self._shipped.defines_tests(path)
            )
            return PathKind.TEST if is_module else PathKind.SETTINGS
        is_test = (
            path in self.collected_paths
            or path in self._helper_paths
            or _is_at_or_below(path, self._test_directories)
            or _is_at_or_below(path, self._link_targets)
            or self._has_test_path(path)
        )
        return PathKind.TEST if is_test else None

    def _is_tox_configuration(self, path: str) -> bool:
        return self._runs_tox and posixpath.basename(path) == "tox.ini"

    def _resists_source_pattern(self, path: str) -> bool:
        """A broad pattern such as "pkg/**" doesn't unprotect the tests below it. Only their exact paths do."""
        if path_names.is_conftest(path):
            return True
        if path in self._exact_source_paths:
            return False
        is_candidate = path.endswith(".py") and (
            path_names.has_test_module_name(path) or _UNITTEST_MODULE.search(path)
        )
        is_new_test_module = path_names.has_test_module_name(path) and path not in self._files.tree.files
        return (
            path in self.collected_paths
            or is_new_test_module
            or bool(is_candidate and self._shipped.defines_tests(path))
        )

    def _has_test_path(self, path: str) -> bool:
        component = path_names.find_test_component(path)
        if not component and self._runs_unittest and _UNITTEST_MODULE.search(path):
            return (
                path not in self._files.tree.files
                or self._shipped.defines_tests(path)
                or not self._shipped.is_shipped(path, path)
            )
        if not component and "/testing/" in path:
            directory = path.partition("/testing/")[0] + "/testing"
            component = directory if self._shipped.has_test_modules(directory) else None
        return component is not None and not self._shipped.is_shipped(path, component)

    def _is_documentation(self, path: str) -> bool:
        if path_names.has_documentation_suffix(path):
            return True
        directories = path.split("/")[:-1]
        depth = next((index for index, name in enumerate(directories) if name in ("doc", "docs")), None)
        if depth is None:
            return False
        # `package/docs/render.py` is part of the package.
        return not (
            depth
            and "/".join([*directories[:depth], "__init__.py"]) in self._files.tree.files
            and path.endswith(".py")
        )

    def _find_link_targets(self) -> set[str]:
        """The target of a protected link is protected too, unless it is the whole repo or a package."""
        existing = self._files.tree.files
        links = (
            path
            for path, entry in existing.items()
            if entry.mode == SYMLINK and self._find_protected_kind(path)
        )
        targets = set(map(self._files.resolve, links)) - {".", "src"}
        return {target for target in targets if f"{target}/__init__.py" not in existing}

    def _list_watched_paths(self) -> tuple[str, ...]:
        directories = {""}
        for path in self.protected_paths:
            if path.endswith(".py"):
                while (path := posixpath.dirname(path)) not in directories:
                    directories.add(path)
        conftests = [posixpath.join(directory, "conftest.py") for directory in sorted(directories)]
        return tuple(dict.fromkeys([*self.protected_paths, *conftests]))


@lru_cache(maxsize=8)
def get_path_classifier(
    gate: Gate, files: Files, collected_paths: frozenset[str] = frozenset()
) -> PathClassifier:
    """`collected_paths` are the files from which a run showed pytest to collect tests, whatever their names.

    A Python file that yields only doctests is not among them.
    """
    return PathClassifier(gate, files, collected_paths)


def _is_at_or_below(path: str, prefixes: Container[str]) -> bool:
    while prefixes and path:
        if path in prefixes:
            return True
        path = path.rpartition("/")[0]
    return False
