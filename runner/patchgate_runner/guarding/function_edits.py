"""Assesses an edit to the signature and body of an existing function."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from patchgate_runner.guarding.analysis_context import AnalysisContext
from patchgate_runner.guarding.appended_code import AppendedCodeChecker
from patchgate_runner.guarding.edits import Assessment
from patchgate_runner.guarding.python_modules import PythonModule, Statement
from patchgate_runner.guarding.python_nodes import (
    COMPREHENSIONS,
    Parameter,
    contains_assertion,
    get_bound_names,
    get_callee,
    get_expression,
    get_final_name,
    get_identifiers,
    get_parameters,
    get_root_name,
)
from patchgate_runner.guarding.python_syntax import Node, is_plain_annotation

_ADDS_ASSERTIONS = Assessment("adds assertions", True)
_PASSIVE_FIXTURES = frozenset(["tmp_path", "tmp_path_factory", "tmpdir", "monkeypatch", "capsys", "caplog"])
_SKIP_FUNCTIONS = ("pytest.skip", "pytest.xfail", "pytest.importorskip")
_OUTCOME_CHECKING_MANAGER = re.compile(
    r"(?i)raise|warn|suppress|assert|expect|catch|fail|error|deprecat|check|mock"
)
_OBSERVING_CALLS = frozenset(
    [
        *("len", "isinstance", "issubclass", "type", "str", "repr", "bool", "hasattr", "callable", "approx"),
        *("startswith", "endswith", "strip", "rstrip", "lower", "split", "splitlines", "count", "getvalue"),
        *("exists", "is_file", "is_dir"),
    ]
)
_UNITTEST_ASSERTION = re.compile(
    r"assert(Not)?(Equal|True|False|Is(Not)?(None|Instance)?|(Greater|Less)(Equal)?)"
)


def is_skip_statement(module: PythonModule, statement: Node) -> bool:
    """Whether `statement` does nothing but skip or xfail, perhaps under a condition."""
    if statement.kind == "if_statement":
        body = statement["consequence"].children
        if statement.get_child("alternative") or len(body) != 1:
            return False
        statement = body[0]
    call = get_expression(statement)
    return call.kind == "call" and (
        module.qualify_name(call["function"]) in _SKIP_FUNCTIONS
        or get_final_name(call["function"]) == "skipTest"
    )


class FunctionComparison:
    def __init__(
        self, context: AnalysisContext, checker: AppendedCodeChecker, old: Statement, new: Statement
    ) -> None:
        self._context, self._checker = context, checker
        self._old, self._new = old, new

    def compare_signatures(self, *, is_test: bool, ignore_annotations: bool) -> Iterator[Assessment]:
        old, new = self._old.definition, self._new.definition
        old_parameters, new_parameters = get_parameters(old), get_parameters(new)
        if is_test and (
            added := [each for each in new_parameters[len(old_parameters) :] if self._is_passive(each)]
        ):
            new_parameters = [each for each in new_parameters if each not in added]
            yield Assessment("requests a built-in fixture", True)

        def get_digest(node: Node | None, *, is_annotation: bool = False) -> bytes:
            is_ignored = node is None or (is_annotation and ignore_annotations and is_plain_annotation(node))
            return b"" if is_ignored or node is None else node.digest

        def get_signature(function: Node, parameters: list[Parameter]) -> list[object]:
            return [
                function.text.startswith("async"),
                get_digest(function.get_child("type_parameters")),
                get_digest(function.get_child("return_type"), is_annotation=True),
                *(
                    (p.name, get_digest(p.default), get_digest(p.annotation, is_annotation=True))
                    for p in parameters
                ),
            ]

        if get_signature(old, old_parameters) != get_signature(new, new_parameters):
            yield Assessment("changes the signature", False)

    def compare_test_bodies(self) -> Iterator[Assessment]:
        assessments = self._compare_blocks(
            self._old.definition["body"], self._new.definition["body"], is_last=True
        )
        expects_failure = any(
            node.text in ("xfail", "expectedFailure") for each in self._new.decorators for node in each.walk()
        )
        for assessment in assessments:
            # One more way to fail makes such a test easier to satisfy.
            is_weakening = expects_failure and assessment is _ADDS_ASSERTIONS
            yield (
                Assessment("adds assertions to a test that is expected to fail", False)
                if is_weakening
                else assessment
            )

    def _is_passive(self, parameter: Parameter) -> bool:
        """Whether requesting this fixture changes nothing for the existing statements."""
        return (
            parameter.name in _PASSIVE_FIXTURES
            and not parameter.default
            and (not parameter.annotation or is_plain_annotation(parameter.annotation))
            and parameter.name not in get_identifiers(self._old.node)
            and not self._context.new_dependencies.find_fixtures(
                self._new.module, self._new.owner, [parameter.name]
            )
        )

    def _compare_blocks(self, old_block: Node, new_block: Node, *, is_last: bool) -> Iterator[Assessment]:
        """`is_last` says that the block runs at most once, and that no existing statement runs after it."""
        old, new = old_block.children, new_block.children
        remaining = Counter(each.digest for each in new)
        index = 0
        for position, statement in enumerate(old):
            if not remaining[statement.digest] and is_skip_statement(self._old.module, statement):
                yield Assessment("removes a skip", True)
                continue
            while index < len(new) and not self._is_counterpart(statement, new[index]):
                if not self._is_observing_assertion(new[index]):
                    yield _describe_change(statement, new[index], is_kept=remaining[statement.digest] > 0)
                    return
                yield _ADDS_ASSERTIONS
                index += 1
            if index == len(new):
                yield _describe_change(statement, None, is_kept=False)
                return
            counterpart = new[index]
            remaining[counterpart.digest] -= 1
            index += 1
            if statement.digest != counterpart.digest and statement.kind != "assert_statement":
                is_tail = is_last and position == len(old) - 1 and statement.kind != "for_statement"
                yield from self._compare_blocks(_get_body(statement), _get_body(counterpart), is_last=is_tail)
        if appended := new[index:]:
            yield self._assess_appended(appended, is_last=is_last)

    def _assess_appended(self, statements: Sequence[Node], *, is_last: bool) -> Assessment:
        if all(self._is_observing_assertion(each, is_last=is_last) for each in statements):
            return _ADDS_ASSERTIONS
        if not is_last:
            return Assessment("inserts a statement", False)
        problem = self._checker.find_problem(self._new, self._old.definition["body"], statements)
        return Assessment(problem, False) if problem else _ADDS_ASSERTIONS

    def _is_counterpart(self, old: Node, new: Node) -> bool:
        """Whether the statements are equal, apart from an assertion's message or a compound statement's body."""
        if old.digest == new.digest:
            return True
        if (old.kind, old.text.rstrip(" ,")) != (new.kind, new.text.rstrip(" ,")):
            return False
        if old.kind == "assert_statement":
            is_same = old.children[0].digest == new.children[0].digest
            return is_same and all(self._is_observing(each, is_last=True) for each in new.children[1:])
        if old.kind not in ("with_statement", "for_statement", "if_statement"):
            return False
        old_rest, new_rest = (
            [c.digest for c in each.children if c is not _get_body(each)] for each in (old, new)
        )
        return old_rest == new_rest and (old.kind != "with_statement" or self._has_neutral_managers(new))

    def _has_neutral_managers(self, statement: Node) -> bool:
        """Whether no context manager expects or suppresses an exception, which an added statement could raise."""
        for item in statement.children[0].children:
            manager = item["value"].children[0] if item["value"].kind == "as_pattern" else item["value"]
            if manager.kind != "call" or _OUTCOME_CHECKING_MANAGER.search(
                get_final_name(manager["function"])
            ):
                return False
            callee = manager["function"]
            if callee.kind == "identifier" and callee.text in self._local_names:
                return False
            if _OUTCOME_CHECKING_MANAGER.search(self._new.module.qualify_name(callee).rpartition(".")[2]):
                return False
            if any(self._context.new_dependencies.find_references(self._new, [callee])):
                return False
        return True

    def _is_observing_assertion(self, statement: Node, *, is_last: bool = False) -> bool:
        """Whether `statement` is an assertion that changes no state, so that it may stand anywhere."""
        operands = statement.children
        if statement.kind != "assert_statement":
            call = get_expression(statement)
            callee = call["function"] if call.kind == "call" else call
            if (
                callee is call
                or not _UNITTEST_ASSERTION.fullmatch(get_final_name(callee))
                or not callee.children
            ):
                return False
            if callee["object"].text != "self" or any(
                self._context.new_dependencies.find_references(self._new, [callee])
            ):
                return False
            operands = call["arguments"].children
        return all(self._is_observing(each, is_last=is_last) for each in operands)

    def _is_observing(self, expression: Node, *, is_last: bool) -> bool:
        for node in expression.walk():
            if node.kind in COMPREHENSIONS or node.kind in (
                "list_splat",
                "named_expression",
                "await",
                "yield",
            ):
                return False
            if node.kind == "call":
                callee = node["function"]
                if self._is_another_sample(node):
                    continue
                if get_final_name(callee) not in _OBSERVING_CALLS:
                    return False
                if callee.kind == "identifier" and (
                    callee.text in self._local_names
                    or not self._new.module.qualify_name(callee).startswith(("builtins.", "pytest."))
                ):
                    return False
                if callee.kind == "attribute" and any(
                    each.is_function
                    for each in self._context.new_dependencies.find_references(self._new, [callee])
                ):
                    return False
            # `in` consumes an iterator, after which an existing loop over it would check nothing.
            elif node.kind == "comparison_operator" and "in" in node.text.split() and not is_last:
                containers = {get_final_name(each) for each in node.children[1:]}
                if not containers.isdisjoint(self._iterated_names):
                    return False
        return True

    def _is_another_sample(self, call: Node) -> bool:
        """Whether `call` passes literals to a source function whose result an existing assertion checks."""
        callee = call["function"]
        if callee.digest not in self._asserted_callees or get_root_name(callee) in self._local_names:
            return False
        if any(node.kind == "identifier" for node in call["arguments"].walk()):
            return False
        definition = self._context.new_index.resolve_expression(self._new.module, callee)
        is_source = definition and not self._context.classifier.is_protected(definition.module.path)
        return bool(definition and is_source and not definition.value)

    @cached_property
    def _asserted_callees(self) -> set[bytes]:
        assertions = (
            each
            for each in self._old.definition["body"].children
            if each.kind == "assert_statement"
            or _UNITTEST_ASSERTION.fullmatch(get_final_name(get_callee(get_expression(each))))
        )
        return {node["function"].digest for each in assertions for node in each.walk() if node.kind == "call"}

    @cached_property
    def _local_names(self) -> set[str]:
        return get_bound_names(self._new.node)

    @cached_property
    def _iterated_names(self) -> set[str]:
        names = set()
        for node in self._old.definition["body"].walk():
            if node.kind in ("for_statement", "for_in_clause"):
                names.add(get_final_name(node["right"]))
            elif node.kind in ("argument_list", "list_splat"):
                names.update(map(get_final_name, node.children))
        return names - {""}


def _get_body(statement: Node) -> Node:
    return next(child for child in statement.children if child.kind == "block")


def _describe_change(old: Node, new: Node | None, *, is_kept: bool) -> Assessment:
    if is_kept and new:
        names = {node.text for node in new.walk()}
        is_skip = not names.isdisjoint(["skip", "skipTest", "xfail", "importorskip"])
        return Assessment("adds a skip" if is_skip else "inserts a statement", False)
    return Assessment(
        f"changes or removes {'an assertion' if contains_assertion(old) else 'a statement'}", False
    )
