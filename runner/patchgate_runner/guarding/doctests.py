"""Finds edits to doctest examples across all the files of a patch, so that an example may move."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, takewhile

from patchgate_runner.guarding.analysis_context import AnalysisContext
from patchgate_runner.guarding.appended_code import FORBIDDEN_ATTRIBUTES
from patchgate_runner.guarding.edits import ProtectedEdit, format_diff
from patchgate_runner.guarding.python_modules import ModuleIndex
from patchgate_runner.guarding.python_nodes import (
    DEFINITIONS,
    IMPORTS,
    get_bound_names,
    get_identifiers,
    get_imports,
    get_root_name,
    get_targets,
)
from patchgate_runner.guarding.python_syntax import Node, parse_python

DOCUMENT_SUFFIXES = (".rst", ".md", ".txt", ".doctest", ".markdown")
EXAMPLE = re.compile(r"(?m)^([ \t]*)>>>.*(?:\n(?![ \t]*(?:>>>|```|~~~|$)).*)*")
_REFLECTIVE_NAMES = FORBIDDEN_ATTRIBUTES | {
    *("globals", "vars", "locals", "exec", "eval", "setattr", "delattr", "__import__", "__dict__", "exit"),
    *("displayhook", "modules", "builtins", "__builtins__"),
}


@dataclass(frozen=True, eq=False)
class _Example:
    text: str
    """The prompt lines and the expected output, without the common indentation."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Example) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> tuple[object, ...]:
        """The code without its formatting, the directives, and the expected output."""
        lines = self.text.splitlines()
        output = list(dropwhile(_is_prompt, lines))
        if not self.root or not self.root.children:
            return (self.text,)
        return (self.root.digest, *re.findall(r"#\s*doctest:.*", self.text), *output)

    @cached_property
    def root(self) -> Node | None:
        lines = [line[4:] for line in takewhile(_is_prompt, self.text.splitlines())]
        tree = parse_python("\n".join(lines).encode(errors="replace"))
        return tree.root if tree else None

    @cached_property
    def used_names(self) -> set[str]:
        return get_identifiers(self.root) if self.root else set(re.findall(r"\w+", self.text))

    @cached_property
    def changed_names(self) -> set[str]:
        """The names that the example binds, and those whose objects it may mutate."""
        if not self.root:
            return self.used_names
        names = get_bound_names(self.root, DEFINITIONS)
        names.update(get_root_name(each) for node in self.root.walk() for each in get_targets(node))
        has_output = not _is_prompt(self.text.splitlines()[-1])
        return names if names or has_output else self.used_names

    @property
    def is_reflective(self) -> bool:
        nodes = self.root.walk() if self.root else ()
        return any(node.kind != "string" and node.text in _REFLECTIVE_NAMES for node in nodes)


def _is_prompt(line: str) -> bool:
    return line.startswith((">>>", "... ")) or line == "..."


def find_doctest_edits(context: AnalysisContext, paths: Sequence[str]) -> Iterator[ProtectedEdit]:
    """`paths` are the changed files whose examples may run, before or after the patch."""
    old_groups = {path: _read_groups(context.old_index, path) for path in paths}
    old_counts = Counter(example for groups in old_groups.values() for group in groups for example in group)
    if not old_counts:
        return
    old_contexts = defaultdict(set)
    for group in (group for groups in old_groups.values() for group in groups):
        for example, predecessors in _pair_with_predecessors(group):
            old_contexts[example].add(frozenset(predecessors))
    is_document_source = any(groups and not path.endswith(".py") for path, groups in old_groups.items())

    available: Counter[_Example] = Counter()
    remaining: dict[str, Counter[_Example]] = {}
    new_texts = {}
    for path in paths:
        groups = _read_groups(context.new_index, path)
        new_texts[path] = _join_examples(groups)
        remaining[path] = Counter()
        for group in groups:
            if any(each not in old_counts and each.is_reflective for each in group):
                continue
            for example, predecessors in _pair_with_predecessors(group):
                if example in old_counts:
                    relevant = {each for each in predecessors if not _imports_source(context, path, each)}
                    known = old_contexts[example]
                    # Its names must come from the same examples as before, or be imported from the project.
                    if frozenset(predecessors) in known or any(
                        relevant == {each for each in old if not _imports_source(context, path, each)}
                        for old in list(known)[:20]
                    ):
                        remaining[path][example] += 1
    lost = {}
    for path, groups in old_groups.items():
        counts = Counter(example for group in groups for example in group)
        lost[path] = counts - remaining[path]
        # pytest doesn't run the examples of every document.
        if path.endswith(".py") or groups or _may_be_collected(context, path, is_document_source):
            available += remaining[path] - counts
    for path, counts in lost.items():
        if any(available[example] < count for example, count in counts.items()):
            diff = format_diff(_join_examples(old_groups[path]), new_texts[path])
            yield ProtectedEdit(path, "", "changes or removes a doctest", False, diff)
        available.subtract(counts)


def _may_be_collected(context: AnalysisContext, path: str, is_document_source: bool) -> bool:
    collected = context.classifier.collected_paths
    if path in context.old.tree.files and any(not each.endswith(".py") for each in collected):
        return path in collected or b">>>" not in (context.old.read(path) or b"")
    suffix = path[path.rfind(".") :]
    return (
        is_document_source
        or any(each.endswith(suffix) for each in collected)
        or context.classifier.is_mentioned(f"*{suffix}")
    )


def _read_groups(index: ModuleIndex, path: str) -> list[list[_Example]]:
    """The examples of each docstring or document. The examples of one group share their variables."""
    content = index.files.read(path) or b""
    if b">>>" not in content:
        return []
    module = index.get_module(path)
    if module:
        texts: Iterable[str] = module.tree.docstrings
    else:
        text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        texts = re.split("\"\"\"|'''", text) if path.endswith(".py") else [text]
    groups = ([_create_example(match) for match in EXAMPLE.finditer(text)] for text in texts)
    return [group for group in groups if group]


def _create_example(match: re.Match[str]) -> _Example:
    return _Example("\n".join(line.removeprefix(match[1]).rstrip() for line in match[0].splitlines()))


def _pair_with_predecessors(group: Sequence[_Example]) -> Iterator[tuple[_Example, set[_Example]]]:
    """Yields each example with the latest earlier examples that changed the names it uses."""
    latest: dict[str, _Example] = {}
    for example in group:
        yield example, {latest[name] for name in (*example.used_names, "*") if name in latest}
        latest.update(dict.fromkeys(example.changed_names, example))


def _imports_source(context: AnalysisContext, path: str, example: _Example) -> bool:
    """Whether the example only imports the project's objects under their own names."""
    statements = example.root.children if example.root else ()
    if not statements or any(each.kind not in IMPORTS for each in statements):
        return False
    for imported in (each for statement in statements for each in get_imports(statement)):
        is_renamed = imported.is_aliased or imported.member not in ("", imported.bound_name)
        paths = [
            p
            for index in (context.old_index, context.new_index)
            for p in index.find_imported_paths(path, imported)
        ]
        if is_renamed or not paths or any(map(context.classifier.is_protected, paths)):
            return False
    return True


def _join_examples(groups: Iterable[Sequence[_Example]]) -> str:
    return "\n".join(example.text for group in groups for example in group)
