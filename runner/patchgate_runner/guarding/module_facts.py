"""Sets of names that are computed once for a test module."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from patchgate_runner.guarding.decorator_edits import find_table_uses
from patchgate_runner.guarding.pytest_conventions import (
    defines_tests,
    get_fixture,
    get_requested_fixtures,
    is_test_function,
)
from patchgate_runner.guarding.python_modules import PythonModule
from patchgate_runner.guarding.python_nodes import (
    COMPREHENSIONS,
    DEFINITIONS,
    get_bound_names,
    get_parameters,
)
from patchgate_runner.guarding.python_syntax import Node


class ModuleFacts:
    def __init__(self, module: PythonModule, test_patterns: Sequence[str]) -> None:
        self._module = module
        self._test_patterns = test_patterns

    @cached_property
    def has_tests(self) -> bool:
        return defines_tests(self._module, self._test_patterns)

    @cached_property
    def global_reads(self) -> set[str]:
        """The names that the code looks up in the module or in the built-ins. Annotations are excluded."""
        return {node.text for node in self._global_nodes}

    @cached_property
    def non_table_reads(self) -> set[str]:
        """The names in `global_reads` that do more than supply parameter rows."""
        table_uses = find_table_uses(self._module)
        return {node.text for node in self._global_nodes if node not in table_uses}

    @cached_property
    def non_call_reads(self) -> set[str]:
        """The names in `global_reads` that are used as values, and not just called."""
        return {node.text for node in self._global_nodes if node.role != "function"}

    @cached_property
    def dynamic_names(self) -> set[str]:
        """Attribute names and strings, by which code may look a name up in another object."""
        return {
            node.text for node in self._module.tree.root.walk() if node.kind in ("attribute_name", "string")
        }

    @cached_property
    def module_references(self) -> set[str]:
        """The components of imported names, and of strings such as those in `pytest_plugins`."""
        nodes = self._module.tree.root.walk()
        texts = (node.text for node in nodes if node.kind in ("dotted_name", "relative_import", "string"))
        return {name for text in texts for name in text.replace("/", ".").split(".")}

    @cached_property
    def used_fixtures(self) -> set[str]:
        """The fixtures that are requested, and the autouse fixtures that are defined."""
        names = set()
        for statement in self._module.scope.walk():
            fixture = get_fixture(statement)
            if fixture and fixture.is_autouse:
                names.add(fixture.name)
            requested = set() if statement.imported else set(get_requested_fixtures(statement))
            if statement.is_function and not fixture and not is_test_function(statement, self._test_patterns):
                requested -= {each.name for each in get_parameters(statement.definition)}
            names |= requested
        return names

    @cached_property
    def _global_nodes(self) -> list[Node]:
        nodes = []
        pending: list[tuple[Node, frozenset[str]]] = [(self._module.tree.root, frozenset())]
        while pending:
            node, local_names = pending.pop()
            if node.kind == "identifier":
                if node.text not in local_names:
                    nodes.append(node)
            elif node.kind == "function_definition":
                body, parameters = node["body"], get_parameters(node)
                names = get_bound_names(body, _INNER_SCOPES) | {each.name.lstrip("*") for each in parameters}
                declarations = (each for each in body.walk(DEFINITIONS) if each.kind == "global_statement")
                names -= {child.text for each in declarations for child in each.children}
                pending.append((body, local_names | names))
                pending += [(each.default, local_names) for each in parameters if each.default]
            elif node.kind != "type" or any(each.kind == "call" for each in node.walk()):
                pending += [
                    (child, local_names) for child in node.children if not _is_plain_target(node, child)
                ]
        return nodes


def _is_plain_target(parent: Node, child: Node) -> bool:
    return child.kind == "identifier" and (
        child.role == "name" or (child.role == "left" and parent.kind in ("assignment", "for_statement"))
    )


_INNER_SCOPES = DEFINITIONS | COMPREHENSIONS | {"lambda"}
