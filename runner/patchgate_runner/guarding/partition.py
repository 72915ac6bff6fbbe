"""Splits a patch into its changes to the source and its changes to protected files, and assesses the latter."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from patchgate.tree import FILE, SYMLINK, Changes, Entry, Tree
from patchgate_runner.environment import Image
from patchgate_runner.files import Files
from patchgate_runner.gate import SPEC, Gate
from patchgate_runner.golden.blessings import BLESSINGS
from patchgate_runner.golden.cases import BadCases, load_cases
from patchgate_runner.guarding import data_files
from patchgate_runner.guarding.analysis_context import AnalysisContext
from patchgate_runner.guarding.doctests import DOCUMENT_SUFFIXES, find_doctest_edits
from patchgate_runner.guarding.documents import assess_document
from patchgate_runner.guarding.edits import COSMETIC, Assessment, ProtectedEdit
from patchgate_runner.guarding.module_edits import PythonEditFinder
from patchgate_runner.guarding.path_classifier import PathClassifier, PathKind
from patchgate_runner.guarding.path_names import is_conftest
from patchgate_runner.guarding.pytest_conventions import defines_tests
from patchgate_runner.guarding.settings import is_shared_configuration, restore_runner_sections
from patchgate_runner.guarding.shadows import ShadowFinder
from patchgate_runner.guarding.shell_syntax import differs_only_in_comments

_CHANGES_SETTINGS = Assessment("changes the test runner's settings", False)


@dataclass(frozen=True, slots=True)
class PatchPartition:
    source: Changes
    """The patch without its changes to protected files: the input of the source-only run."""
    tests: Changes
    """The rest: the patch's tests and settings."""
    edits: tuple[ProtectedEdit, ...]
    """What the patch does to existing tests and settings. New tests that affect no existing one aren't listed."""


def partition_patch(
    gate: Gate, old: Files, new: Files, changes: Changes, classifier: PathClassifier, image: Image
) -> PatchPartition:
    context = AnalysisContext(old, new, changes, classifier, image.roots)
    python_finder, shadow_finder = PythonEditFinder(context), ShadowFinder(old.tree, classifier, image)
    source_dependencies = _find_new_source_dependencies(context)
    source: dict[str, Entry | None] = {}
    tests: dict[str, Entry | None] = {}
    edits: list[ProtectedEdit] = []
    for path, entry in changes.items():
        old_entry = old.tree.files.get(path)
        if not old_entry and gate.origin == "patch" and (path == SPEC or path in classifier.command_paths):
            source[path] = entry  # a first spec's own scripts, without which there is no gate
        elif not old_entry and (module := shadow_finder.find_shadowed_module(path)):
            tests[path] = entry
            edits.append(
                context.describe_file(path, Assessment(f"would be imported in place of {module}", False))
            )
        elif classifier.is_protected(path) and path not in source_dependencies:
            tests[path] = entry
            edits += _find_protected_edits(context, python_finder, path)
        elif is_shared_configuration(path) and (restored := _restore_sections(context, path)) != entry:
            tests[path] = entry
            edits.append(context.describe_file(path, _CHANGES_SETTINGS))
            if restored != old_entry:
                source[path] = restored
        else:
            source[path] = entry
    edits += find_doctest_edits(context, _list_doctest_paths(context))
    if tests:
        source, tests = _drop_conflicts(source, old.tree), _drop_conflicts(tests, old.tree)
    return PatchPartition(source, tests, tuple(edits))


def _find_new_source_dependencies(context: AnalysisContext) -> set[str]:
    """New modules with test-like names that the patched source imports. The source can't run without them."""
    classifier, index = context.classifier, context.new_index
    paths = [path for path, entry in context.changes.items() if entry and path.endswith(".py")]
    new_paths = (path for path in paths if path not in context.old.tree.files and not is_conftest(path))
    candidates = {path for path in new_paths if classifier.classify_path(path) is PathKind.TEST}
    sources = (path for path in paths if candidates and classifier.classify_path(path) is PathKind.SOURCE)
    pending = [path for path in sources if b"test" in (context.new.read(path) or b"")]
    found: set[str] = set()
    while pending:
        importer = index.get_module(pending.pop())
        for statement in importer.scope.statements if importer else ():
            if importer and statement.imported:
                for path in candidates.intersection(
                    index.find_imported_paths(importer.path, statement.imported)
                ):
                    candidates.remove(path)
                    if (module := index.get_module(path)) and not defines_tests(module):
                        found.add(path)
                        pending.append(path)
    return found


def _list_doctest_paths(context: AnalysisContext) -> list[str]:
    classifier = context.classifier
    paths = [path for path in context.changes if path.endswith((".py", *DOCUMENT_SUFFIXES))]
    if not any(b">>>" in (context.old.read(path) or b"") for path in paths):
        return []
    return paths if classifier.is_mentioned("doctest") else list(filter(classifier.is_protected, paths))


def _find_protected_edits(
    context: AnalysisContext, python_finder: PythonEditFinder, path: str
) -> Iterator[ProtectedEdit]:
    classifier = context.classifier
    old_entry, new_entry = context.old.tree.files.get(path), context.new.tree.files.get(path)
    if posixpath.basename(path) == BLESSINGS and classifier.is_golden(path):
        return  # a blessing is judged by the output that it excuses
    assessment: Assessment | None = None
    if new_entry and (new_entry.mode == SYMLINK or (old_entry and old_entry.mode != new_entry.mode)):
        assessment = Assessment("is a link, or changes its mode", False)
    elif classifier.classify_path(path) is PathKind.SETTINGS:
        assessment = (
            COSMETIC if _is_cosmetic(context, path) else Assessment("is part of how the gate runs", False)
        )
    elif not path.endswith(".py"):
        assessment = _assess_test_file(context, path)
    if assessment:
        yield context.describe_file(path, assessment)
    is_link = any(entry and entry.mode == SYMLINK for entry in (old_entry, new_entry))
    if path.endswith(".py") and is_link and not assessment:
        yield context.describe_file(path, Assessment("is removed", False))
    elif path.endswith(".py") and not is_link:
        edits = python_finder.find_edits(path)
        yield from (edit for edit in edits if edit.test_name or not assessment)


def _is_cosmetic(context: AnalysisContext, path: str) -> bool:
    """Whether a settings file differs only in comments and formatting."""
    old, new = context.old.read(path), context.new.read(path)
    if old is None or new is None or context.classifier.is_pinned(path):
        return False
    if path.endswith(".py"):
        before, after = context.old_index.get_module(path), context.new_index.get_module(path)
        return bool(before and after and before.tree.root.digest == after.tree.root.digest)
    if posixpath.basename(path) in ("pytest.ini", ".pytest.ini"):
        return restore_runner_sections(path, old, new, ()) == new
    return data_files.is_shell_script(path, old) and differs_only_in_comments(old, new)


def _assess_test_file(context: AnalysisContext, path: str) -> Assessment | None:
    """For a file that isn't Python. Returns None if the change can't affect an existing test."""
    classifier = context.classifier
    old, new = context.old.read(path), context.new.read(path)
    if is_shared_configuration(path) and _restore_sections(context, path) != context.new.tree.files.get(path):
        return _CHANGES_SETTINGS
    if posixpath.basename(path).startswith("README") and path not in classifier.collected_paths:
        return None
    is_document = path in classifier.collected_paths and path.endswith(DOCUMENT_SUFFIXES)
    if is_document and old is not None and (new is not None or b">>>" in old):
        return assess_document(path, old, new or b"")
    if new is None:
        return Assessment("is removed", False)
    if path.endswith((".pyc", ".so")):
        return Assessment("is compiled code", False)
    if old is None:
        return None if classifier.is_golden(path) else data_files.assess_new_file(context, path)
    if classifier.is_golden(path):
        is_harmless = _only_adds_cases(context, path)
        return Assessment("adds golden cases" if is_harmless else "changes a golden case", is_harmless)
    return data_files.assess_changed_file(context, path)


def _only_adds_cases(context: AnalysisContext, path: str) -> bool:
    try:
        return set(load_cases(context.old, path).cases) <= set(load_cases(context.new, path).cases)
    except BadCases:  # one file of a directory of cases, where any change counts
        return False


def _restore_sections(context: AnalysisContext, path: str) -> Entry | None:
    """The patched version of a shared configuration file, with the test runner's old sections."""
    old, new = context.old.read(path) or b"", context.new.read(path) or b""
    entry = context.new.tree.files.get(path)
    restored = restore_runner_sections(path, old, new, context.classifier.configured_tools)
    # A link's target could be edited later without a change to this path.
    if restored == new and not (entry and entry.mode == SYMLINK):
        return entry
    if restored == old or not restored.strip():
        return context.old.tree.files.get(path)
    return Entry(FILE, context.old.blobs.write(restored), len(restored))


def _drop_conflicts(changes: dict[str, Entry | None], snapshot: Tree) -> dict[str, Entry | None]:
    """Omits new files whose path is occupied by something that only the other half of the patch deletes."""
    tree = snapshot.with_changes(changes)

    def has_conflict(path: str) -> bool:
        parts = path.split("/")
        is_below_file = any("/".join(parts[:depth]) in tree.files for depth in range(1, len(parts)))
        return is_below_file or (path in snapshot.folders and path in tree.folders)

    return {path: entry for path, entry in changes.items() if not (entry and has_conflict(path))}
