"""Decides whether a statement that a patch adds to a module or class can affect an existing test."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from patchgate_runner.guarding.analysis_context import AnalysisContext
from patchgate_runner.guarding.class_hierarchy import walk_ancestors
from patchgate_runner.guarding.function_edits import is_skip_statement
from patchgate_runner.guarding.module_facts import ModuleFacts
from patchgate_runner.guarding.path_names import is_conftest
from patchgate_runner.guarding.pytest_conventions import (
    BUILTIN_FIXTURES,
    HOOK_NAME,
    SETUP_NAME,
    get_fixture,
    is_test_function,
)
from patchgate_runner.guarding.python_modules import PythonModule, Statement, is_main_guard
from patchgate_runner.guarding.python_nodes import get_identifiers, get_root_name, get_targets
from patchgate_runner.guarding.side_effects import find_new_containers

_TEST_CASE_MEMBER = re.compile(
    r"assert[A-Z].*|fail([A-Z].*|ureException)?|run(Test)?|debug|id|skipTest|subTest|longMessage|shortDescription"
    r"|(add|do|enter)[A-Z].*|defaultTestResult|countTestCases|_[a-z]+[A-Z].*|_outcome|_subtest|_cleanups"
)
_PLAIN_BASE = re.compile(r"builtins\.object|unittest\.\w*TestCase|abc\.ABC|typing\.Generic")


def is_action(statement: Statement) -> bool:
    """Whether a module-level statement exists for its side effect."""
    if statement.name or statement.header is not None or is_main_guard(statement.node):
        return False
    nodes = statement.node.walk(("function_definition", "class_definition"))
    return any(node.kind == "call" or any(each.children for each in get_targets(node)) for node in nodes)


class AddedCodeChecker:
    """For the statements `added` to `new`. `old` is None if the file is new."""

    def __init__(
        self,
        context: AnalysisContext,
        get_facts: Callable[[PythonModule], ModuleFacts],
        old: PythonModule | None,
        new: PythonModule,
        added: Sequence[Statement],
    ) -> None:
        self._context, self._get_facts = context, get_facts
        self._old, self._new = old, new
        self._is_isolated = not old and posixpath.basename(new.path) not in ("conftest.py", "__init__.py")
        """Whether the module's names are invisible to existing tests."""
        nodes = (
            node for each in added if not each.owner for node in each.node.walk(("function_definition",))
        )
        self._new_containers = find_new_containers(nodes) - (old.scope.bindings.keys() if old else set())
        self._get_identifiers = cache(get_identifiers)
        self._is_plain_test_class = cache(self._check_plain_test_class)

    def find_problem(self, statement: Statement, old_owner: Statement | None) -> str | None:
        """Describes how `statement` can affect an existing test. `old_owner` is the class that gains it."""
        return next(self._list_problems(statement, old_owner), None)

    def _list_problems(self, statement: Statement, old_owner: Statement | None) -> Iterator[str]:
        if is_main_guard(statement.node):
            if self._old and statement is not self._new.scope.statements[-1]:
                yield "adds a __main__ block before existing code"
            return
        for name in sorted(statement.bound_names):
            if old_owner:
                yield from self._check_member_name(statement, name, old_owner)
            else:
                yield from self._check_global_name(statement, name)
        yield from self._check_fixture(statement)
        if statement.imported:
            yield from self._check_imported_modules(statement)
        else:
            yield from self._check_purity(statement)

    def _check_purity(self, statement: Statement) -> Iterator[str]:
        roots = statement.nodes
        if self._is_isolated and self._get_facts(self._new).has_tests:
            # Skipping a new module skips only its own tests.
            call = statement.value or statement.definition
            if is_skip_statement(self._new, call) and call.kind == "call":
                roots = (call["arguments"],)
        local_names = statement.owner.members.bindings if statement.owner else ()
        mutable_names = () if statement.is_class or statement.owner else self._new_containers
        effect = self._context.purity.find_side_effect(self._new, roots, local_names, mutable_names)
        call = statement.definition
        # A call whose result is discarded is there for its side effect.
        if not effect and call.kind == "call" and roots == statement.nodes:
            effect = None if get_root_name(call["function"]) in mutable_names else call
        if effect:
            code = self._new.tree.get_text(effect).partition("\n")[0]
            yield f"runs `{code[:60]}` on import"

    def _check_global_name(self, statement: Statement, name: str) -> Iterator[str]:
        imported = statement.imported
        is_module = bool(imported and not imported.member and not imported.is_aliased)
        if name == "pytest_plugins":
            yield "loads a pytest plug-in"
        if self._is_isolated:
            return
        if name == "*":
            yield "adds a star import"
        elif name == "pytestmark":
            yield "adds a module-level mark"
        elif HOOK_NAME.fullmatch(name) and not is_module:
            yield f"adds the hook {name}"
        elif SETUP_NAME.fullmatch(name) or (name.startswith("__") and self._old):
            yield f"adds {name}, which existing tests would use"
        if not self._old:
            return
        if binders := self._old.scope.bindings.get(name):
            origins = {each.imported and each.imported.qualified_name for each in binders}
            if not imported or origins != {imported.qualified_name}:
                yield f"redefines {name}"
        elif name in self._get_facts(self._old).global_reads or self._is_star_imported(name):
            yield f"adds {name}, which existing tests would use"
        elif statement.value and self._is_read_dynamically(name):
            yield f"adds the variable {name}, which may be a setting"

    def _is_star_imported(self, name: str) -> bool:
        """Whether an existing module uses `name` and would now get it through `import *`."""
        context = self._context
        for path in context.old_words.find_paths(self._new.import_name) & context.old_words.find_paths(name):
            module = context.old_index.get_module(path)
            if module and "*" in module.scope.bindings and name in self._get_facts(module).global_reads:
                return True
        return False

    def _is_read_dynamically(self, name: str) -> bool:
        """Whether a fixture or a framework may read the variable, as from a Django settings module."""
        conftests = self._context.old_index.get_conftests(self._new.path)
        if any(name in self._get_facts(each).dynamic_names for each in conftests):
            return True
        facts = self._get_facts(self._new)
        if facts.has_tests or name in facts.global_reads:
            return False
        return not self._context.changed_words.find_paths(name) - {self._new.path}

    def _check_member_name(self, statement: Statement, name: str, old_owner: Statement) -> Iterator[str]:
        hierarchy = self._context.old_hierarchy
        if name in old_owner.members.bindings or hierarchy.would_override(old_owner, name):
            yield f"redefines {name}"
        elif is_test_function(statement, self._context.classifier.test_function_patterns):
            if hierarchy.uses_attribute(old_owner, name) or self._has_external_tests(old_owner):
                yield f"adds {name}, which may override an inherited member"
        elif (
            name.startswith("__")
            or any(each.fullmatch(name) for each in (SETUP_NAME, HOOK_NAME, _TEST_CASE_MEMBER))
            or hierarchy.uses_attribute(old_owner, name)
            or name in self._get_identifiers(old_owner.node)
            or not (get_fixture(statement) or self._is_plain_test_class(old_owner))
            or (statement.value and self._is_read_dynamically(name))
        ):
            yield f"adds {name}, which existing tests may use"

    def _has_external_tests(self, owner: Statement) -> bool:
        """Whether a direct base class from outside the tree is named like a mixin of tests."""
        names = (owner.module.qualify_name(base) for base in owner.bases)
        index = self._context.old_index
        return any(
            name.endswith(("Tests", "Mixin", "Suite")) and not index.resolve_expression(owner.module, base)
            for name, base in zip(names, owner.bases, strict=True)
        )

    def _check_plain_test_class(self, owner: Statement) -> bool:
        """Whether `owner` holds tests, and no base class from another library may look its members up."""
        index, patterns = self._context.old_index, self._context.classifier.test_function_patterns
        ancestors = list(walk_ancestors(index, owner))
        return any(
            is_test_function(member, patterns) for each in ancestors for member in each.members.statements
        ) and all(
            _PLAIN_BASE.fullmatch(each.module.qualify_name(base))
            or index.resolve_expression(each.module, base)
            for each in ancestors
            for base in each.bases
        )

    def _check_fixture(self, statement: Statement) -> Iterator[str]:
        if not self._is_isolated and not (statement.imported or statement.is_function or statement.is_class):
            references = self._context.new_dependencies.find_references(statement, statement.nodes)
            if any(map(get_fixture, references)):
                yield "binds a fixture to another name"
        definition: Statement | None = statement
        if statement.imported and statement.imported.member and not self._is_isolated:
            definition = self._context.new_index.resolve_name(self._new, [statement.name])
        if not definition or not (fixture := get_fixture(definition)):
            return
        if fixture.is_autouse and (fixture.outlives_module or not self._is_isolated):
            yield "adds an autouse fixture"
        name = statement.name if fixture.name == definition.name else fixture.name
        if not self._is_isolated and (name in BUILTIN_FIXTURES or self._is_requested(name)):
            yield f"overrides the fixture {name}"

    def _is_requested(self, fixture_name: str) -> bool:
        """Whether an existing test or fixture would get a fixture of this name from the module."""
        context, path = self._context, self._new.path
        is_test_module = bool(self._old and self._get_facts(self._old).has_tests and not is_conftest(path))
        for other_path in context.old_words.find_paths(fixture_name):
            if not other_path.endswith(".py"):
                continue
            if not (module := context.old_index.get_module(other_path)):
                return True
            facts = self._get_facts(module)
            if other_path == path or (is_conftest(other_path) and _is_beside_or_below(path, other_path)):
                is_affected = True
            elif is_test_module:
                # The fixtures of a plug-in, and the tests of a base class, run in the module that uses them.
                is_used = not facts.has_tests or path in context.old_words.find_paths(module.import_name)
                is_affected = is_used and not is_conftest(other_path)
            else:
                is_affected = (
                    not is_conftest(path) or _is_beside_or_below(other_path, path) or not facts.has_tests
                )
            if is_affected and fixture_name in facts.used_fixtures:
                return True
        # `usefixtures` in pytest's settings requests fixtures too.
        return fixture_name in context.classifier.configured_fixtures

    def _check_imported_modules(self, statement: Statement) -> Iterator[str]:
        """An existing helper that nothing imported so far runs its module-level code for the first time."""
        assert statement.imported
        context = self._context
        for path in context.new_index.find_imported_paths(self._new.path, statement.imported):
            if context.classifier.is_protected(path) and not path.endswith(("__init__.py", "conftest.py")):
                module = context.old_index.get_module(path)
                if (
                    not module
                    or self._get_facts(module).has_tests
                    or not any(map(is_action, module.scope.statements))
                ):
                    continue
                if not context.old_words.find_paths(module.import_name) - {path}:
                    yield f"imports {path}, which runs code on import"


def _is_beside_or_below(path: str, conftest_path: str) -> bool:
    return path.startswith(conftest_path.removesuffix("conftest.py"))
