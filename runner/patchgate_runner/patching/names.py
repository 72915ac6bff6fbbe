"""Reads paths: in a diff's headers, and in the prose above a block."""

from __future__ import annotations

import re

from patchgate.tree import Tree
from patchgate_runner.patching.edits import Rejected, show

_QUOTED = re.compile(rb'"((?:[^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*+)"')
_STAMP = re.compile(rb"\t| \d{4}-\d\d-\d\d \d\d:\d\d")
_EPOCH = re.compile(rb"\t(?:1970-01-01|1969-12-31) \d\d:[03]0:00(?:\.0+)? [-+]\d{4}\s*$")
_LABEL = re.compile(r"(?i)(?:(?:new|updated) )?(?:file ?(?:name|path)?|path)\W{0,2}:")
_ORNAMENT = re.compile(r"(?:#{1,6} |[-*] |\*{0,2}\d{1,3}[.)] |[\u2190-\u2bff\U0001f300-\U0001faff]\ufe0f? )*")
_PAIR_OF_WORDS = re.compile(r"[A-Z][a-z]*/[A-Z][a-z]*")
_REMARK = re.compile(r"(?i) \((?:new|updated|modified|full|complete|fixed)[a-z ]*\)")
_PATH = re.compile(r"[\w@+./\[\]-]*(?:\.[A-Za-z][\w-]*|/[\w-]+|Makefile|Dockerfile|LICENSE)")
_USUAL = re.compile(
    r"(?:\.?[\w-]+/)*[\w.-]+\.(?:pyi?|[jt]sx?|go|rs|java|rb|c|h|cpp|sql|css|html|toml|ini|cfg|ya?ml|json|txt|md)"
)
_LONGEST_HEADING = 400


def decoded(name: bytes) -> str:
    if quoted := _QUOTED.fullmatch(name):
        name = quoted[1].decode("unicode_escape").encode("latin-1")
    try:
        return name.decode().removeprefix("./")
    except UnicodeDecodeError:
        raise Rejected("unsafe_path", f"the path {show(name)} isn't UTF-8") from None


def in_header(line: bytes) -> str | None:
    """The path on a '---' or '+++' line. If it really ends in a space, a tab follows."""
    name = _STAMP.split(line[4:], 1)[0] if b"\t" in line else _STAMP.split(line[4:].rstrip(), 1)[0]
    return None if name.strip() == b"/dev/null" else decoded(name)


def is_dated_absent(line: bytes) -> bool:
    """`diff -N` dates an absent file to the start of 1970."""
    return bool(_EPOCH.search(line))


def without_prefixes(old: str | None, new: str | None, tree: Tree) -> tuple[str | None, str | None]:
    """Drops a/ and b/, or the two folders that were compared, unless they are the repo's own."""
    old, new = old and _with_slashes(old, tree), new and _with_slashes(new, tree)
    if old and new:
        (old_top, _, old_rest), (new_top, _, new_rest) = old.partition("/"), new.partition("/")
        is_pair = old_rest == new_rest and old_top != new_top and {old_top, new_top}.isdisjoint(("", ".."))
        if old_rest and new_rest and (is_pair or (old_top, new_top) == ("a", "b")):
            return old_rest, new_rest
    elif new and new.startswith("b/"):
        return None, new[2:]
    elif old and old.startswith("a/") and old[2:] in tree.files:
        return old[2:], None
    return old and _without_stray_prefix(old, tree), new and _without_stray_prefix(new, tree)


def _with_slashes(path: str, tree: Tree) -> str:
    """A path as Windows writes it, if only that reading names a file or a folder of the repo."""
    if "\\" not in path or not tree.files.keys().isdisjoint((path, path[2:])):
        return path
    slashed = path.replace("\\", "/")
    readings = slashed, slashed[2:] if slashed.startswith(("a/", "b/")) else slashed
    return slashed if any(p in tree.files or p.rpartition("/")[0] in tree.folders for p in readings) else path


def _without_stray_prefix(path: str, tree: Tree) -> str:
    return path[2:] if path.startswith(("a/", "b/")) and path[0] not in tree.folders else path


def in_title(title: bytes, tree: Tree) -> str | None:
    """The path in 'a/PATH b/PATH'. It may hold spaces, so only the middle divides the two."""
    middle = len(title) // 2
    try:
        old, new = without_prefixes(decoded(title[:middle]), decoded(title[middle + 1 :]), tree)
    except Rejected:
        return None  # the halves of a rename's title may split a character
    return old if old == new else None


def in_heading(line: bytes, tree: Tree) -> str | None:
    """The path, if the line holds nothing else but Markdown's ornaments and a label such as 'File:'."""
    if len(line) > _LONGEST_HEADING:
        return None
    text = _ORNAMENT.sub("", line.decode(errors="replace").strip(), 1).lstrip("*")
    label = _LABEL.match(text)
    text = _REMARK.sub("", text[label.end() if label else 0 :]).strip(" *`'\":").removeprefix("./")
    text = _with_slashes(text, tree)
    if not label and _PAIR_OF_WORDS.fullmatch(text) and text.partition("/")[0] not in tree.folders:
        return None
    is_path = text in tree.files or _PATH.fullmatch(text) or (label and text and " " not in text)
    return text if is_path else None


def in_sentence(line: bytes, tree: Tree) -> set[str]:
    """The repo's files that a line of prose mentions."""
    words = re.findall(r"[\w@+./-]+", line[: 5 * _LONGEST_HEADING].decode(errors="replace"))
    return {path for word in words if (path := word.rstrip(".").removeprefix("./")) in tree.files}


def is_usual(path: str) -> bool:
    """Whether a word can be taken for a new file's path with no more evidence than its look."""
    return bool(_USUAL.fullmatch(path))


def in_instruction(line: bytes, tree: Tree) -> str | None:
    """A file of the repo that the line mentions, else a new one that it gives in backticks."""
    quoted = re.findall(r"`([^` ]+)`", line[:_LONGEST_HEADING].decode(errors="replace"))
    new = filter(is_usual, quoted)
    return min(in_sentence(line, tree), default=None) or next(new, None)
