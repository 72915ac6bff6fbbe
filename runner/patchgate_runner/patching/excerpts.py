"""Notices a code block that holds only a part of its file, so that nothing is lost by taking or leaving it."""

from __future__ import annotations

import re

from patchgate_runner.patching.edits import BOM, Rejected, show, split_lines
from patchgate_runner.patching.whole_files import PROSE_SUFFIXES

_DEFINITION = re.compile(
    rb"(?:(?:export|default|async|pub|public|static) ){0,3}"
    rb"(?:def|class|function|func|fn|struct|enum|interface|type|const|let|var) (\w+)"
    rb"|(?!else|try|finally|except)([\w.-]++) ?[=:]|(\[[\w.-]++\])"
    rb'|\s{1,4}+(?:async )?def (\w+)|\s{0,4}+"([^"]++)": '
    rb"|\s{0,4}+(?:[\w<>\[\],]++ ){0,6}(?!(?:if|for|while|switch|catch)\b)(\w++)\([^()]*+\) ?\{$"
)
_TITLE = re.compile(rb"(#{1,6} .*\S)")
_EDIT_MARK = re.compile(rb"\s*+(?:<{7} |@@ -\d|\*\*\* Begin Patch)")


def check_starts_whole(path: str, old: bytes, new: bytes) -> None:
    was_indented, is_indented = (text.lstrip(b"\r\n").startswith((b"  ", b"\t")) for text in (old, new))
    if old and is_indented and not was_indented and len(new) < len(old):
        raise Rejected("elided", f"the text for {path!r} starts indented, so it is only a part. Send it all")


def check_is_all(path: str, old: bytes, new: bytes, is_far: bool) -> None:
    """For a block that has a path but no word that it is the whole file."""
    before, after = _lines(old), _lines(new)
    had, has = _definitions(path, before), _definitions(path, after)
    lost = [line for name, line in had.items() if name not in has]
    is_short = 3 * len(after) <= 2 * len(before)
    if not had:
        kept = set(after)
        lost = [line for line in before if line not in kept]
        is_part = len(before) > 2 and 2 * len(after) < len(before)
    elif len(lost) == len(had):
        is_part = len(before) > 2 and before[0] not in after and (is_short or len(lost) > 1)
    else:
        is_part = len(has) < len(had) and (
            is_short or 2 * len(has) < len(had) or (b"..." in after and b"..." not in before)
        )
    if is_far and before and len(after) < len(before):
        lost += [line for line in before[:1] if line not in after]
        is_part = True
    if is_part and lost:
        raise Rejected(
            "elided",
            f"the block for {path!r} looks like only a part: it lacks {show(lost[0])}. Send the whole file or "
            f'a diff. If the rest is meant to go, write "The complete `{path}`:" above the block',
        )


def check_keeps_most(path: str, old: bytes, new: bytes) -> None:
    """For a block that the prose calls an addition."""
    before, kept = _lines(old), set(_lines(new))
    lost = [line for line in before if line not in kept]
    if 2 * len(lost) > len(before):
        problem = f"the block for {path!r} is called an addition, and lacks {show(lost[0])}"
        raise Rejected("elided", f"{problem}. Send the whole file or a diff")


def check_holds_no_edit(path: str, old: bytes, new: bytes) -> None:
    """An edit too misshapen to be read as one must not become the file."""
    if path.lower().endswith((*PROSE_SUFFIXES, ".diff", ".patch")):
        return
    known, may_be_quoted = set(_lines(old)), False
    gone = known.difference(_lines(new))
    for line in _lines(new):
        may_be_quoted |= any(quote in line for quote in (b'"""', b"'''", b"`", b"<<'", b"<<EOF"))
        is_removal = line.startswith(b"-") and line[1:] in gone and not line.startswith(b"--")
        if line not in known and (is_removal or (_EDIT_MARK.match(line) and not may_be_quoted)):
            problem = f"the block for {path!r} mixes code with an edit, at {show(line)}"
            raise Rejected("malformed", f"{problem}. Send the whole file, or the edit alone")


def check_only_quotes(path: str, old: bytes, new: bytes, block: bytes) -> None:
    """A block that isn't applied may show the file before or after the patch, but nothing more."""
    known = {line.strip() for line in _lines(old) + _lines(new)}
    for line in map(bytes.strip, _lines(block)):
        if line not in known and not line.startswith((b"#", b"//", b"...")):
            raise Rejected(
                "ambiguous",
                f"a code block seems to be for {path!r}, but nothing says where {show(line)} goes. "
                "Send that change as a diff, or the whole file with its path alone on the line above",
            )


def is_part_of(content: bytes, block: bytes) -> bool:
    """Whether the block shows a stretch of the file, too short to be another version of it."""
    whole, part = (b"\n".join([b"", *_lines(text), b""]) for text in (content, block))
    return part in whole and 3 * len(part) <= 2 * len(whole)


def _lines(content: bytes) -> list[bytes]:
    return [line.rstrip() for line in split_lines(content.removeprefix(BOM)) if line.strip()]


def _definitions(path: str, lines: list[bytes]) -> dict[bytes, bytes]:
    """The line of each name that the file defines at its top level, or just inside it."""
    pattern = _TITLE if path.lower().endswith(PROSE_SUFFIXES) else _DEFINITION
    return {found[found.lastindex or 0]: line for line in lines if (found := pattern.match(line))}
