"""Checks that statements appended to a test can't change what its existing statements prove.

They run only after the existing statements have passed. So they matter only if they end the test or the run in
another way, change state that other tests share, or change state that a teardown verifies.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from patchgate_runner.guarding.analysis_context import AnalysisContext
from patchgate_runner.guarding.pytest_conventions import get_fixture, get_requested_fixtures
from patchgate_runner.guarding.python_modules import PythonModule, Statement
from patchgate_runner.guarding.python_nodes import (
    DEFINITIONS,
    IMPORTS,
    contains_assertion,
    get_bound_names,
    get_dotted_name,
    get_final_name,
    get_identifiers,
    get_imports,
    get_root_name,
    get_targets,
)
from patchgate_runner.guarding.python_syntax import Node

_FORBIDDEN_NAME = re.compile(
    r"pytest(?!\.(raises|warns|approx|fail|deprecated_call|fixture|mark|param|[A-Z]\w*(Fixture|Patch|Request|Group)))(\..*)?"
    r"|_pytest\b.*|unittest(?!\.(mock|TestCase)\b)(\..*)?|sys\.(exit|modules|settrace|_getframe).*|os\.(_exit|abort|kill|exec)\w*"
    r"|builtins\.(exit|quit|exec|eval|globals|setattr|delattr|__import__|__builtins__)\b.*|importlib\.(import_module|reload)"
)
FORBIDDEN_ATTRIBUTES = frozenset(
    [
        *(
            "skip",
            "skipTest",
            "SkipTest",
            "xfail",
            "importorskip",
            "add_marker",
            "applymarker",
            "getfixturevalue",
        ),
        *("_outcome", "_cleanups", "doCleanups", "__code__", "__globals__", "shouldstop", "_exit"),
    ]
)
_SESSION_ENDING_ERRORS = frozenset(["KeyboardInterrupt", "SystemExit"])
_MUTATING_METHODS = frozenset(
    ["clear", "pop", "popitem", "remove", "discard", "update", "append", "extend", "insert", "add", "start"]
)


class AppendedCodeChecker:
    def __init__(self, context: AnalysisContext) -> None:
        self._graph = context.new_dependencies
        self._interfering = _Reachability(self._graph.get_dependencies, _is_interfering_helper)
        self._verifying = _Reachability(self._graph.get_dependencies, _verifies_on_teardown)
        self._implicit_results: dict[tuple[PythonModule, Statement | None], bool] = {}

    def find_problem(self, test: Statement, old_body: Node, statements: Sequence[Node]) -> str | None:
        """`statements` are at the end of the new version of `test`."""
        nested_scopes = DEFINITIONS | {"lambda"}
        if any(
            each.kind in ("return_statement", "yield")
            for root in statements
            for each in root.walk(nested_scopes)
        ):
            return "appends a return or yield"
        if not any(contains_assertion(each) for each in statements):
            return "appends code without an assertion"
        # A new local variable would hide a global from the existing statements.
        bound_names = {name for each in statements for name in get_bound_names(each, nested_scopes)}
        parameters = get_bound_names(test.definition) - get_bound_names(test.definition["body"])
        parameters |= get_identifiers(test.definition["parameters"])
        if hidden := bound_names & get_identifiers(old_body) - get_bound_names(old_body) - parameters:
            return f"appends code that rebinds {min(hidden)}"
        if _interferes(test, statements) or self._interfering.is_reachable(
            self._graph.find_references(test, statements)
        ):
            return "appends code that can skip the test or change shared state"
        if self._has_teardown_check(test):
            return "appends code that runs before a check in a teardown"
        return None

    def _has_teardown_check(self, test: Statement) -> bool:
        key = (test.module, test.owner)
        if key not in self._implicit_results:
            # An autouse fixture of a conftest.py shares no variables with the test.
            implicit = self._graph.get_implicit_dependencies(*key)
            nearby = (each for each in implicit if each.owner or each.module is test.module)
            self._implicit_results[key] = self._verifying.is_reachable(nearby)
        fixtures = self._graph.find_fixtures(*key, get_requested_fixtures(test))
        return self._implicit_results[key] or self._verifying.is_reachable(fixtures)


class _Reachability:
    """Memoizes whether a statement that satisfies `predicate` can be reached."""

    def __init__(
        self,
        get_successors: Callable[[Statement], Iterable[Statement]],
        predicate: Callable[[Statement], bool],
    ) -> None:
        self._get_successors = get_successors
        self._predicate = predicate
        self._results: dict[Statement, bool] = {}

    def is_reachable(self, starts: Iterable[Statement]) -> bool:
        parents: dict[Statement, Statement | None] = dict.fromkeys(starts)
        pending = list(parents)
        while pending:
            statement = pending.pop()
            if (known := self._results.get(statement)) is False:
                continue
            if known or self._predicate(statement):
                ancestor: Statement | None = statement
                while ancestor:
                    self._results[ancestor], ancestor = True, parents[ancestor]
                return True
            for successor in self._get_successors(statement):
                if successor not in parents:
                    parents[successor] = statement
                    pending.append(successor)
        self._results.update(dict.fromkeys(parents, False))
        return False


def _is_interfering_helper(helper: Statement) -> bool:
    return _interferes(helper, helper.nodes)


def _interferes(context: Statement, roots: Sequence[Node]) -> bool:
    module = context.module
    imports = {
        each.bound_name: each.qualified_name
        for node in context.node.walk()
        if node.kind in IMPORTS
        for each in get_imports(node)
    }
    local_names = get_bound_names(context.node) - imports.keys()
    chained: set[Node] = set()
    for node in (node for root in roots for node in root.walk()):
        if node.kind == "global_statement" or (
            node.kind == "attribute_name" and node.text in FORBIDDEN_ATTRIBUTES
        ):
            return True
        if node.kind == "raise_statement" and get_identifiers(node) & _SESSION_ENDING_ERRORS:
            return True
        if node.kind in ("attribute", "identifier"):
            chained.update(node.children[:1])
            names = [] if node in chained else get_dotted_name(node)
            if names and names[0] not in local_names:
                name = (
                    ".".join([imports[names[0]], *names[1:]])
                    if names[0] in imports
                    else module.qualify_name(node)
                )
                if _FORBIDDEN_NAME.fullmatch(name):
                    return True
        mutated = [target for target in get_targets(node) if target.kind != "identifier"]
        if (
            node.kind == "call"
            and get_final_name(callee := node["function"]) in _MUTATING_METHODS
            and callee.children
        ):
            receiver = callee["object"]
            if receiver.kind == "call" and receiver["function"].text == "vars":
                return True
            # `calc.add(...)` calls a function of an imported module.
            is_module = receiver.kind == "identifier" and (
                receiver.text in imports or module.qualify_name(receiver)
            )
            mutated += [receiver] if get_root_name(receiver) and not is_module else []
        if any(get_root_name(target) not in local_names for target in mutated):
            return True
    return False


def _verifies_on_teardown(statement: Statement) -> bool:
    if "teardown" in statement.name.lower().replace("_", ""):
        return contains_assertion(statement.node)
    if not statement.is_function or not (get_fixture(statement) or "setup" in statement.name.lower()):
        return False
    nodes = list(statement.definition["body"].walk())
    if any(node.kind == "attribute_name" and node.text in ("addfinalizer", "addCleanup") for node in nodes):
        return contains_assertion(statement.node)
    offset = next((node.end_byte for node in nodes if node.kind == "yield"), statement.node.end_byte)
    simple_statements = (
        node for node in nodes if node.kind in ("assert_statement", "expression_statement", "raise_statement")
    )
    return any(node.start_byte >= offset and contains_assertion(node) for node in simple_statements)
