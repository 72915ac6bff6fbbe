"""Makes a file's new content. Every line that the patch doesn't change keeps the file's own bytes."""

from __future__ import annotations

from itertools import chain, groupby

from patchgate_runner.patching.edits import (
    ADDED,
    BOM,
    CONTEXT,
    Hunk,
    Rejected,
    bare,
    join_lines,
    map_lines,
    split_lines,
)
from patchgate_runner.patching.locating import File
from patchgate_runner.patching.matching import find_differences
from patchgate_runner.patching.placing import Placed


def as_stated(content: bytes, hunks: list[Hunk]) -> bytes | None:
    """What git would make, if each hunk is exactly where it says."""
    lines, pieces, done = split_lines(content), [], 0
    for hunk in hunks:
        if (
            hunk.start is None
            or hunk.start < done
            or lines[hunk.start : hunk.start + len(hunk.old)] != hunk.old
        ):
            return None
        pieces += lines[done : hunk.start] + hunk.new
        done = hunk.start + len(hunk.old)
    return join_lines(chain(pieces, lines[done:]))


def splice(file: File, placed: list[Placed], repairs: list[str]) -> bytes:
    lines: list[bytes] = []
    done, states_ending, were_converted = 0, False, False
    for item in _in_order(file.path, placed, repairs):
        hunk, at = item.hunk, item.start
        there = file.lines[at : item.span.stop]
        is_exact = not file.lines or (there == hunk.old and b"".join(there[:1]).endswith(b"\n"))
        states_ending |= not all(line.endswith(b"\n") for line in (*hunk.old[-1:], *hunk.new[-1:]))
        for mark, run in groupby(zip(hunk.marks, hunk.lines, strict=True), key=lambda pair: pair[0]):
            texts = [text for _, text in run]
            if mark != CONTEXT:
                lines += file.lines[done:at]
                done = at if mark == ADDED else at + len(texts)
            if mark != ADDED:
                at += len(texts)
                continue
            added = texts if is_exact else _ended(texts, _line_end(file.lines, at))
            were_converted |= added != texts
            if lines and not lines[-1].endswith(b"\n"):
                lines[-1] += _line_end(file.lines, at)
            lines += added
    if were_converted:
        repairs.append(f"the lines added to {file.path!r} were given the file's line ends")
    if done == len(file.lines) > 0 and lines and not states_ending and not file.lines[-1].endswith(b"\n"):
        lines[-1] = bare(lines[-1])
    lines += file.lines[done:]
    return file.bom * bool(lines) + join_lines(lines)


def in_style_of(old: bytes, new: bytes) -> bytes:
    """A file's whole new content, with the old one's line ends and BOM."""
    if not old or not new or b"\0" in old or b"\0" in new:
        return new
    bom = BOM * old.startswith(BOM)
    old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    if b"\n" not in old or (b"\r\n" not in old and b"\r\n" not in new):
        return bom + new
    before, after = split_lines(old), split_lines(new)
    lines, done = [], 0
    for removed, added in find_differences(map_lines(bare, before), map_lines(bare, after)):
        lines += before[done : removed.start]
        lines += _ended(after[added.start : added.stop], _line_end(before, removed.start + bool(removed)))
        done = removed.stop
    lines += before[done:]
    last = _line_end(before, len(before))
    return bom + join_lines(
        chain((line if line.endswith(b"\n") else line + last for line in lines[:-1]), lines[-1:])
    )


def _line_end(lines: list[bytes], at: int) -> bytes:
    """That of the line before `at`, or of its neighbour if it has none."""
    at = max(0, at - 1)
    line = lines[at] if lines[at].endswith(b"\n") else lines[at - 1]
    return b"\r\n" if line.endswith(b"\r\n") else b"\n"


def _ended(lines: list[bytes], end: bytes) -> list[bytes]:
    return [bare(line) + end if line.endswith(b"\n") else line for line in lines]


def _in_order(path: str, placed: list[Placed], repairs: list[str]) -> list[Placed]:
    ordered: list[Placed] = []
    for item in sorted((item for item in placed if item.hunk.marks.strip()), key=lambda item: item.core):
        last = ordered[-1] if ordered else None
        if last and (last.start, last.hunk.old, last.hunk.new) == (item.start, item.hunk.old, item.hunk.new):
            repairs.append(f"hunk {item.number} of {path!r} repeats hunk {last.number}, and was left out")
        elif last and _are_rivals(last, item):
            numbers = " and ".join(map(str, sorted((last.number, item.number))))
            problem = f"hunks {numbers} of {path!r} are rival changes to line {item.core[0] + 1}"
            raise Rejected("ambiguous", f"{problem}. Send only the one to apply")
        else:
            ordered.append(item)
    return ordered


def _are_rivals(upper: Placed, lower: Placed) -> bool:
    (top, top_end), (low, low_end) = upper.core, lower.core
    if low < top_end or top == low_end or (upper.span and upper.span == lower.span):
        return True
    # A later block that still expects what an earlier one changes was written in its place.
    if upper.section < lower.section:
        return lower.start < top_end
    return lower.section < upper.section and low < upper.span.stop
