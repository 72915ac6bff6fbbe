"""Finds the edits in a text, in whichever forms, among whatever prose."""

from __future__ import annotations

import re

from patchgate.tree import Tree
from patchgate_runner.patching import names, whole_files
from patchgate_runner.patching.cursor import FENCE, Cursor
from patchgate_runner.patching.edits import BOM, UTF16, Edit, Rejected
from patchgate_runner.patching.scanning import Scanner


def parse(text: bytes, tree: Tree, target: str, repairs: list[str]) -> list[list[Edit]]:
    """The edits of each commit. Only a series of mails has more than one."""
    if text.startswith(UTF16) and not target:
        raise Rejected(
            "malformed", "the patch is in UTF-16. Save it as UTF-8, or use `git diff --output FILE`"
        )
    if b"\n" not in text and b"\r" in text and not target:
        raise Rejected("malformed", "the patch's lines end in CR alone. Save it with LF or CRLF")
    reply = text.removeprefix(BOM)
    found: list[str] = []
    if 0 < reply.count(b"\n") == reply.count(b"\r\n"):
        reply = reply.replace(b"\r\n", b"\n")
        found.append("the patch's own line ends were CRLF")
    cursor = Cursor(reply, tree, target, found)
    if not (target and _is_content(cursor)) and (commits := Scanner(cursor).commits()):
        repairs += found
        return commits
    if target:
        return [[Edit(None, target, content=text)]]
    if b"\x1b[" in text:
        raise Rejected(
            "malformed", "the patch holds a terminal's colours. Make it with `git diff --no-color`"
        )
    raise Rejected(
        "malformed",
        "the patch holds no diff, SEARCH/REPLACE block or fenced file under its path. "
        "If it is one file's new content, name that file with --patch-target",
    )


def _is_content(cursor: Cursor) -> bool:
    """Whether the text is the target itself, so that any diff or fence in it is only quoted."""
    target = cursor.target.lower()
    if target.endswith((".diff", ".patch")) or cursor.peek().startswith(b"#!"):
        return True
    quotes = 0
    for index, line in enumerate(cursor.lines):
        fence = FENCE.match(line)
        if fence or cursor.starts_edit(index):
            if not target.endswith(whole_files.PROSE_SUFFIXES) or index == cursor.skip_blank(0):
                return bool(quotes % 2) or (index > 0 and _is_code(cursor.lines[cursor.skip_blank(0)]))
            wraps_file = fence and fence[3].strip() in (b"markdown", b"md", b"rst")
            introduction = b"".join(cursor.lines[:index]).strip()
            is_title = introduction.startswith(b"#") and not names.in_heading(introduction, cursor.tree)
            return is_title or not (
                wraps_file or cursor.target.encode() in b"".join(cursor.lines[: index + 4])
            )
        quotes += line.count(b'"""') + line.count(b"'''")
    return True


def _is_code(line: bytes) -> bool:
    return bool(
        re.match(
            rb"from \S+ import |(?:import|package|use) \S+(?:;|,| as | from |\s*$)|import [({*]"
            rb"|(?:const|def|class|function) |/[/*]|#include|\"\"\"",
            line,
        )
    )
