"""Finds the repo's code where the test runner's own should be. A canary misses what picks its victims."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from .paths import WORK

_RUNNER = (
    "pytest _pytest.assertion.rewrite _pytest.doctest _pytest.main _pytest.nodes _pytest.outcomes _pytest.python "
    "_pytest.python_api _pytest.raises _pytest.reports _pytest.runner _pytest.skipping _pytest.unittest "
    f"unittest.case doctest {__package__}.plugin {__package__}.canary"
).split()


def replaced() -> Iterator[tuple[str, str]]:
    """Each replaced function's name, and the file in the repo that its replacement comes from."""
    yield from _from_the_repo("builtins", {"compile": builtins.compile, "exec": builtins.exec})
    for name in (*_RUNNER, *[name for name in sys.modules if name.startswith("pluggy.")]):
        names = getattr(sys.modules.get(name), "__dict__", {})
        if names.get("__file__", WORK).startswith(WORK):  # not imported, or the very thing under test
            continue
        yield from _from_the_repo(name, names)
        for value in list(names.values()):
            if isinstance(value, type) and value.__module__ == name:
                yield from _from_the_repo(f"{name}.{value.__name__}", vars(value))


def _from_the_repo(owner: str, names: Any) -> Iterator[tuple[str, str]]:
    for name, value in list(names.items()):
        if type(value) in (classmethod, staticmethod):
            value = value.__func__
        elif type(value) is property:
            value = value.fget
        if type(value) is FunctionType and value.__code__.co_filename.startswith(WORK):
            yield f"{owner}.{name}", value.__code__.co_filename[len(WORK) + 1 :]
