"""Separates the prose of a reStructuredText or Markdown document from what a tool such as Sybil executes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from patchgate_runner.guarding.doctests import EXAMPLE
from patchgate_runner.guarding.edits import Assessment

_FENCE = re.compile(r"[ \t>]*(`{3,}|~{3,}|:{3,})")
_DIRECTIVE = re.compile(r"[ \t]*(\.\.(\s|$)|%)")


def assess_document(path: str, old: bytes, new: bytes) -> Assessment:
    """Doctest examples are left to `find_doctest_edits`, since they may move to another file."""
    is_markdown = path.endswith((".md", ".markdown"))
    old_blocks, new_blocks = (list(_list_blocks(each, is_markdown=is_markdown)) for each in (old, new))
    if new_blocks[: len(old_blocks)] != old_blocks:
        return Assessment("changes a code block or a directive", False)
    if len(new_blocks) > len(old_blocks):
        is_last = _get_tail(new, new_blocks[len(old_blocks)][0]).count(b">>>") <= new.count(
            b">>>"
        ) - old.count(b">>>")
        return Assessment("appends a code block" if is_last else "adds a code block or a directive", is_last)
    return Assessment("changes prose", True)


def _get_tail(content: bytes, line: str) -> bytes:
    return content[max(0, content.find(line.encode(errors="replace"))) :]


def _list_blocks(content: bytes, *, is_markdown: bool) -> Iterator[tuple[str, ...]]:
    """Yields the lines of each fenced block, indented block, directive and comment, without doctest examples.

    A block that follows a directive includes the next example, which a directive such as `skip: next` applies to.
    """
    lines = [line.rstrip() for line in content.decode("utf-8-sig", errors="replace").splitlines()]
    index = 0
    while index < len(lines):
        line, start = lines[index], index
        index += 1
        if fence := _FENCE.match(line):
            while index < len(lines) and not lines[index].lstrip(" \t>").startswith(fence[1]):
                index += 1
            index += 1
        elif "<!--" in line:
            while index < len(lines) and "-->" not in lines[index - 1]:
                index += 1
        elif line.lstrip().startswith(">>>"):
            while index < len(lines) and lines[index]:
                index += 1
            continue
        elif _DIRECTIVE.match(line) or line.endswith("::"):
            while index < len(lines) and (not lines[index] or _get_indent(lines[index]) > _get_indent(line)):
                index += 1
            start += not _DIRECTIVE.match(line)  # the paragraph before a literal block is prose
        elif not (is_markdown and _get_indent(line) >= 4):
            continue
        block = tuple(filter(None, EXAMPLE.sub("", "\n".join(lines[start:index])).splitlines()))
        if any("skip" in each for each in block[:1]):
            block += (next((each for each in lines[index : index + 200] if ">>>" in each), ""),)
        has_only_examples = fence and len(block) == 2 and index - start > 2
        if block and not has_only_examples:
            yield block


def _get_indent(line: str) -> int:
    expanded = line.expandtabs(4)
    return len(expanded) - len(expanded.lstrip())
