"""The structure of test ids. The runner uses this module too.

A *node id* is a test's id as its test runner gives it. One test may have several results: one for each subtest,
and one for each pytest session that runs it. A *result id* is the node id, followed by qualifiers that tell these
apart, each after a `QUALIFIER_SEPARATOR`.
"""

from __future__ import annotations

import re

QUALIFIER_SEPARATOR = "\x1f"
SESSION_QUALIFIER = QUALIFIER_SEPARATOR + "session "
SUBTEST_QUALIFIER = QUALIFIER_SEPARATOR + "subtest "
_SEPARATOR = re.compile("/|::")


def get_node_id(result_id: str) -> str:
    return result_id.partition(QUALIFIER_SEPARATOR)[0]


def get_function_id(result_id: str) -> str:
    """Returns the node id without its parameters."""
    path, separator, name = get_node_id(result_id).partition("::")
    return path + separator + name.partition("[")[0]


def get_parent_id(result_id: str) -> str:
    """Returns the id of the result that contains a subtest, or `result_id` if it isn't a subtest's."""
    return result_id.partition(SUBTEST_QUALIFIER)[0]


def list_ancestor_ids(result_id: str) -> list[str]:
    """Returns the ids of the classes, file and directories that hold a test, nearest first. The root is "."."""
    name = get_function_id(result_id)
    return [".", *(name[: match.start()] for match in _SEPARATOR.finditer(name))][::-1]


def list_names(result_id: str) -> tuple[str, ...]:
    """A test can be named by its node id, or by its function, class, file or directory."""
    return (get_node_id(result_id), get_function_id(result_id), *list_ancestor_ids(result_id)[:-1])


def is_listed(result_id: str, names: frozenset[str]) -> bool:
    return bool(names) and not names.isdisjoint(list_names(result_id))
