"""Accessors for the nodes of a Python syntax tree."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from patchgate_runner.guarding.python_syntax import Node

IMPORTS = frozenset(["import_statement", "import_from_statement", "future_import_statement"])
DEFINITIONS = frozenset(["function_definition", "class_definition"])
COMPREHENSIONS = frozenset(
    ["list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression"]
)
_UNPACKING = frozenset(
    ["tuple", "list", "list_pattern", "list_splat", "list_splat_pattern", "as_pattern_target"]
)


class Import(NamedTuple):
    bound_name: str
    module: str
    """With the leading dots of a relative import."""
    member: str
    """Empty for `import module`."""
    is_aliased: bool

    @property
    def qualified_name(self) -> str:
        """The dotted name of the object that `bound_name` refers to."""
        if self.member:
            return f"{self.module}{'' if self.module.endswith('.') else '.'}{self.member}"
        return self.module if self.is_aliased else self.bound_name


class Parameter(NamedTuple):
    name: str
    """With the asterisks of a variadic parameter. A separator is `/` or `*`."""
    default: Node | None
    annotation: Node | None


def get_imports(statement: Node) -> Iterator[Import]:
    source = statement.get_child("module_name")
    module = source.text if source else "__future__" if statement.kind == "future_import_statement" else ""
    for child in statement.children:
        if child.kind == "wildcard_import":
            yield Import("*", module, "*", False)
        elif child.role == "name":
            alias = child.get_child("alias")
            name = child["name"].text if alias else child.text
            bound_name = alias.text if alias else name.partition(".")[0]
            yield (
                Import(bound_name, module, name, False)
                if module
                else Import(bound_name, name, "", bool(alias))
            )


def get_parameters(function: Node) -> list[Parameter]:
    parameters = []
    for node in declared.children if (declared := function.get_child("parameters")) else ():
        target = node.children[0] if node.kind.endswith("_parameter") else node
        name = target.text + "".join(child.text for child in target.children)
        parameters.append(Parameter(name, node.get_child("value"), node.get_child("type")))
    return parameters


def get_arguments(call: Node) -> tuple[list[Node], dict[str, Node]]:
    """The positional arguments, unpacked ones included, and the keyword arguments."""
    arguments = call["arguments"]
    nodes = arguments.children if arguments.kind == "argument_list" else (arguments,)
    keywords = {node["name"].text: node["value"] for node in nodes if node.kind == "keyword_argument"}
    return [node for node in nodes if node.kind != "keyword_argument"], keywords


def get_callee(expression: Node) -> Node:
    """The function of a call, or else `expression` itself: a decorator may have either form."""
    return expression["function"] if expression.kind == "call" else expression


def get_dotted_name(expression: Node) -> list[str]:
    """The components of `a.b.c`. Empty for any other expression."""
    names = []
    while expression.kind == "attribute":
        names.append(expression["attribute"].text)
        expression = expression["object"]
    return [expression.text, *reversed(names)] if expression.kind == "identifier" else []


def get_final_name(expression: Node) -> str:
    if expression.kind == "attribute":
        return expression["attribute"].text
    return expression.text if expression.kind == "identifier" else ""


def get_root_name(expression: Node) -> str:
    """The variable at the start of a chain of attributes and subscripts, if there is one."""
    while expression.kind in ("attribute", "subscript"):
        expression = expression.children[0]
    return expression.text if expression.kind == "identifier" else ""


def get_expression(statement: Node) -> Node:
    """The content of an expression statement, or else `statement` itself."""
    is_wrapper = statement.kind == "expression_statement" and len(statement.children) == 1
    return statement.children[0] if is_wrapper else statement


def get_targets(node: Node) -> Iterator[Node]:
    """The variables, attributes and subscripts that `node` itself assigns to or deletes."""
    if node.kind in ("assignment", "augmented_assignment", "for_statement", "for_in_clause"):
        pending = [node["left"]]
    elif node.kind in ("delete_statement", "as_pattern_target"):
        pending = list(node.children)
    elif node.kind == "named_expression":
        pending = [node["name"]]
    elif node.kind == "type_alias_statement":  # also the grammar's reading of `type(a).b = c`
        target = node["left"].children[0]
        pending = [target.children[0] if target.kind == "generic_type" else target]
    else:
        return
    while pending:
        if (target := pending.pop()).kind in _UNPACKING:
            pending += target.children
        else:
            yield target


def get_bound_names(root: Node, opaque_kinds: Container[str] = ()) -> set[str]:
    """The names that are bound anywhere in `root`, except inside nodes of `opaque_kinds`."""
    names: set[str] = set()
    for node in root.walk(opaque_kinds):
        if not node.children:
            continue
        if node.kind in DEFINITIONS:
            names.add(node["name"].text)
        if node.kind in IMPORTS:
            names.update(each.bound_name for each in get_imports(node))
        elif node.kind in ("function_definition", "lambda"):
            if node.kind not in opaque_kinds:
                names.update(parameter.name.lstrip("*") for parameter in get_parameters(node))
        elif node.kind == "case_pattern":
            names.update(child.text for child in node.children if child.kind == "dotted_name")
        else:
            names.update(target.text for target in get_targets(node) if target.kind == "identifier")
    return names


def get_identifiers(root: Node) -> set[str]:
    return {node.text for node in root.walk() if node.kind == "identifier"}


def contains_assertion(root: Node) -> bool:
    for node in root.walk():
        if node.kind in ("assert_statement", "raise_statement"):
            if node.kind == "assert_statement" or "AssertionError" in get_identifiers(node):
                return True
        elif node.kind == "call":
            name = get_final_name(node["function"]).lstrip("_")
            if name.startswith(("assert", "check", "verify", "expect")) or name in _ASSERTING_CALLS:
                return True
    return False


_ASSERTING_CALLS = frozenset(
    ["raises", "warns", "deprecated_call", "fail", "fnmatch_lines", "re_match_lines"]
)
