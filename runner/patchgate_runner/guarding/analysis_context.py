"""The parsed modules and indexes that the analyses of one patch share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from patchgate.tree import Changes
from patchgate_runner.files import Files
from patchgate_runner.guarding.class_hierarchy import ClassHierarchy
from patchgate_runner.guarding.edits import Assessment, ProtectedEdit, format_diff
from patchgate_runner.guarding.path_classifier import PathClassifier
from patchgate_runner.guarding.python_modules import ModuleIndex, PythonModule
from patchgate_runner.guarding.references import DependencyGraph
from patchgate_runner.guarding.side_effects import PurityChecker
from patchgate_runner.guarding.word_index import WordIndex

_SEARCHED_SUFFIXES = (".py", ".sh", ".bash", ".bats", ".js", ".mjs", ".cjs", ".ts")


class AnalysisContext:
    def __init__(
        self, old: Files, new: Files, changes: Changes, classifier: PathClassifier, roots: Sequence[str]
    ) -> None:
        self.old, self.new, self.changes, self.classifier = old, new, changes, classifier
        self.old_index, self.new_index = ModuleIndex(old, roots), ModuleIndex(new, roots)
        self.purity = PurityChecker(self.new_index, classifier.is_protected)
        self.new_dependencies = DependencyGraph(self.new_index, classifier.is_protected)
        self.old_words = WordIndex(old, filter(self._is_searched, classifier.protected_paths))
        """Of the protected code in the snapshot."""
        self.changed_words = WordIndex(
            new, filter(self._is_searched, filter(classifier.is_protected, changes))
        )
        """Of the protected code that the patch adds or edits, as patched."""

    @cached_property
    def old_hierarchy(self) -> ClassHierarchy:
        """Of the classes in the edited test modules, and in the modules that may derive from them."""
        paths = {path for path in self.changes if self.classifier.is_protected(path)}
        modules = [module for path in sorted(paths) if (module := self.old_index.get_module(path))]
        for module in modules:  # grows during iteration
            if any(each.is_class for each in module.scope.statements):
                for path in sorted(self.old_words.find_paths(module.import_name) - paths):
                    if importer := self._get_importer(path, module):
                        paths.add(path)
                        modules.append(importer)
        return ClassHierarchy(self.old_index, modules)

    def describe_file(self, path: str, assessment: Assessment) -> ProtectedEdit:
        """An edit whose diff covers the whole file."""
        old, new = (files.read(path) or b"" for files in (self.old, self.new))
        is_binary = b"\0" in old or b"\0" in new
        diff = (
            ""
            if is_binary
            else format_diff(*(each.decode("utf-8-sig", errors="replace") for each in (old, new)))
        )
        return ProtectedEdit(path, "", *assessment, diff)

    def is_used_by_importer(self, module: PythonModule, name: str) -> bool:
        """Whether other protected code, as patched, may get `name` from `module`."""
        unchanged = self.old_words.find_paths(name) & self.old_words.find_paths(module.import_name)
        changed = self.changed_words.find_paths(name) & self.changed_words.find_paths(module.import_name)
        return bool(changed - {module.path}) or any(path not in self.changes for path in unchanged)

    def _get_importer(self, path: str, module: PythonModule) -> PythonModule | None:
        importer = self.old_index.get_module(path)
        for statement in importer.scope.statements if importer else ():
            if statement.imported and module.path in self.old_index.find_imported_paths(
                path, statement.imported
            ):
                return importer
        return None

    def _is_searched(self, path: str) -> bool:
        return path.endswith(_SEARCHED_SUFFIXES) or path in self.classifier.command_paths
