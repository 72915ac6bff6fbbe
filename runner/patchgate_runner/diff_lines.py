"""Says which lines of which files an effective diff changes."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, field

from patchgate.tree import Changes, Tree

_HUNK = re.compile(rb"@@ -\S+ \+(\d+)")


@dataclass(slots=True)
class Lines:
    added: list[int] = field(default_factory=list)
    """Their numbers in the patched file."""
    removed: int = 0


def changed_lines(snapshot: Tree, changes: Changes, diff: bytes) -> dict[str, Lines]:
    """Has every changed path. A binary file has no lines, and neither has one that only moved."""
    lines = {path: Lines() for path in changes}
    gone = {snapshot.files[p].digest for p, entry in changes.items() if not entry and p in snapshot.files}
    moved = gone & {entry.digest for p, entry in changes.items() if entry and p not in snapshot.files}
    for section in diff.split(b"\ndiff --git "):
        header, mark, body = section.partition(b"\n@@ ")
        names = re.findall(rb'\n(?:---|\+\+\+) "?[ab]/([^\n]*)', header)
        if (
            not names
            or (path := _unquoted(names[-1], quoted=b'\n+++ "' in header or b'\n--- "' in header))
            not in lines
        ):
            continue
        new, old = changes[path], snapshot.files.get(path)
        if (new and old) or not any(entry and entry.digest in moved for entry in (new, old)):
            _count(mark + body, lines[path])
    return lines


def _unquoted(name: bytes, quoted: bool) -> str:
    name = name.removesuffix(b"\t")
    if quoted:
        name = name.removesuffix(b'"').decode("unicode_escape").encode("latin-1")
    return name.decode(errors="replace")


def _count(hunks: bytes, lines: Lines) -> None:
    number = 0
    for line in io.BytesIO(hunks):
        if hunk := _HUNK.match(line):
            number = int(hunk[1])
        elif line.startswith(b"-"):
            lines.removed += 1
        elif line.startswith((b"+", b" ")):
            if line.startswith(b"+"):
                lines.added.append(number)
            number += 1
