"""Reads a fenced block that holds a whole file."""

from __future__ import annotations

import re

from patchgate.tree import Tree
from patchgate_runner.patching import names
from patchgate_runner.patching.cursor import FENCE, Cursor, closes
from patchgate_runner.patching.edits import BOM

PROSE_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".txt")
_DATA = (*PROSE_SUFFIXES, ".toml", ".cfg", ".ini", ".json", ".yml", ".yaml", ".bzl", ".spec", ".conf")

_IN_INFO = re.compile(rb"""(?:^|[ :=])["']?([^\s:="']+)["']?$""")
_COMMENT = re.compile(rb"(?:#|//|--(?!-)|<!--|/\*) ?((?i:file(?:name|path)?|path): ?)?(\S.*?)(?: -->| \*/)?")
_WHOLE = re.compile(
    rb"(?i)(?:\b(?:full|complete|whole|entire|updated|fixed|corrected|revised|new)"
    rb"(?: file| (?:version|contents?) of)?,?"
    rb"|\b(?:create|overwrite|replace(?: the(?: \w+)? contents? of)?)(?: (?:a|the)(?: new)? file(?: called| named)?)?"
    rb"|^#{1,6} (?:step )?(?:\d+[.:)] )?(?:update|rewrite))"
    rb" [`*]*([\w@+./-]+)[`*]*(?: file)?(?: with(?: this| the following)?(?: contents?| code)?)?(:?)\**\s*$"
)
_CALLED_WHOLE = re.compile(rb"(?i)(?<![\w/])(?:full|complete|whole|entire|overwrite|contents? of)[ ,)]")
_CALLED_PART = re.compile(rb"(?i)\b(?:not|only|parts?|excerpt|snippet|function|method|class)\b[ ,:]|n't ")
_SHELLS = (b"bash", b"sh", b"shell", b"console")
TERMINAL = (*_SHELLS, b"text", b"output")


def path_of_block(cursor: Cursor, info: bytes, heading: bytes) -> str | None:
    """The file that the fence's info string, the line above it, or its first line names."""
    tree = cursor.tree
    if (last := _IN_INFO.search(info[:400])) and (path := names.in_heading(last[1], tree)):
        is_language = last[1] == info and info in (b"Makefile", b"Dockerfile")
        if not is_language:
            return path
    if path := names.in_heading(heading, tree):
        return path
    sentence = _WHOLE.search(heading[-400:])
    if (
        sentence
        and (sentence[2] or heading.startswith(b"#"))
        and (path := names.in_heading(sentence[1], tree))
    ):
        return path
    if (
        info
        and info not in TERMINAL
        and (first := cursor.peek(1).strip().decode(errors="replace")) in tree.files
    ):
        return first
    return _in_label(cursor.peek(1), tree, may_be_new=not cursor.target and info not in _SHELLS)


def is_called_whole(heading: bytes) -> bool:
    return bool(_CALLED_WHOLE.search(heading[-400:])) and not _CALLED_PART.search(heading[-400:])


def suits(path: str, language: bytes, tree: Tree) -> bool:
    """A command that runs a file isn't that file, and neither is an example under a name like `os.path`."""
    if language in _SHELLS:
        return not path.endswith((".py", ".js", ".ts", "Makefile", "Dockerfile"))
    is_name = "." in path[1:] and "/" not in path and path not in tree.files
    return not (language in (b"python", b"py") and is_name and ".py" not in path and not path.endswith(_DATA))


def without_label(content: bytes, path: str, old: bytes, tree: Tree) -> bytes:
    """Drops a first line that only names the file, unless the file has always had it."""
    first, _, rest = content.partition(b"\n")
    is_label = first.strip() == path.encode() and not path.endswith("ignore")
    is_label |= _in_label(first, tree, may_be_new=True) == path
    is_title = first.startswith(b"# ") and b":" not in first and path.endswith(".md")
    if not is_label or is_title or old.removeprefix(BOM).startswith(first):
        return content
    return rest if old[:1].isspace() else rest.lstrip(b"\r\n")


def _in_label(line: bytes, tree: Tree, may_be_new: bool) -> str | None:
    comment = _COMMENT.fullmatch(line[:400].rstrip())
    path = comment and names.in_heading(comment[2], tree)
    is_new = may_be_new and path and names.is_usual(path)
    return path if comment and (comment[1] or path in tree.files or is_new) else None


def read_content(cursor: Cursor, fence: bytes, path: str) -> bytes:
    """From the opening fence to the one that closes it. The file may hold fences of the same length."""
    opening, inner, quotes = cursor.at, False, 0
    is_prose = path.lower().endswith(PROSE_SUFFIXES)
    for index in range(opening + 1, len(cursor.lines)):
        line = cursor.lines[index]
        quotes += line.count(b'"""') if path.endswith(".py") else 0
        if not line.startswith(fence) or not FENCE.match(line):
            continue
        if inner or not closes(fence, line):
            inner = not closes(fence, line)
        elif (quotes % 2 and _has_more(cursor, index, fence)) or (is_prose and _opens(cursor, index, fence)):
            inner = True
        else:
            cursor.at = index + 1
            return b"".join(cursor.lines[opening + 1 : index])
    raise cursor.malformed(f"this block, for {path!r}, is never closed. Was it cut off?")


def _opens(cursor: Cursor, index: int, fence: bytes) -> bool:
    """Whether a bare fence in a document starts a block of its own."""
    before, after = cursor.line(index - 1).rstrip(), cursor.line(index + 1)
    is_announced = not before or before.endswith(b":")
    if not after.strip():
        return before.endswith(b":") and _has_more(cursor, index, fence)
    following = _next_fence(cursor, index, fence)
    if cursor.line(following) and not closes(fence, cursor.line(following)):
        return False
    heads_file = names.in_heading(cursor.line(following - 1), cursor.tree)
    return is_announced or (_has_more(cursor, index, fence) and not heads_file)


def _has_more(cursor: Cursor, index: int, fence: bytes) -> bool:
    """Whether fences follow to close both an inner block and the outer one."""
    following = _next_fence(cursor, index, fence)
    return closes(fence, cursor.line(following)) and bool(cursor.line(_next_fence(cursor, following, fence)))


def _next_fence(cursor: Cursor, index: int, fence: bytes) -> int:
    index += 1
    while (line := cursor.line(index)) and not line.startswith(fence):
        index += 1
    return index
