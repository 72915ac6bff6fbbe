"""The names that a test uses, directly or through its helpers and fixtures."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from patchgate_runner.files import Files
from patchgate_runner.guarding.class_hierarchy import resolve_bases, walk_ancestors
from patchgate_runner.guarding.path_names import find_test_component, has_test_module_name
from patchgate_runner.guarding.pytest_conventions import SETUP_NAME, get_fixture, get_requested_fixtures
from patchgate_runner.guarding.python_modules import ModuleIndex, PythonModule, Scope, Statement
from patchgate_runner.guarding.python_nodes import (
    IMPORTS,
    get_bound_names,
    get_dotted_name,
    get_final_name,
    get_imports,
    get_parameters,
)
from patchgate_runner.guarding.python_syntax import Node

_DOTTED_STRING = re.compile(r"[^\W\d]\w*([.:][^\W\d]\w*)+")
_TARGETS_BY_STRING = frozenset(["object", "setattr", "delattr", "getattr", "hasattr", "spy", "import_module"])


class DependencyGraph:
    """Links test code to the test code that it uses. It doesn't enter files for which `is_test_code` is false."""

    def __init__(self, index: ModuleIndex, is_test_code: Callable[[str], bool]) -> None:
        self._index = index
        self._is_test_code = is_test_code
        self.get_dependencies = cache(self._get_dependencies)
        self.find_member = cache(self._find_member)
        self._get_fixtures = cache(self._list_fixtures)
        self._get_implicit = cache(self._list_implicit)

    def find_references(self, context: Statement, roots: Iterable[Node]) -> Iterator[Statement]:
        """Yields the definitions that `roots`, which are part of `context`, refer to by name."""
        module = context.module
        parameters = {each.name for each in get_parameters(context.definition)} if context.is_function else ()
        for root in roots:
            chained: set[Node] = set()
            for node in root.walk():
                found = None
                if node.kind in IMPORTS:
                    for imported in get_imports(node):
                        yield from self._get_imported(module, imported.module, imported.member)
                elif node.kind in ("attribute", "identifier"):
                    chained.update(node.children[:1])
                    if node in chained or not (names := get_dotted_name(node)):
                        continue
                    if names[0] in ("self", "cls") and context.owner and names[1:]:
                        found = self.find_member(context.owner, names[1])
                    elif names[0] not in parameters:
                        siblings = context.owner.members.bindings.get(names[0], ()) if context.owner else ()
                        yield from siblings
                        found = self._index.resolve_name(module, names)
                if found and (found.module is module or self._is_test_code(found.module.path)):
                    yield found

    def get_implicit_dependencies(self, module: PythonModule, owner: Statement | None) -> list[Statement]:
        """The set-up code, autouse fixtures and marks that apply to every test of `owner` or `module`."""
        scopes = self._get_scopes(module, owner)
        return [statement for scope in scopes for statement in self._get_implicit(scope)]

    def find_fixtures(
        self, module: PythonModule, owner: Statement | None, names: Iterable[str]
    ) -> list[Statement]:
        """Includes overridden fixtures, since the one that overrides may request them."""
        names = [name for name in names if name not in ("self", "cls")]
        scopes = self._get_scopes(module, owner) if names else ()
        return [found for scope in scopes for name in names if (found := self._get_fixtures(scope).get(name))]

    def _get_scopes(self, module: PythonModule, owner: Statement | None) -> Iterator[Scope]:
        while owner:
            yield from (each.members for each in walk_ancestors(self._index, owner))
            owner = owner.owner
        yield module.scope
        yield from (conftest.scope for conftest in self._index.get_conftests(module.path))

    def _get_dependencies(self, statement: Statement) -> tuple[Statement, ...]:
        found = list(self.find_references(statement, statement.nodes))
        if get_fixture(statement):
            found += self.find_fixtures(statement.module, statement.owner, get_requested_fixtures(statement))
        return tuple(dict.fromkeys(found))

    def _find_member(self, owner: Statement, name: str) -> Statement | None:
        classes = walk_ancestors(self._index, owner)
        return next(
            (each.members.bindings[name][-1] for each in classes if name in each.members.bindings), None
        )

    def _list_fixtures(self, scope: Scope) -> dict[str, Statement]:
        statements: list[Statement] = []
        for statement in scope.statements:
            if statement.imported:
                statements += self._get_imported(
                    scope.module, statement.imported.module, statement.imported.member
                )
            elif statement.name == "pytest_plugins":
                for name in (node.text for node in statement.node.walk() if node.kind == "string"):
                    statements += self._get_imported(scope.module, name, "*")
            else:
                statements.append(statement)
        return {fixture.name: each for each in statements if (fixture := get_fixture(each))}

    def _get_imported(self, importer: PythonModule, module_name: str, member: str) -> list[Statement]:
        path = self._index.find_module_path(importer.path, module_name)
        if not path or not self._is_test_code(path) or not (module := self._index.get_module(path)):
            return []
        return module.scope.statements if member == "*" else module.scope.bindings.get(member, [])

    def _list_implicit(self, scope: Scope) -> list[Statement]:
        fixtures = self._get_fixtures(scope).values()
        autouse = [each for each in fixtures if (fixture := get_fixture(each)) and fixture.is_autouse]
        named = (each for each in scope.statements if not each.imported)
        return [
            *autouse,
            *(each for each in named if SETUP_NAME.fullmatch(each.name) or each.name == "pytestmark"),
        ]


class ReferenceIndex:
    def __init__(self, files: Files) -> None:
        self._index = ModuleIndex(files)
        self._graph = DependencyGraph(self._index, self._is_test_code)
        self._get_names = cache(_get_used_names)

    def get_referenced_names(self, path: str, test_name: str, *, transitive: bool) -> frozenset[str]:
        """The identifiers and attribute names that a test uses, in its decorators too.

        An imported name gives its original name and the components of its module. A keyword argument gives
        "name=", and a dotted string its components. With `transitive`, the names in the helpers, fixtures,
        set-up methods and constants that the test reaches are included. The result is empty for an unknown test.
        """
        if not (module := self._index.get_module(path)):
            return frozenset()
        first_name, *member_names = test_name.partition("[")[0].split("::")
        owner, test = None, self._index.resolve_name(module, [first_name])
        for name in member_names:
            owner, test = test, self._graph.find_member(test, name) if test and test.is_class else None
        if not test:
            return frozenset()
        reached = self._find_reachable(module, owner, test) if transitive else [test]
        return frozenset().union(*map(self._get_names, reached))

    def _find_reachable(
        self, module: PythonModule, owner: Statement | None, test: Statement
    ) -> set[Statement]:
        graph = self._graph
        pending = [test, *graph.get_implicit_dependencies(module, owner)]
        if owner:
            pending += graph.find_fixtures(module, owner, get_requested_fixtures(owner))
            pending += graph.find_references(owner, owner.decorators)
        is_subclass = bool(owner and resolve_bases(self._index, owner))
        reached: set[Statement] = set()
        while pending:
            if (statement := pending.pop()) in reached:
                continue
            reached.add(statement)
            pending += graph.get_dependencies(statement)
            # Fixtures and `self` attributes are looked up from the test's class, wherever they are used.
            if statement is test or statement.name == "pytestmark" or get_fixture(statement):
                pending += graph.find_fixtures(module, owner, get_requested_fixtures(statement))
            if owner and is_subclass and statement.owner not in (None, owner):
                pending += filter(
                    None, (graph.find_member(owner, name) for name in _get_self_attributes(statement))
                )
        return reached

    def _is_test_code(self, path: str) -> bool:
        return (
            bool(find_test_component(path))
            or has_test_module_name(path)
            or "fixture" in posixpath.basename(path)
        )


def _get_self_attributes(statement: Statement) -> set[str]:
    attributes = (node for node in statement.node.walk() if node.kind == "attribute")
    return {node["attribute"].text for node in attributes if node["object"].text in ("self", "cls")}


def _get_used_names(statement: Statement) -> frozenset[str]:
    names: set[str] = set()
    identifiers: set[str] = set()
    own_name = statement.definition.get_child("name")
    for root in statement.nodes:
        for node in root.walk():
            if node.kind == "identifier" and node is not own_name:
                identifiers.add(node.text)
            elif node.kind in ("attribute_name", "dotted_name", "relative_import"):
                names.update(node.text.split("."))
            elif node.kind == "keyword_name":
                names.add(f"{node.text}=")
            elif node.kind == "string" and _DOTTED_STRING.fullmatch(node.text):
                names.update(node.text.replace(":", ".").split("."))
            elif node.kind == "call" and _takes_name_as_string(node):
                names.update(each.text for each in node["arguments"].children[:2] if each.kind == "string")
    local_names = get_bound_names(statement.node) if statement.is_function else set()
    bindings = statement.module.scope.bindings
    for identifier in identifiers:
        binders = () if identifier in local_names else bindings.get(identifier, ())
        imports = [each.imported for each in binders if each.imported]
        names.update(name for each in imports for name in each.qualified_name.split("."))
        if not imports:
            names.add(identifier)
    return frozenset(names - {""})


def _takes_name_as_string(call: Node) -> bool:
    return get_final_name(call["function"]) in _TARGETS_BY_STRING
