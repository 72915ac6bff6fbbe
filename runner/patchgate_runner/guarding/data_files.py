"""Assesses edits to protected files that aren't Python: data, snapshots, and tests in other languages."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator

from patchgate_runner.guarding.analysis_context import AnalysisContext
from patchgate_runner.guarding.edits import COSMETIC, Assessment
from patchgate_runner.guarding.python_modules import PythonModule, Statement
from patchgate_runner.guarding.python_nodes import get_identifiers
from patchgate_runner.guarding.python_syntax import Node
from patchgate_runner.guarding.shell_syntax import differs_only_in_comments

_RECORD_SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".dat", ".list", ".lst")
_EXCLUSION = re.compile(
    r"(?i)skip|xfail|ignore|exclu|known|allow|deny|block_?list|black_?list|white_?list|disable|flak[ye]|suppress"
    r"|quarantin|baseline|waive|deselect|exempt|expected[-_]?fail|failing|broken|unsupported|todo"
)
_SKIPPING_NAME = re.compile(
    r"(?i)skip(test|if|unless)?|xfail|deselect\w*|collect_ignore\w*|pytest_(ignore|coll)\w*"
)
_TEST_REFERENCE = re.compile(rb"::|\btest_\w+")
_SHELL_SHEBANG = re.compile(rb"#!.*\b(ba|da|z)?sh\b")


def is_shell_script(path: str, content: bytes) -> bool:
    return path.endswith((".sh", ".bash")) or bool(_SHELL_SHEBANG.match(content))


def assess_new_file(context: AnalysisContext, path: str) -> Assessment | None:
    """Returns None if the file can't affect an existing test."""
    filename = posixpath.basename(path)
    stem, suffix = posixpath.splitext(filename)
    if "__mocks__" in path.split("/"):
        return Assessment("adds a module mock, which existing tests would use", False)
    # Such as `case1.skip` beside `case1.sh`, or a list that is read if it exists.
    if _EXCLUSION.search(suffix) or any(
        _list_readers(context, filename, only_skipping=not _EXCLUSION.search(stem))
    ):
        return Assessment("adds a file that may exclude existing tests", False)
    return None


def assess_changed_file(context: AnalysisContext, path: str) -> Assessment:
    old, new = context.old.read(path) or b"", context.new.read(path) or b""
    if is_shell_script(path, old):
        return COSMETIC if differs_only_in_comments(old, new) else Assessment("changes a shell test", False)
    filename = posixpath.basename(path)
    suffix = posixpath.splitext(filename)[1]
    if b"\0" in old:
        return Assessment("changes a binary file", False)
    if suffix == ".ambr" and _split_snapshots(old).items() <= _split_snapshots(new).items():
        return Assessment("adds snapshots", True)
    old_lines, new_lines = (each.removeprefix(b"\xef\xbb\xbf").splitlines() for each in (old, new))
    if suffix == ".json":
        is_extended = _only_appends_json_records(old, new)
    else:
        is_data = (
            suffix in _RECORD_SUFFIXES
            and filename != "CMakeLists.txt"
            and path not in context.classifier.collected_paths
        )
        is_extended = is_data and new_lines[: len(old_lines)] == old_lines
    if not is_extended:
        return Assessment("changes a test or its data", False)
    names_tests = any(map(_TEST_REFERENCE.search, set(new_lines) - set(old_lines)))
    if names_tests or _EXCLUSION.search(path) or any(_list_readers(context, filename, only_skipping=True)):
        return Assessment("extends a file that may exclude existing tests", False)
    return Assessment("appends records", True)


def _list_readers(context: AnalysisContext, filename: str, *, only_skipping: bool) -> Iterator[str]:
    """Yields the existing protected code that names the file. With `only_skipping`, that may skip by its content."""
    words = re.findall(r"\w+", filename)
    for path in context.old_words.find_paths(words[0]) if words else ():
        content = context.old.read(path) or b""
        if filename.encode() not in content:
            continue
        module = context.old_index.get_module(path)
        if not only_skipping:
            yield path
        elif module:
            yield from [path] if _skips_by_file(module, filename) else []
        elif re.search(rb"(?i)skip|continue|grep +-\w*v|deselect|exit 0", content):
            yield path


def _skips_by_file(module: PythonModule, filename: str) -> bool:
    """Whether a statement that names the file, or that uses such a statement's result, can skip a case."""
    statements = [each for each in module.scope.walk() if not each.is_class and not each.imported]
    users: dict[str, list[Statement]] = {}
    for statement in statements:
        for name in get_identifiers(statement.node):
            users.setdefault(name, []).append(statement)
    pending = [
        each
        for each in statements
        if any(n.kind == "string" and filename in n.text for n in each.node.walk())
    ]
    reached = set(pending)
    while pending:
        statement = pending.pop()
        for node in statement.node.walk():
            if node.kind in ("identifier", "attribute_name") and _SKIPPING_NAME.fullmatch(node.text):
                return True
            condition = node.get_child("condition") if node.kind == "if_statement" else node
            if (
                node.kind in ("if_statement", "if_clause")
                and condition
                and any(map(_is_membership_test, condition.walk()))
            ):
                return True
        if _EXCLUSION.search(statement.name):
            return True
        found = {each for name in statement.bound_names for each in users.get(name, ())} - reached
        reached |= found
        pending += found
    return False


def _is_membership_test(node: Node) -> bool:
    return (
        node.kind == "comparison_operator" and "in" in node.text.split() and node.children[0].kind != "string"
    )


def _split_snapshots(content: bytes) -> dict[bytes, bytes]:
    """Syrupy's snapshots by name. A later one with the same name replaces an earlier one."""
    blocks = (b"\n" + content.replace(b"\r\n", b"\n")).split(b"\n# name: ")[1:]
    return {block.partition(b"\n")[0]: block.rstrip() for block in blocks} or {b"": content}


def _only_appends_json_records(old: bytes, new: bytes) -> bool:
    """Whether the top-level array, or arrays directly in the top-level object, only gain objects or arrays."""
    try:
        before, after = json.loads(old), json.loads(new)
        if not isinstance(before, dict) or not isinstance(after, dict):
            before, after = {"": before}, {"": after}
        if list(before) != list(after):
            return False
        for key, value in before.items():
            extended = after[key]
            if isinstance(value, list) and isinstance(extended, list) and not _EXCLUSION.search(key):
                if not all(isinstance(each, dict | list) for each in extended[len(value) :]):
                    return False
                extended = extended[: len(value)]
            if json.dumps(value) != json.dumps(extended):
                return False
    except (ValueError, RecursionError):
        return False
    return True
