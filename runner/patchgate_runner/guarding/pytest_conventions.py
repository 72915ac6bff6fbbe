"""The names and decorators to which pytest and unittest give a meaning."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from patchgate_runner.guarding.python_modules import ModuleIndex, PythonModule, Statement
from patchgate_runner.guarding.python_nodes import get_arguments, get_callee, get_final_name, get_parameters
from patchgate_runner.guarding.python_syntax import Node

SETUP_NAME = re.compile(r"(?i)(async)?(set_?up|tear_?down)_?(module|function|class|method|package|testdata)?")
HOOK_NAME = re.compile(r"pytest_\w+|pytestmark|collect_ignore(_glob)?|load_tests")
BUILTIN_FIXTURES = frozenset(
    [
        *("cache", "capfd", "capfdbinary", "caplog", "capsys", "capsysbinary", "capteesys", "monkeypatch"),
        *("doctest_namespace", "pytestconfig", "recwarn", "request", "subtests", "tmp_path", "tmpdir"),
        *("tmp_path_factory", "tmpdir_factory", "anyio_backend", "event_loop", "event_loop_policy"),
        *("django_db_setup", "django_db_blocker", "django_test_environment", "base_url"),
    ]
)
_SKIP_MARK = re.compile(
    r"pytest\.mark\.(skip|skipif|xfail)|unittest\.(skip|skipIf|skipUnless|expectedFailure)"
)


class Fixture(NamedTuple):
    name: str
    is_autouse: bool
    outlives_module: bool


def get_fixture(statement: Statement) -> Fixture | None:
    for decorator in statement.decorators:
        callee = get_callee(decorator)
        if not (statement.module.qualify_name(callee) or get_final_name(callee)).endswith("fixture"):
            continue
        positional, keywords = get_arguments(decorator) if decorator.kind == "call" else ([], {})
        name, autouse, scope = map(keywords.get, ("name", "autouse", "scope"))
        # Unpacked arguments and a computed name may stand for anything.
        is_opaque = bool(positional) or bool(name and name.kind != "string")
        return Fixture(
            name.text if name else statement.name,
            is_opaque or bool(autouse and autouse.kind != "false"),
            is_opaque or bool(scope and scope.text not in ("function", "class", "module")),
        )
    return None


def is_test_function(statement: Statement, patterns: Sequence[str] = ()) -> bool:
    """`patterns` are the prefixes and globs of pytest's `python_functions` setting."""
    name = statement.name
    matches = name.startswith(("test", *patterns)) or any(fnmatchcase(name, each) for each in patterns)
    return matches and statement.is_function and not get_fixture(statement)


def defines_tests(module: PythonModule, patterns: Sequence[str] = ()) -> bool:
    return any(is_test_function(statement, patterns) for statement in module.scope.walk())


def is_skip_mark(index: ModuleIndex, module: PythonModule, expression: Node) -> bool:
    """Whether `expression` is a skip or xfail mark, or a variable that holds one."""
    if (alias := index.resolve_expression(module, get_callee(expression))) and alias.value:
        module, expression = alias.module, alias.value
    return bool(_SKIP_MARK.fullmatch(module.qualify_name(get_callee(expression))))


def get_requested_fixtures(statement: Statement) -> Iterator[str]:
    """Yields the parameters that pytest would fill with fixtures, and the fixtures that are requested by string."""
    if statement.is_function:
        parametrized: set[str] = set()
        for decorator in statement.decorators:
            if decorator.kind == "call" and get_final_name(decorator["function"]) == "parametrize":
                positional, keywords = get_arguments(decorator)
                if positional and "indirect" not in keywords:
                    parametrized.update(get_argument_names(positional[0]) or ())
        parameters = get_parameters(statement.definition)
        yield from (each.name for each in parameters if not each.default and each.name not in parametrized)
    for root in statement.decorators if statement.is_class else statement.nodes:
        for node in root.walk():
            if node.kind == "call" and get_final_name(node["function"]) in ("usefixtures", "getfixturevalue"):
                yield from (each.text for each in get_arguments(node)[0] if each.kind == "string")


def get_argument_names(argnames: Node) -> list[str] | None:
    """The names in the first argument of `parametrize`, if it is a literal."""
    if argnames.kind == "string":
        return argnames.text.replace(",", " ").split()
    if argnames.kind in ("list", "tuple") and all(child.kind == "string" for child in argnames.children):
        return [child.text for child in argnames.children]
    return None
