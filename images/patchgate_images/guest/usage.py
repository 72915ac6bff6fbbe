"""Finds out which of the repo's functions each test runs, and which tests leave something behind for later ones.

This has a run of its own, whose outcomes nobody reads.
"""

from __future__ import annotations

import dis
import os
import sys
import threading
import time
import zlib
from collections import deque
from collections.abc import Generator, Iterable
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pytest

from .paths import WORK

_TESTS_PER_FUNCTION = 200
_MOST_OBJECTS = 20_000
_VALUES = (int, float, str, bytes, bool, type(None))


def signature(items: list[Any]) -> int:
    """Equal for two collections in which the same position means the same test."""
    return zlib.crc32("\n".join(item.nodeid.partition("[")[0] for item in items).encode(errors="replace"))


class Usage:
    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._stateful: list[int] = []
        self._users: dict[CodeType, list[int]] = {}
        self._shared: list[object] = []
        self._state: int | None = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        made = yield
        own = getattr(getattr(fixturedef.func, "__code__", None), "co_filename", "").startswith(WORK)
        if own and fixturedef.scope != "function" and not made.excinfo:
            self._shared.append(made.get_result())

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, None]:
        called: dict[int, CodeType] = {}  # by id, since hashing code is slow

        def note(frame: Any, *_: object) -> None:
            called[id(frame.f_code)] = frame.f_code

        before = _state(self._shared) if self._state is None else self._state
        position, started, tracer = len(self._seconds), time.perf_counter(), sys.gettrace()
        threading.settrace(note)
        sys.settrace(note)
        yield
        sys.settrace(tracer)
        self._seconds.append(round(time.perf_counter() - started, 4))
        for code in list(called.values()):
            if code.co_filename.startswith(WORK):
                users = self._users.setdefault(code, [])
                users += [position] * (len(users) < _TESTS_PER_FUNCTION)
        self._state = _state(self._shared)
        if self._state != before:
            self._stateful.append(position)

    def facts(self, items: list[Any]) -> dict[str, object] | None:
        functions = [
            (code.co_filename[len(WORK) + 1 :], code.co_firstlineno, _last_line(code), users)
            for code, users in self._users.items()
        ]
        found = {"seconds": self._seconds, "stateful": self._stateful, "functions": functions}
        return {"signature": signature(items), **found} if 0 < len(self._seconds) == len(items) else None


def _last_line(code: CodeType) -> int:
    return max(line or 0 for _, line in dis.findlinestarts(code))


def _state(shared: list[object]) -> int:
    """A hash of what a later test could see: the repo's globals, shared fixtures, variables and files."""
    facts: list[object] = [len(sys.modules), *os.environ.items(), *sys.path]
    for folder in (".", WORK, "/tmp", "/tmp/home"):
        facts += sorted(os.listdir(folder)) if os.path.isdir(folder) else ()
    modules = (vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType)
    own = [names for names in modules if str(names.get("__file__")).startswith(WORK)]
    packages = {names["__name__"] for names in own}
    queue = deque([*own, *shared])
    seen: set[int] = set()
    while queue and len(seen) < _MOST_OBJECTS:
        value = queue.popleft()
        if type(value) in _VALUES:
            facts.append(value if value == value else "nan")
        else:
            facts.append(id(value))
            if id(value) not in seen:
                seen.add(id(value))
                size, parts = _parts(value, packages)
                facts.append(size)
                queue.extend(parts)
    return hash(tuple(facts))


def _parts(value: Any, packages: set[str]) -> tuple[int, Iterable[object]]:
    """Runs none of the repo's code, which a proxy or a property would."""
    kind = type(value)
    if issubclass(kind, dict):
        kept = [
            item for key, item in islice(dict.items(value), 2000) if type(key) is not str or key[:2] != "__"
        ]
        return len(kept) if dict.__len__(value) < 2000 else dict.__len__(value), kept
    for container in (list, tuple, set, deque):
        if issubclass(kind, container):
            return container.__len__(value), list(islice(container.__iter__(value), 50))
    if kind is FunctionType:
        return 0, (value.__defaults__, value.__dict__) if value.__module__ in packages else ()
    if issubclass(kind, type):
        return _parts(dict(vars(value)), packages) if vars(value).get("__module__") in packages else (0, ())
    if kind.__module__ in packages or kind.__module__ == "types":
        try:
            return _parts(object.__getattribute__(value, "__dict__"), packages)
        except AttributeError:
            pass
    return 0, ()
