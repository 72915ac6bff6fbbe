"""Reads one file's part of a git diff or a plain unified diff."""

from __future__ import annotations

import re

from patchgate.tree import EXECUTABLE, FILE, SYMLINK, Tree
from patchgate_runner.patching import binary, names
from patchgate_runner.patching.cache_paths import drop_stub, is_cache_path
from patchgate_runner.patching.cursor import Cursor
from patchgate_runner.patching.edits import Binary, Edit, Hunk, Rejected
from patchgate_runner.patching.hunks import read_hunks

_HEADER = re.compile(
    rb"(old mode|new mode|deleted file mode|new file mode|(?:rename|copy) (?:from|to)"
    rb"|index|(?:dis)?similarity index) (.*?)\r?\n"
)
_DAMAGED_STUB = re.compile(rb"Binary\W+files\b")
_EMPTY_BLOBS = (binary.blob_id(b""), binary.blob_id(b"", "sha256"))


def read_plain(cursor: Cursor) -> Edit:
    has_prefixes = cursor.peek().startswith(b"--- a/") and cursor.peek(1).startswith(b"+++ b/")
    lacks_old, lacks_new = names.is_dated_absent(cursor.peek()), names.is_dated_absent(cursor.peek(1))
    source, target = names.without_prefixes(*_names(cursor), cursor.tree)
    if source and target and source != target:
        has_source, has_target = source in cursor.tree.files, target in cursor.tree.files
        if source.startswith(target) if has_source == has_target else has_target:
            source = target  # diff -u x.orig x
        elif target.startswith(source) or (has_source != has_target and not has_prefixes):
            target = source  # diff -u x x.new
        elif has_target:
            raise Rejected(
                "ambiguous", f"the diff names both {source!r} and {target!r}. Name the one to change"
            )
    hunks = read_hunks(cursor, target or source or "", is_git=False)
    if source and target and lacks_old and not any(hunk.old for hunk in hunks):
        source = None
    elif source and lacks_new and not any(hunk.new for hunk in hunks):
        target = None
    return _with_blank_lines(cursor, Edit(source, target, hunks=hunks))


def read_git(cursor: Cursor) -> Edit | None:
    """Return None for a 'Binary files differ' stub that is dropped."""
    title = cursor.take().removeprefix(b"diff --git ").rstrip(b"\r\n")
    path = names.in_title(title, cursor.tree) or names.in_title(title.rstrip(), cursor.tree)
    edit = Edit(path, path)
    headers = _headers(cursor, edit)
    if cursor.has_names(cursor.at) and cursor.peek(2).startswith(b"Binary files "):
        _check_names(cursor, edit)
    if cursor.has_names(cursor.at):
        _check_names(cursor, edit)
        edit.hunks = read_hunks(cursor, edit.path, is_git=True)
    elif cursor.peek().startswith(b"@@"):
        edit.hunks = read_hunks(cursor, edit.path, is_git=True)
    elif cursor.peek().startswith(b"GIT binary patch"):
        edit.binary = _binary(cursor, edit)
    elif cursor.peek().startswith(b"Binary files ") and not _is_needed_deletion(edit, cursor.tree):
        drop_stub(cursor, [name for name in (edit.source, edit.target) if name])
        return None
    elif b"deleted file mode" in headers and not cursor.peek().startswith(b"--- "):
        edit.is_blind = True
        cursor.at += cursor.peek().startswith(b"Binary files ")
    else:
        ids = [id_ for id_ in (edit.old_id, edit.new_id) if id_.strip("0")]
        if (
            not headers & {b"new file mode", b"new mode", b"rename to", b"copy to"}
            or cursor.peek().startswith((b"--- ", b"+"))
            or _DAMAGED_STUB.search(cursor.peek()[:400])
            or not all(any(empty.startswith(id_) for empty in _EMPTY_BLOBS) for id_ in ids)
        ):
            raise cursor.malformed(f"the change to {edit.path!r} is missing. Was it cut off?")
    if not edit.path or (path is None and not edit.hunks and None in (edit.source, edit.target)):
        raise cursor.malformed("the 'diff --git' line before this doesn't name one file")
    return _with_blank_lines(cursor, edit)


def _is_needed_deletion(edit: Edit, tree: Tree) -> bool:
    """A deletion needs no content, so only that of a cache file that the repo lacks is dropped."""
    return edit.target is None and (edit.path in tree.files or not is_cache_path(edit.path, tree))


def _with_blank_lines(cursor: Cursor, edit: Edit) -> Edit:
    """A new file has no context, so its empty lines can only have lost their '+'. A fence shows its end."""
    if cursor.fence and edit.source is None and len(edit.hunks) == 1:
        (hunk,) = edit.hunks
        if set(hunk.old) == {b"\n"} and b"-" not in hunk.marks:
            edit.hunks = [Hunk(b"+" * len(hunk.lines), hunk.lines, at_end=hunk.at_end)]
            cursor.repairs.append(f"the new {edit.path!r} had empty lines that lacked their '+'")
    return edit


def _headers(cursor: Cursor, edit: Edit) -> set[bytes]:
    keys = set()
    while header := _HEADER.fullmatch(cursor.peek()):
        key, value = header.groups()
        keys.add(key)
        if key.endswith((b"mode", b"index")) and value.endswith(b"160000"):
            raise cursor.malformed("a submodule's commit can't be changed. Patch its files instead")
        if key in (b"new mode", b"new file mode"):
            edit.mode = _mode(cursor, value.strip())
        elif key.endswith(b" from"):
            edit.source, edit.is_copy = names.decoded(value), key == b"copy from"
        elif key.endswith(b" to"):
            edit.target = names.decoded(value)
        elif key == b"index":
            edit.old_id, _, edit.new_id = value.decode("latin-1").partition(" ")[0].partition("..")
        cursor.at += 1
    if b"new file mode" in keys:
        edit.source = None
    if b"deleted file mode" in keys:
        edit.target = None
    return keys


def _mode(cursor: Cursor, value: bytes) -> str:
    if not re.fullmatch(rb"100[0-7]{3}|120000", value):
        raise cursor.malformed("the mode must be 100644, 100755 or 120000")
    return SYMLINK if value == b"120000" else EXECUTABLE if int(value, 8) & 0o100 else FILE


def _names(cursor: Cursor) -> tuple[str | None, str | None]:
    source, target = names.in_header(cursor.peek()), names.in_header(cursor.peek(1))
    if not (source or target):
        raise cursor.malformed("the '---' and '+++' lines name no file")
    cursor.at += 2
    return source, target


def _check_names(cursor: Cursor, edit: Edit) -> None:
    source, target = _names(cursor)
    if not edit.path:
        edit.source, edit.target = names.without_prefixes(source, target, cursor.tree)
        return
    for name, known in ((source, edit.source or edit.path), (target, edit.path)):
        if name and known not in (name, name.partition("/")[2]):
            cursor.at -= 2
            raise cursor.malformed("the 'diff --git', '---' and '+++' lines name different files")
    edit.source, edit.target = source and edit.source, target and edit.target


def _binary(cursor: Cursor, edit: Edit) -> Binary:
    cursor.at += 1
    header = re.fullmatch(rb"(literal|delta) (\d{1,12})\s+", cursor.peek())
    if not header or len(edit.old_id) not in (40, 64) or len(edit.new_id) != len(edit.old_id):
        raise cursor.malformed("this binary patch isn't as `git diff --binary` writes it")
    cursor.at += 1
    try:
        data = binary.decode(iter(lambda: cursor.take().strip(), b""))
    except ValueError:
        cursor.at -= 1
        raise cursor.malformed("this line of a binary patch is damaged") from None
    return Binary(data, int(header[2]), header[1] == b"delta")
