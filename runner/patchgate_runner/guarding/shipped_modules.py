"""Recognizes modules that have a test-like path but are part of what the project ships, such as `web.test`.

Also finds the opposite: test helpers whose path isn't test-like.
"""

from __future__ import annotations

import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property

from patchgate_runner.files import Files
from patchgate_runner.guarding.path_names import (
    find_test_component,
    has_helper_module_name,
    has_test_module_name,
    is_conftest,
)
from patchgate_runner.guarding.pytest_conventions import defines_tests, get_fixture
from patchgate_runner.guarding.python_modules import ModuleIndex, PythonModule
from patchgate_runner.guarding.python_nodes import IMPORTS, get_expression, get_final_name, get_imports
from patchgate_runner.guarding.word_index import WordIndex

_SUITE_DIRECTORY = re.compile(r"[Tt]ests|__\w+__|test_?data|unittests?|.*[_-]tests")
_PLUGIN_CODE = re.compile(rb"(?m)^(?:@(?:pytest\w*\.)?fixture\b|def pytest_)")
_IMPORT_OF_TESTS = re.compile(
    rb"(?m)^[ \t]*(?:from|import)\b[^\n#]*test|^[ \t]*from [^\n]*\([^)]{0,2000}test"
)


class ShippedModuleFinder:
    def __init__(self, files: Files, collected_paths: frozenset[str], test_patterns: Sequence[str]) -> None:
        self._files = files
        self._collected_paths = collected_paths
        self._test_patterns = test_patterns
        self.defines_tests = cache(self._defines_tests)
        self._has_suite = cache(self._check_for_suite)
        self._get_imported_paths = cache(self._find_imported_paths)

    def is_shipped(self, path: str, test_component: str) -> bool:
        """`test_component` is the prefix of `path` that is named like a test. `path` may be a new file."""
        if (
            not path.endswith(".py")
            or is_conftest(path)
            or not (package := self._find_package(test_component))
        ):
            return False
        if has_test_module_name(path) and path not in self._files.tree.files:
            return False
        if path == test_component:
            is_apart_from_tests = not self._has_suite(posixpath.dirname(path), False)
        else:
            inner = find_test_component("x/" + path.removeprefix(test_component + "/"))
            directories = [test_component, *([inner] if inner and not inner.endswith(".py") else [])]
            is_suite = any(_SUITE_DIRECTORY.fullmatch(posixpath.basename(each)) for each in directories)
            is_project = package == test_component and not directories[1:]
            is_apart_from_tests = is_project or not (is_suite or self._has_suite(test_component, True))
        if not is_apart_from_tests and (
            has_test_module_name(path) or path not in self._get_imported_paths(package)
        ):
            return False
        return not self.defines_tests(path) and not self._is_test_support(path)

    def has_test_modules(self, directory: str) -> bool:
        """Whether `directory` itself, not a subdirectory, holds tests."""
        return self._has_suite(directory, False)

    def find_test_helpers(self, plugin_names: Iterable[str]) -> set[str]:
        """The modules outside test directories that only serve tests. `plugin_names` are those of pytest's `-p`."""
        index, existing = ModuleIndex(self._files), self._files.tree.files
        modules = {path for path in existing if path.endswith(".py") and not find_test_component(path)}
        modules -= {*self._collected_paths, *self._suite_candidates.get("", ())}
        siblings = (
            path
            for path in filter(has_helper_module_name, modules)
            if self.has_test_modules(posixpath.dirname(path)) and self._is_test_support(path)
        )
        tested = {
            posixpath.basename(path).removeprefix("test_") for path in self._suite_candidates.get("", ())
        }
        plugins = filter(
            self._is_local_plugin, modules.intersection(self._list_loaded_paths(index, plugin_names))
        )
        helpers = {path for path in (*siblings, *plugins) if posixpath.basename(path) not in tested}
        source_words = WordIndex(self._files, modules - helpers)
        return {
            path
            for path in helpers
            if (module := index.get_module(path))
            and not any(
                path in index.list_imported_paths(importer)
                for importer in source_words.find_paths(module.import_name)
            )
        }

    def _list_loaded_paths(self, index: ModuleIndex, plugin_names: Iterable[str]) -> Iterator[str | None]:
        """Yields the modules that pytest loads as plug-ins, or that a conftest.py imports."""
        yield from (index.find_module_path("conftest.py", name) for name in plugin_names)
        for path in filter(is_conftest, self._suite_candidates.get("", ())):
            yield from index.list_imported_paths(path)
            conftest = index.get_module(path)
            for statement in conftest.scope.bindings.get("pytest_plugins", ()) if conftest else ():
                names = (node.text for node in statement.node.walk() if node.kind == "string")
                yield from (index.find_module_path(path, name) for name in names)

    def _is_local_plugin(self, path: str) -> bool:
        """Whether the module defines fixtures or hooks, and isn't part of the project's own package."""
        package = path.partition("/")[0].removesuffix(".py").lower()
        is_shipped = package in ("src", self._project_name) or "pytest" in package + self._project_name
        return not is_shipped and bool(_PLUGIN_CODE.search(self._files.read(path) or b""))

    def _find_package(self, test_component: str) -> str | None:
        """The top-level package that contains `test_component`, or that it is."""
        existing = self._files.tree.files
        package, parent = None, posixpath.dirname(test_component)
        while parent and (f"{parent}/__init__.py" in existing or posixpath.dirname(parent) == "src"):
            package, parent = parent, posixpath.dirname(parent)
        name = posixpath.basename(test_component).removesuffix(".py")
        is_project = not package and parent in ("", "src") and name.lower() == self._project_name
        return test_component if is_project else package

    @cached_property
    def _project_name(self) -> str:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            document = tomllib.loads((self._files.read("pyproject.toml") or b"").decode("utf-8-sig"))
            return re.sub(
                r"[-.]", "_", (document.get("project") or document["tool"]["poetry"])["name"]
            ).lower()
        return ""

    @cached_property
    def _suite_candidates(self) -> dict[str, list[str]]:
        """For each directory, the files at any depth below it that may hold tests."""
        candidates = defaultdict(list)
        for path in self._files.tree.files:
            if path.endswith(".py") and (
                has_test_module_name(path) or is_conftest(path) or path in self._collected_paths
            ):
                directory = path
                while directory:
                    candidates[directory := posixpath.dirname(directory)].append(path)
        return candidates

    def _check_for_suite(self, directory: str, is_recursive: bool) -> bool:
        paths = self._suite_candidates.get(directory, ())
        return any(
            path in self._collected_paths or (is_recursive and is_conftest(path)) or self.defines_tests(path)
            for path in paths
            if is_recursive or posixpath.dirname(path) == directory
        )

    def _parse_module(self, path: str) -> PythonModule | None:
        """The tree isn't retained, since a classifier is cached for as long as its snapshot is in use."""
        return ModuleIndex(self._files).get_module(path)

    def _defines_tests(self, path: str) -> bool:
        """True also if the file can't be parsed, or if it is named like a test module and may inherit tests."""
        if path not in self._files.tree.files:
            return False
        if not (module := self._parse_module(path)):
            return True
        classes = (each for each in module.scope.statements if each.is_class and each.bases)
        inherits_tests = has_test_module_name(path) and any("Test" in each.name for each in classes)
        return inherits_tests or defines_tests(module, self._test_patterns)

    def _is_test_support(self, path: str) -> bool:
        """Whether the module has fixtures or assertion helpers, so that editing it can weaken a test."""
        module = self._parse_module(path)
        for statement in module.scope.walk() if module else ():
            if get_fixture(statement) or statement.definition.kind == "assert_statement":
                return True
            if statement.is_function:
                body = statement.definition["body"]
                has_result = any(each.kind == "return_statement" and each.children for each in body.walk())
                calls = (get_expression(each) for each in body.walk() if each.kind == "expression_statement")
                names = (get_final_name(each["function"]) for each in calls if each.kind == "call")
                asserts = any(
                    each.kind == "assert_statement" or each.text == "AssertionError" for each in body.walk()
                )
                asserts = asserts or any(name.startswith("assert") or name == "fail" for name in names)
                if asserts and (
                    not has_result or statement.name.startswith(("assert", "check", "verify", "expect"))
                ):
                    return True
        return False

    def _find_imported_paths(self, package: str) -> set[str]:
        """The files with test-like paths that the package's other modules import, directly or indirectly."""
        index = ModuleIndex(self._files, [posixpath.dirname(package)])
        candidates = (path for path in self._files.under(package) if path.endswith(".py"))
        importers = (path for path in candidates if "test" not in path.removeprefix(package))
        pending = [path for path in importers if _IMPORT_OF_TESTS.search(self._files.read(path) or b"")]
        found: set[str] = set()
        while pending:
            module = index.get_module(importer := pending.pop())
            # An import within a function is typically that of a `test()` entry point, which runs the suite.
            nodes = module.tree.root.walk(("function_definition",)) if module else ()
            for imported in (each for node in nodes if node.kind in IMPORTS for each in get_imports(node)):
                paths = (
                    set(filter(find_test_component, index.find_imported_paths(importer, imported))) - found
                )
                found |= paths
                pending += paths
        return found
