"""Finds the one place where each hunk belongs, or says why there is none."""

from __future__ import annotations

from dataclasses import dataclass

from patchgate_runner.patching.edits import Hunk, Rejected, show
from patchgate_runner.patching.locating import File
from patchgate_runner.patching.prior_application import is_already_applied

_USUAL_CONTEXT = 3


@dataclass(frozen=True, slots=True)
class Placed:
    start: int
    hunk: Hunk
    number: int
    section: int
    """The number of the first hunk of its diff or block."""

    @property
    def span(self) -> range:
        return range(self.start, self.start + len(self.hunk.old))

    @property
    def core(self) -> tuple[int, int]:
        """From its first change to its last."""
        return self.start + self.hunk.lead, self.span.stop - self.hunk.trail


def place(file: File, hunks: list[Hunk], first: int, growth: int, repairs: list[str]) -> list[Placed]:
    """`first` numbers the first hunk. `growth` is what earlier blocks add, which these may have counted in."""
    are_as_stated = not growth and all(file.is_at_stated_line(hunk) for hunk in hunks)
    found = [_candidates(file, hunk, are_as_stated) for hunk in hunks]
    offsets = [
        starts[0] - hunk.start
        for hunk, starts in zip(hunks, found, strict=True)
        if len(starts) == 1 and hunk.start is not None
    ]
    common = offsets[0] if len(offsets) > 1 and len(set(offsets)) == 1 else 0
    placed, drift = [], offsets[0] if offsets else 0
    for number, (hunk, starts) in enumerate(zip(hunks, found, strict=True), first):
        name = f"hunk {number} of {file.path!r}"
        if len(starts) > 1:
            starts = _narrowed(file, hunk, starts, common, {0, drift, -growth})
        _check(file, name, hunk, starts)
        (start,) = starts
        if hunk.start is not None and (drift := start - hunk.start):
            repairs.append(f"{name} was placed at line {start + 1}, not {hunk.start + 1}")
        if not file.holds(hunk.old, start):
            repairs.append(f"{name} fits only if white space at the ends of lines is ignored")
        placed.append(Placed(start, hunk, number, first))
    return placed


def cut_off(name: str) -> Rejected:
    return Rejected(
        "malformed",
        f"the text ends in {name}, before the hunk does. Was it cut off? If not, put the diff in a code fence",
    )


def _candidates(file: File, hunk: Hunk, is_as_stated: bool) -> list[int]:
    if not hunk.old:
        if not file.lines or (hunk.at_end and hunk.start is None):
            return [len(file.lines)]
        if hunk.start is not None or not hunk.anchors:
            return []
        return [at + 1 for at in file.anchored(hunk.anchors[-1]) if file.is_under(hunk.anchors, at)]
    if hunk.at_end and file.holds(hunk.old, last := len(file.lines) - len(hunk.old)):
        return [last]
    if is_as_stated and hunk.start is not None and file.is_under_anchors(hunk, hunk.start):
        return [hunk.start]
    return file.find(hunk.old)


def _narrowed(file: File, hunk: Hunk, starts: list[int], common: int, doubts: set[int]) -> list[int]:
    """The stated line picks only exactly, or as far off as all the other hunks are. Near is a guess."""
    if not hunk.old:
        return starts
    if hunk.anchors and (lines := file.anchored(hunk.anchors[-1])):
        under = [start for start in starts if file.is_under_anchors(hunk, start)]
        if under and hunk.start in starts and hunk.start not in under:
            return sorted([hunk.start, *under])
        starts = under or [start for start in starts if start >= lines[0]] or starts
    if hunk.start is not None:
        picked = {hunk.start + offset for offset in (common, *doubts)}.intersection(starts)
        if len(picked) > 1 or picked <= {hunk.start, hunk.start + common}:
            return sorted(picked) or starts
    return starts


def _check(file: File, name: str, hunk: Hunk, starts: list[int]) -> None:
    if is_already_applied(file, hunk, starts):
        raise Rejected("already_applied", f"{name} is already there")
    if len(starts) > 1:
        more = f" ({len(starts)} places in all)" * (len(starts) > 2)
        lines = f"line {starts[0] + 1} and at line {starts[1] + 1}{more}"
        raise Rejected("ambiguous", f"{name} fits at {lines}. Add context that tells them apart")
    if not starts:
        raise _misfit(file, name, hunk)
    rest = len(file.lines) - starts[0] - len(hunk.old)
    if hunk.at_end and rest:
        raise Rejected(
            "no_match", f"{name} ends the file, but the file goes on after line {len(file.lines) - rest}"
        )
    if hunk.shortfall and not _looks_whole(hunk, starts[0], rest, *hunk.shortfall):
        raise cut_off(name)


def _looks_whole(hunk: Hunk, start: int, rest: int, old_due: int, new_due: int) -> bool:
    """Tells counts that are too high from a reply that was cut off. `rest` is the lines after the hunk."""
    if not (old_due or new_due) or (old_due > rest and (hunk.trail or not rest)):
        return True
    has_usual_end = hunk.trail == _USUAL_CONTEXT or (hunk.trail == hunk.lead and (start > 0 or not rest))
    has_no_room_for_a_change = old_due < min(rest, hunk.lead + (old_due == new_due))
    return hunk.trail > 0 and (has_usual_end or has_no_room_for_a_change)


def _misfit(file: File, name: str, hunk: Hunk) -> Rejected:
    if not hunk.old:
        if hunk.anchors and hunk.start is None:
            return Rejected("no_match", f"{name} doesn't fit: no line starts with {show(hunk.anchors[-1])}")
        return Rejected("ambiguous", f"{name} has no context to place it by. Add the lines around it")
    anchored = file.anchored(hunk.anchors[-1]) if hunk.anchors else []
    start = file.nearest(hunk.old, hunk.start or next(iter(anchored), 0))
    difference = f"the file ends at line {len(file.lines)}"
    for at, expected in enumerate(hunk.old, start):
        if at >= len(file.lines):
            difference += f", where the patch has {show(expected)}"
            break
        if (found := file.lines[at]).rstrip() != expected.rstrip():
            if hunk.shortfall and at == start + len(hunk.old) - 1 and found.startswith(expected.rstrip()):
                return cut_off(name)
            difference = f"line {at + 1} is {show(found)}, where the patch has {show(expected)}"
            break
    message = f"{name} doesn't fit. The nearest place starts at line {start + 1}, but {difference}"
    if b"".join(hunk.added).strip() and (new_starts := file.find(hunk.new)):
        message += f". Its new text occurs at line {new_starts[0] + 1}; if that is this change, omit the hunk"
    return Rejected("no_match", message)
