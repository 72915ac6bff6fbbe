"""Pairs the statements of the old and new version of a module or class body."""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from patchgate_runner.guarding.python_modules import Scope, Statement


class StatementMatching(NamedTuple):
    pairs: dict[Statement, Statement]
    """From old to new, in the old order."""
    removed: list[Statement]
    added: list[Statement]
    moved: set[Statement]
    """The old statements of `pairs` whose new position may change what the code does."""


def match_statements(old: Scope, new: Scope) -> StatementMatching:
    unmatched = _index_by_key(new.statements)
    pairs, removed = {}, []
    for key, statement in _index_by_key(old.statements).items():
        if counterpart := unmatched.pop(key, None):
            pairs[statement] = counterpart
        else:
            removed.append(statement)
    return StatementMatching(pairs, removed, list(unmatched.values()), _find_moved(old, new, pairs))


def _index_by_key(statements: Sequence[Statement]) -> dict[Hashable, Statement]:
    counts: Counter[Hashable] = Counter()
    indexed: dict[Hashable, Statement] = {}
    for statement in statements:
        key: Hashable
        if statement.imported:
            key = (statement.imported, statement.condition)
        elif statement.name:
            key = (statement.name, statement.definition.kind)
        else:
            key = (statement.node.digest if statement.header is None else None, statement.condition)
        indexed[key, counts[key]] = statement
        counts[key] += 1
    return indexed


def _find_moved(old: Scope, new: Scope, pairs: dict[Statement, Statement]) -> set[Statement]:
    """Only an import may move, and not across code that runs, or across another binding of its name."""
    has_star_import = "*" in old.bindings
    origins = defaultdict(set)
    for name, statements in old.bindings.items():
        origins[name] = {each.imported and each.imported.qualified_name for each in statements}
    fixed = [each for each in pairs if not each.imported or has_star_import or len(origins[each.name]) > 1]
    positions = {statement: index for index, statement in enumerate(new.statements)}
    in_order = _find_longest_increasing(fixed, [positions[pairs[each]] for each in fixed])
    moved = set(fixed) - in_order

    barriers = [each for each in fixed if each in in_order and _runs_code(each)]
    new_barrier_positions = [positions[pairs[each]] for each in barriers]
    barrier_set, barrier_count = set(barriers), 0
    for statement, counterpart in pairs.items():
        if (
            statement.imported
            and bisect.bisect(new_barrier_positions, positions[counterpart]) != barrier_count
        ):
            moved.add(statement)
        barrier_count += statement in barrier_set
    return moved


def _runs_code(statement: Statement) -> bool:
    if statement.imported or statement.is_function or statement.is_class or statement.header is not None:
        return False
    return not statement.value or any(node.kind == "call" for node in statement.value.walk())


def _find_longest_increasing(statements: Sequence[Statement], positions: Sequence[int]) -> set[Statement]:
    tails: list[int] = []
    predecessors: list[int] = []
    for index, position in enumerate(positions):
        length = bisect.bisect(tails, position, key=positions.__getitem__)
        predecessors.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [index]
    found, index = set(), tails[-1] if tails else -1
    while index >= 0:
        found.add(statements[index])
        index = predecessors[index]
    return found
