"""Lists what a patch does to a protected Python module, and which of those edits are proved harmless."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from patchgate_runner.guarding.added_code import AddedCodeChecker, is_action
from patchgate_runner.guarding.analysis_context import AnalysisContext
from patchgate_runner.guarding.appended_code import AppendedCodeChecker
from patchgate_runner.guarding.class_hierarchy import walk_ancestors
from patchgate_runner.guarding.decorator_edits import DecoratorComparison
from patchgate_runner.guarding.edits import Assessment, ProtectedEdit, combine_assessments, format_diff
from patchgate_runner.guarding.function_edits import FunctionComparison, is_skip_statement
from patchgate_runner.guarding.module_facts import ModuleFacts
from patchgate_runner.guarding.path_names import has_test_module_name
from patchgate_runner.guarding.pytest_conventions import (
    HOOK_NAME,
    SETUP_NAME,
    get_fixture,
    is_skip_mark,
    is_test_function,
)
from patchgate_runner.guarding.python_modules import ModuleIndex, PythonModule, Scope, Statement
from patchgate_runner.guarding.python_nodes import get_callee
from patchgate_runner.guarding.python_syntax import Node
from patchgate_runner.guarding.statement_matching import match_statements

_ANNOTATION_AGNOSTIC_DECORATORS = (
    *("pytest.", "pytest_asyncio.", "unittest.", "mock.", "contextlib."),
    *("builtins.staticmethod", "builtins.classmethod"),
)
_DATA_DIRECTORY = re.compile(
    r"(?i)(data|(fixture|case|sample|example|resource|input|snapshot|file)s?|expected|golden|corpus|typing)(/|_tests?/)"
)


class PythonEditFinder:
    def __init__(self, context: AnalysisContext) -> None:
        self._context = context
        self._appended_checker = AppendedCodeChecker(context)
        patterns = context.classifier.test_function_patterns
        self._get_facts = cache(lambda module: ModuleFacts(module, patterns))

    def find_edits(self, path: str) -> list[ProtectedEdit]:
        context = self._context
        old, new = context.old_index.get_module(path), context.new_index.get_module(path)
        existed, exists = path in context.old.tree.files, path in context.new.tree.files
        if not existed and not self._may_be_imported(path, new):
            return []
        if old and new and not new.tree.source.startswith(old.tree.source) and self._is_test_input(old):
            return [
                context.describe_file(
                    path, Assessment("changes a Python file that tests read as data", False)
                )
            ]
        if old and new and _is_extended(old, new) and not self._may_be_imported(path, new):
            return [context.describe_file(path, Assessment("appends to a script", True))]
        if (existed and not old) or (exists and not new):
            return [
                context.describe_file(
                    path, Assessment("can't be parsed as Python" if exists else "is removed", False)
                )
            ]
        comparison = _ModuleComparison(context, self._appended_checker, self._get_facts, path)
        if new:
            return comparison.compare_modules(old, new)
        assert old
        return comparison.list_removed_tests(old) or [
            context.describe_file(path, Assessment("is removed", False))
        ]

    def _is_test_input(self, module: PythonModule) -> bool:
        """Whether the file's comments, formatting and imports may matter, as in the input of a linter."""
        context, path = self._context, module.path
        if not _DATA_DIRECTORY.search(path) or path.endswith(("conftest.py", "__init__.py")):
            return False
        if self._get_facts(module).has_tests or any(map(get_fixture, module.scope.statements)):
            return False
        importers = context.old_words.find_paths(module.import_name)
        return not any(path in context.old_index.list_imported_paths(each) for each in importers)

    def _may_be_imported(self, path: str, module: PythonModule | None) -> bool:
        """A file that neither the test runner nor a test imports is data, or a script that tests start."""
        context, filename = self._context, posixpath.basename(path)
        if (
            filename in ("conftest.py", "__init__.py")
            or filename.startswith("test")
            or has_test_module_name(path)
        ):
            return True
        if context.classifier.collects_any_module or (module and self._get_facts(module).has_tests):
            return True
        name = filename.removesuffix(".py")
        for words, index in (
            (context.old_words, context.old_index),
            (context.changed_words, context.new_index),
        ):
            for other_path in words.find_paths(name) - {path}:
                other = index.get_module(other_path)
                if not other or name in self._get_facts(other).module_references:
                    return True
        return path in context.classifier.command_paths


def _is_extended(old: PythonModule, new: PythonModule) -> bool:
    old_digests, new_digests = ([each.digest for each in module.tree.root.children] for module in (old, new))
    return len(old_digests) < len(new_digests) and new_digests[: len(old_digests)] == old_digests


class _ModuleComparison:
    def __init__(
        self,
        context: AnalysisContext,
        appended_checker: AppendedCodeChecker,
        get_facts: Callable[[PythonModule], ModuleFacts],
        path: str,
    ) -> None:
        self._context, self._appended_checker, self._get_facts = context, appended_checker, get_facts
        self._path = path
        self._test_edits: dict[str, list[tuple[Assessment, str]]] = defaultdict(list)
        self._other_edits: list[ProtectedEdit] = []
        self._added: list[tuple[Statement, Statement | None]] = []

    def compare_modules(self, old: PythonModule | None, new: PythonModule) -> list[ProtectedEdit]:
        self._compare_scopes(old.scope if old else Scope(new, None, ()), new.scope)
        checker = AddedCodeChecker(
            self._context, self._get_facts, old, new, [each for each, _ in self._added]
        )
        for statement, old_owner in self._added:
            if problem := checker.find_problem(statement, old_owner):
                scope = old_owner.members if old_owner else old.scope if old else None
                replaced = scope.bindings.get(statement.name) if scope else None
                self._record(
                    replaced[-1] if replaced else None, Assessment(problem, False), "", statement.get_text()
                )
        return self._collect_edits()

    def list_removed_tests(self, old: PythonModule) -> list[ProtectedEdit]:
        for statement in old.scope.statements:
            if self._list_test_names(statement):
                self._record_removal(statement)
        return self._collect_edits()

    def _collect_edits(self) -> list[ProtectedEdit]:
        edits = []
        for name, entries in self._test_edits.items():
            assessment = combine_assessments([each for each, _ in entries])
            diff = next(diff for each, diff in entries if each.is_harmless == assessment.is_harmless)
            edits.append(ProtectedEdit(self._path, name, *assessment, diff))
        return [*edits, *dict.fromkeys(self._other_edits)]

    def _record(self, old: Statement | None, assessment: Assessment, old_text: str, new_text: str) -> None:
        diff = format_diff(old_text, new_text)
        names = self._list_test_names(old) if old else []
        for name in names:
            self._test_edits[name].append((assessment, diff))
        if not names:
            self._other_edits.append(ProtectedEdit(self._path, "", *assessment, diff))

    def _is_test(self, statement: Statement) -> bool:
        return is_test_function(statement, self._context.classifier.test_function_patterns)

    def _list_test_names(self, statement: Statement) -> list[str]:
        """The tests of the old module that `statement` defines, inherited ones included."""
        if statement.is_class:
            ancestors = walk_ancestors(self._context.old_index, statement)
            names = [
                each.name for owner in ancestors for each in owner.members.statements if self._is_test(each)
            ]
            nested = (
                name
                for each in statement.members.statements
                if each.is_class
                for name in self._list_test_names(each)
            )
            return [*(f"{statement.qualified_name}::{name}" for name in dict.fromkeys(names)), *nested]
        if not self._is_test(statement):
            return []
        if not (owner := statement.owner):
            return [statement.name]
        inheritors = self._context.old_hierarchy.find_inheritors(owner, statement.name)
        owners = [each for each in inheritors if each.module is owner.module]
        if not owners or owner.name.startswith("Test") or owner.bases:
            owners.insert(0, owner)
        return [f"{each.qualified_name}::{statement.name}" for each in owners]

    def _compare_scopes(self, old: Scope, new: Scope) -> None:
        matching = match_statements(old, new)
        for statement, counterpart in matching.pairs.items():
            if statement.is_class:
                self._compare_classes(statement, counterpart)
            elif not statement.imported and statement.header is None:
                self._compare_statements(statement, counterpart)
            problem = "moves" if statement in matching.moved else ""
            if statement.condition != counterpart.condition:
                problem = "changes the condition around"
            if problem:
                assessment = Assessment(f"{problem} {self._describe(statement)}", False)
                self._record(statement, assessment, statement.get_text(), "")

        added_imports = {each.name: each for each in matching.added if each.imported}
        replacements = set()
        for statement in matching.removed:
            if not statement.imported:
                self._record_removal(statement, new)
            elif replacement := added_imports.pop(statement.name, None):
                replacements.add(replacement)
                self._record(
                    None,
                    self._assess_new_origin(statement, replacement),
                    statement.get_text(),
                    replacement.get_text(),
                )
            else:
                self._record(None, self._assess_removed_import(statement, new), statement.get_text(), "")

        extended = {
            clause
            for each in matching.pairs.values()
            if each.header is not None
            for clause in each.node.children
        }
        for statement in matching.added:
            if (
                statement.header is not None
                and statement.node.kind.endswith("_clause")
                and statement.node in extended
            ):
                self._record(
                    None,
                    Assessment("adds a clause to an existing statement", False),
                    "",
                    statement.get_text(),
                )
            elif statement not in replacements:
                self._added.append((statement, old.owner))

    def _compare_classes(self, old: Statement, new: Statement) -> None:
        assessments = list(
            DecoratorComparison(self._context, old, new).compare_decorators(old.decorators, new.decorators)
        )
        old_header, new_header = (
            [c.digest for c in each.definition.children if c.role != "body"] for each in (old, new)
        )
        if old_header != new_header:
            assessments.append(Assessment(f"changes the bases of {old.name}", False))
        if assessments:
            self._record(old, combine_assessments(assessments), _get_header_text(old), _get_header_text(new))
        self._compare_scopes(old.members, new.members)

    def _compare_statements(self, old: Statement, new: Statement) -> None:
        old_text, new_text = old.get_text(), new.get_text()
        if old.node.digest == new.node.digest:
            if old_text == new_text:
                return
            assessments = []
        elif old.is_function:
            assessments = list(self._compare_functions(old, new))
        else:
            assessments = list(self._compare_variables(old, new))
        assessment = combine_assessments(assessments)
        if not assessment.is_harmless and not self._is_test(old):
            assessment = Assessment(f"changes {self._describe(old)}", False)
        self._record(old, assessment, old_text, new_text)

    def _compare_functions(self, old: Statement, new: Statement) -> Iterator[Assessment]:
        yield from DecoratorComparison(self._context, old, new).compare_decorators(
            old.decorators, new.decorators
        )
        comparison = FunctionComparison(self._context, self._appended_checker, old, new)
        is_test = self._is_test(old)
        yield from comparison.compare_signatures(
            is_test=is_test, ignore_annotations=self._has_inert_annotations(new)
        )
        if old.definition["body"].digest != new.definition["body"].digest:
            # A test that other code calls is also a helper, whose effects precede the caller's assertions.
            if is_test and old.name not in self._get_facts(new.module).global_reads:
                yield from comparison.compare_test_bodies()
            else:
                yield Assessment("changes the body", False)

    def _has_inert_annotations(self, function: Statement) -> bool:
        module = function.module
        for decorator in function.decorators:
            is_known = module.qualify_name(get_callee(decorator)).startswith(_ANNOTATION_AGNOSTIC_DECORATORS)
            if not is_known and not is_skip_mark(self._context.new_index, module, decorator):
                return False
        if self._is_test(function) or get_fixture(function) or SETUP_NAME.fullmatch(function.name):
            return True
        if function.owner:
            return function.owner.name.startswith("Test")
        return function.name not in self._get_facts(module).non_call_reads

    def _compare_variables(self, old: Statement, new: Statement) -> Iterator[Assessment]:
        assert old.value and new.value
        comparison = DecoratorComparison(self._context, old, new)
        annotations = {each and each.digest for each in (s.definition.get_child("type") for s in (old, new))}
        if len(annotations) > 1:
            yield Assessment("changes an annotation", False)
        elif old.name == "pytestmark":
            yield from comparison.compare_decorators(_list_marks(old.value), _list_marks(new.value))
        elif self._is_parameter_table(old, new):
            yield from comparison.compare_tables(old.value, new.value, None)
        else:
            yield Assessment("changes a variable", False)

    def _is_parameter_table(self, old: Statement, new: Statement) -> bool:
        old_facts, new_facts = self._get_facts(old.module), self._get_facts(new.module)
        return (
            old.name in old_facts.global_reads
            and old.name not in old_facts.non_table_reads | old_facts.dynamic_names
            and old.name in new_facts.global_reads
            and not self._context.is_used_by_importer(new.module, old.name)
        )

    def _record_removal(self, statement: Statement, new: Scope | None = None) -> None:
        if statement.is_class and self._list_test_names(statement):
            tests = [each for each in statement.members.walk() if self._is_test(each)]
            own_names = {each.qualified_name for each in tests}
            for test in tests:
                self._record_removal(test)
            diff = format_diff(_get_header_text(statement), "")
            for name in (each for each in self._list_test_names(statement) if each not in own_names):
                self._test_edits[name].append((Assessment("removes the test", False), diff))
            return
        if new and self._is_removed_skip(statement, new):
            assessment = Assessment("removes a skip or xfail mark", True)
        else:
            assessment = Assessment(f"removes {self._describe(statement)}", False)
        self._record(statement, assessment, statement.get_text(), "")

    def _is_removed_skip(self, statement: Statement, new: Scope) -> bool:
        index, module = self._context.old_index, statement.module
        if not statement.value:
            return is_skip_statement(module, statement.node)
        if not all(is_skip_mark(index, module, each) for each in _list_marks(statement.value)):
            return False
        return statement.name == "pytestmark" or (
            statement.value.kind in ("call", "attribute") and self._is_unused(statement.name, new.module)
        )

    def _is_unused(self, name: str, module: PythonModule) -> bool:
        is_read = name in self._get_facts(module).global_reads
        return not is_read and not self._context.is_used_by_importer(module, name)

    def _assess_removed_import(self, statement: Statement, new: Scope) -> Assessment:
        assert statement.imported
        origins = {
            each.imported and each.imported.qualified_name for each in new.bindings.get(statement.name, ())
        }
        is_duplicate = origins == {statement.imported.qualified_name}
        is_unused = not statement.owner and self._is_unused(statement.name, new.module)
        if (is_duplicate or is_unused) and not self._is_active_import(statement, self._context.old_index):
            return Assessment("removes an unused import", True)
        return Assessment(f"removes the import of {statement.name}", False)

    def _assess_new_origin(self, old: Statement, new: Statement) -> Assessment:
        assert old.imported and new.imported
        context, name = self._context, old.name
        old_origin, new_origin = old.imported.qualified_name, new.imported.qualified_name
        is_active = self._is_active_import(old, context.old_index) or self._is_active_import(
            new, context.new_index
        )
        is_only_binding = (
            len(new.module.scope.bindings.get(name, ())) == 1 and "*" not in new.module.scope.bindings
        )
        if not is_active and is_only_binding:
            if name not in self._get_facts(old.module).global_reads and not context.is_used_by_importer(
                new.module, name
            ):
                return Assessment("changes an import that existing tests don't use", True)
            # The old location may re-export the name, before or after the patch.
            definitions = [
                (found.module.path, found.qualified_name) if found else None
                for found in (
                    context.new_index.resolve_name(new.module, [name]),
                    context.new_index.resolve_name(old.module, [name]),
                    context.old_index.resolve_name(old.module, [name]),
                )
            ]
            is_same = definitions[0] and definitions[0] in definitions[1:]
            if old.condition == new.condition and (is_same or old_origin == new_origin):
                return Assessment("imports the same object in another way", True)
        return Assessment(f"takes {name} from {new_origin} instead of {old_origin}", False)

    def _is_active_import(self, statement: Statement, index: ModuleIndex) -> bool:
        """Whether the import matters even if the name is never read: pytest finds it, or it runs test code."""
        assert statement.imported
        name, imported = statement.name, statement.imported
        is_module = not imported.member and not imported.is_aliased
        if name == "*" or SETUP_NAME.fullmatch(name) or (HOOK_NAME.fullmatch(name) and not is_module):
            return True
        definition = index.resolve_name(statement.module, [name]) if imported.member else None
        if definition:
            members = definition.members.walk() if definition.is_class else [definition]
            if any(self._is_test(each) or get_fixture(each) for each in members):
                return True
        elif imported.member and (
            name.startswith("test") or name in self._get_facts(statement.module).used_fixtures
        ):
            return True
        paths = index.find_imported_paths(self._path, imported)[-1:]
        helpers = [index.get_module(path) for path in paths if self._context.classifier.is_protected(path)]
        return not definition and any(each and any(map(is_action, each.scope.statements)) for each in helpers)

    def _describe(self, statement: Statement) -> str:
        if self._is_test(statement):
            return "the test"
        if statement.imported:
            return f"the import of {statement.name}"
        if not statement.name:
            return "a statement"
        kind = "class" if statement.is_class else "variable" if statement.value else "helper"
        if statement.is_function and (get_fixture(statement) or HOOK_NAME.fullmatch(statement.name)):
            kind = "fixture" if get_fixture(statement) else "hook"
        return f"the {kind} {statement.qualified_name}"


def _list_marks(value: Node) -> tuple[Node, ...]:
    return value.children if value.kind in ("list", "tuple") else (value,)


def _get_header_text(statement: Statement) -> str:
    last = [child for child in statement.definition.children if child.role != "body"][-1]
    return (
        statement.module.tree.source[statement.node.start_byte : last.end_byte].decode(errors="replace") + ":"
    )
