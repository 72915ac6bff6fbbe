"""Inheritance among the classes of some modules and their base classes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from patchgate_runner.guarding.python_modules import ModuleIndex, PythonModule, Statement


def resolve_bases(index: ModuleIndex, subclass: Statement) -> list[Statement]:
    """The direct base classes that are defined in the tree."""
    bases = []
    for expression in subclass.bases:
        siblings = subclass.owner.members.bindings.get(expression.text) if subclass.owner else None
        base = siblings[-1] if siblings else index.resolve_expression(subclass.module, expression)
        if base and base.is_class and base is not subclass:
            bases.append(base)
    return bases


def walk_ancestors(index: ModuleIndex, subclass: Statement) -> Iterator[Statement]:
    """Yields `subclass` and its ancestors once each: a class before its bases, and bases from left to right."""
    yield subclass
    yield from reversed(_sort_bases_first(index, [subclass])[:-1])


def _sort_bases_first(index: ModuleIndex, classes: Iterable[Statement]) -> list[Statement]:
    ordered, visited = [], set()
    stack = [(each, False) for each in classes]
    while stack:
        current, is_expanded = stack.pop()
        if is_expanded:
            ordered.append(current)
        elif current not in visited:
            visited.add(current)
            stack += [(current, True), *((base, False) for base in resolve_bases(index, current))]
    return ordered


class ClassHierarchy:
    """Sets of classes are bit masks, so that a deep hierarchy needs no traversal for each query."""

    def __init__(self, index: ModuleIndex, modules: Iterable[PythonModule]) -> None:
        classes = _sort_bases_first(
            index, (s for module in modules for s in module.scope.walk() if s.is_class)
        )
        bases = {each: resolve_bases(index, each) for each in classes}
        self._subclasses: dict[Statement, list[Statement]] = defaultdict(list)
        self._definers: dict[str, int] = defaultdict(int)
        self._users: dict[str, int] = defaultdict(int)
        self._descendants = {each: 1 << position for position, each in enumerate(classes)}
        self._relatives = dict(self._descendants)
        for each in classes:
            bit = self._descendants[each]
            for name in each.members.bindings:
                self._definers[name] |= bit
            for name in {node.text for node in each.node.walk() if node.kind in ("attribute_name", "string")}:
                self._users[name] |= bit
            for base in bases[each]:
                self._subclasses[base].append(each)
                self._relatives[each] |= self._relatives[base]
        for each in reversed(classes):
            for base in bases[each]:
                self._relatives[base] |= self._relatives[each]
                self._descendants[base] |= self._descendants[each]

    def would_override(self, owner: Statement, name: str) -> bool:
        """Whether a member `name` added to `owner` could hide one that `owner` or a subclass inherits."""
        return bool(self._definers[name] & self._relatives[owner] & ~self._descendants[owner])

    def uses_attribute(self, owner: Statement, name: str) -> bool:
        return bool(self._users[name] & self._relatives[owner])

    def find_inheritors(self, owner: Statement, name: str) -> list[Statement]:
        """The subclasses of `owner` that don't override `name`."""
        found, visited = [owner], {owner}
        for current in found:
            for subclass in self._subclasses[current]:
                if subclass not in visited and name not in subclass.members.bindings:
                    visited.add(subclass)
                    found.append(subclass)
        return found[1:]
