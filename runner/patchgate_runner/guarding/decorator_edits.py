"""Assesses edits to decorators and parameter tables: rows may be added, and skip or xfail marks removed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from patchgate_runner.guarding.analysis_context import AnalysisContext
from patchgate_runner.guarding.edits import Assessment
from patchgate_runner.guarding.pytest_conventions import get_argument_names, is_skip_mark
from patchgate_runner.guarding.python_modules import PythonModule, Statement
from patchgate_runner.guarding.python_nodes import get_arguments, get_callee, get_final_name
from patchgate_runner.guarding.python_syntax import Node

_ADDS_ROWS = Assessment("adds parameter rows", True)
_CHANGES_ROWS = Assessment("changes or removes parameter rows", False)
_REMOVES_SKIP = Assessment("removes a skip or xfail mark", True)
_ROW_PRESERVING_CALLS = ("items", "keys", "values", "sorted", "list", "tuple")


class _Row(NamedTuple):
    node: Node
    values: tuple[bytes, ...]
    marks: tuple[Node, ...]
    identifier: bytes


class DecoratorComparison:
    """Of the old and new version of one statement."""

    def __init__(self, context: AnalysisContext, old: Statement, new: Statement) -> None:
        self._context = context
        self._old_module, self._new_module = old.module, new.module
        self._class_names: Container[str] = new.owner.members.bindings if new.owner else ()

    def compare_decorators(self, old: Sequence[Node], new: Sequence[Node]) -> Iterator[Assessment]:
        index = 0
        for decorator in old:
            candidate = new[index] if index < len(new) else None
            if candidate and candidate.digest == decorator.digest:
                index += 1
            elif is_skip_mark(self._context.old_index, self._old_module, decorator):
                yield _REMOVES_SKIP
            elif candidate and get_callee(candidate).digest == get_callee(decorator).digest:
                yield from self._compare_arguments(decorator, candidate)
                index += 1
            elif candidate and any(each.digest == decorator.digest for each in new[index:]):
                break
            else:
                yield Assessment("changes or removes a decorator", False)
        for decorator in new[index : index + 1]:
            is_skip = is_skip_mark(self._context.new_index, self._new_module, decorator)
            yield Assessment("adds or changes a skip or xfail mark" if is_skip else "adds a decorator", False)

    def compare_tables(self, old: Node, new: Node, column_count: int | None) -> Iterator[Assessment]:
        """`column_count` is None if unknown."""
        if old.digest == new.digest:
            return
        kinds = {old.kind, new.kind}
        if not (kinds <= {"list", "tuple"} or kinds in ({"set"}, {"dictionary"})):
            yield _CHANGES_ROWS
            return
        if old.kind == "dictionary" and not _has_unique_string_keys(new):
            yield _CHANGES_ROWS
            return
        unmatched = defaultdict(list)
        for node in reversed(new.children):
            row = _parse_row(self._new_module, node, column_count)
            unmatched[row.values].append(row)
        for node in old.children:
            row = _parse_row(self._old_module, node, column_count)
            candidates = unmatched[row.values]
            # Rows with equal values are usually few; the bound keeps a table of duplicates linear.
            for position in range(len(candidates) - 1, max(-1, len(candidates) - 20), -1):
                assessments = list(self.compare_decorators(row.marks, candidates[position].marks))
                if candidates[position].identifier == row.identifier and all(
                    each.is_harmless for each in assessments
                ):
                    del candidates[position]
                    yield from assessments
                    break
            else:
                yield _CHANGES_ROWS
                return
        if added := [row.node for rows in unmatched.values() for row in rows]:
            if self._context.purity.find_side_effect(self._new_module, added, self._class_names):
                yield Assessment("adds a parameter row that runs code on import", False)
            else:
                yield _ADDS_ROWS

    def _compare_arguments(self, old: Node, new: Node) -> Iterator[Assessment]:
        old_arguments = _get_table_arguments(self._old_module, old)
        new_arguments = _get_table_arguments(self._new_module, new)
        if not old_arguments or old_arguments.keys() != new_arguments.keys():
            yield Assessment("changes a decorator", False)
            return
        names = get_argument_names(old_arguments["argnames"]) if "argnames" in old_arguments else ["param"]
        for keyword, old_value in old_arguments.items():
            new_value = new_arguments[keyword]
            if old_value.digest == new_value.digest:
                continue
            if keyword in ("argvalues", "params"):
                is_scalar = "argnames" not in old_arguments or _is_single_name(old_arguments["argnames"])
                yield from self.compare_tables(
                    old_value, new_value, 1 if is_scalar else len(names or ()) or None
                )
            elif keyword == "ids":
                yield from self.compare_tables(old_value, new_value, 1)
            elif not (
                keyword == "argnames" and names and names[1:] and names == get_argument_names(new_value)
            ):
                yield Assessment("changes a decorator", False)


def find_table_uses(module: PythonModule) -> set[Node]:
    """The identifier nodes whose value only supplies the rows or ids of a parametrized test or fixture."""
    uses: set[Node] = set()
    for statement in module.scope.walk():
        for decorator in statement.decorators:
            arguments = _get_table_arguments(module, decorator)
            uses.update(arguments["ids"].walk() if "ids" in arguments else ())
            pending = [arguments[name] for name in ("argvalues", "params") if name in arguments]
            while pending:
                uses.add(node := pending.pop())
                if node.kind in ("list", "tuple"):
                    pending += [child.children[0] for child in node.children if child.kind == "list_splat"]
                elif node.kind == "binary_operator" and node.text == "+":
                    pending += node.children
                elif node.kind == "call" and get_final_name(node["function"]) in _ROW_PRESERVING_CALLS:
                    pending += [*node["function"].children[:1], *get_arguments(node)[0]]
    return uses


def _get_table_arguments(module: PythonModule, decorator: Node) -> dict[str, Node]:
    """The arguments of `parametrize` or `fixture` by name. Empty for any other decorator."""
    name = module.qualify_name(get_callee(decorator))
    if decorator.kind != "call" or name not in ("pytest.mark.parametrize", "pytest.fixture"):
        return {}
    positional, keywords = get_arguments(decorator)
    names = () if name == "pytest.fixture" else ("argnames", "argvalues", "indirect", "ids")
    if len(positional) > len(names) or any(each.kind.endswith("splat") for each in positional):
        return {}
    return dict(zip(names, positional, strict=False)) | keywords


def _parse_row(module: PythonModule, node: Node, column_count: int | None) -> _Row:
    values, marks, identifier = [node], None, None
    if node.kind == "call" and module.qualify_name(node["function"]) == "pytest.param":
        values, keywords = get_arguments(node)
        marks, identifier = keywords.get("marks"), keywords.get("id")
    elif (
        column_count != 1
        and node.kind in ("tuple", "list")
        and (column_count or (node.kind == "tuple" and node.children[1:]))
    ):
        values = list(node.children)
    mark_list = () if not marks else marks.children if marks.kind in ("list", "tuple") else (marks,)
    return _Row(
        node, tuple(each.digest for each in values), mark_list, identifier.digest if identifier else b""
    )


def _is_single_name(argnames: Node) -> bool:
    """If so, each row is the value itself and not a sequence of values."""
    return argnames.kind == "string" and "," not in argnames.text


def _has_unique_string_keys(dictionary: Node) -> bool:
    keys = {
        pair["key"].text
        for pair in dictionary.children
        if pair.kind == "pair" and pair["key"].kind == "string"
    }
    return len(keys) == len(dictionary.children)
