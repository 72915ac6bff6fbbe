"""Computes the differences between two lists of lines, in time and memory linear in their length.

The result is minimal unless a region is both large and heavily edited. There, like git, it is approximated.
Git itself isn't used: the runner's host need not have it, and a process for each file would slow every check.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from itertools import compress

from patchgate_runner.patching.alignment import (
    Block,
    Lines,
    align_bit_parallel,
    align_myers,
    align_unique_lines,
    align_unique_sequences,
    count_equal_lines,
)

Difference = tuple[range, range]
"""The indexes of removed lines, and of the added lines that replace them."""

_MAX_MATRIX_BITS = 1 << 26
_MIN_MYERS_STEPS = 200_000
_LINES_PER_MYERS_STEP = 8
_WINDOW_LINES = 4096
_MAX_LINES_PER_ANCHOR = 100
_MATCHED, _UNMATCHED = b"\1", b"\0"


def find_differences(old: Lines, new: Lines) -> list[Difference]:
    """Return each range of `old` that a range of `new` replaces, in order."""
    prefix_length = count_equal_lines(old, new, 0, 0)
    suffix_length = count_equal_lines(old[prefix_length:][::-1], new[prefix_length:][::-1], 0, 0)
    old_range, new_range = (range(prefix_length, len(lines) - suffix_length) for lines in (old, new))
    if not (old_range and new_range):
        return [(old_range, new_range)] if old_range or new_range else []
    # A line that only one side has can't match, and leaving it out makes most alignments trivial.
    shared_lines = set(old[prefix_length : old_range.stop]).intersection(new[prefix_length : new_range.stop])
    old_flags, old_shared = _select_lines(old, old_range, shared_lines)
    new_flags, new_shared = _select_lines(new, new_range, shared_lines)
    old_matched, new_matched = bytearray(len(old_shared)), bytearray(len(new_shared))
    for old_start, new_start, length in _align(old_shared, new_shared):
        old_matched[old_start : old_start + length] = _MATCHED * length
        new_matched[new_start : new_start + length] = _MATCHED * length
    _clear_unmatched(old_flags, old_matched)
    _clear_unmatched(new_flags, new_matched)
    return _merge_differences(old, new, _read_flags(old_flags, new_flags, prefix_length))


def _select_lines(lines: Lines, region: range, shared_lines: set[bytes]) -> tuple[bytearray, Lines]:
    """Return a flag for each line in `region` that is set if it is in `shared_lines`, and those lines."""
    lines = lines[region.start : region.stop]
    flags = bytearray(map(shared_lines.__contains__, lines))
    return flags, list(compress(lines, flags))


def _clear_unmatched(flags: bytearray, matched: bytearray) -> None:
    """`matched` has one entry for each flag that is set. Clear the flags whose entry is zero."""
    if (index := matched.find(_UNMATCHED)) >= 0:
        flag_indexes = array("I", compress(range(len(flags)), flags))
        while index >= 0:
            flags[flag_indexes[index]] = 0
            index = matched.find(_UNMATCHED, index + 1)


def _read_flags(old_flags: bytearray, new_flags: bytearray, offset: int) -> Iterator[Difference]:
    """Pair the runs of unmatched lines. Both sides have the same number of matched lines."""
    sentinel = _MATCHED + _UNMATCHED
    old_flags, new_flags = old_flags + sentinel, new_flags + sentinel
    old_index = new_index = 0
    old_limit = new_limit = -1
    while old_index < len(old_flags) - 1:
        old_stop, new_stop = old_flags.index(_MATCHED, old_index), new_flags.index(_MATCHED, new_index)
        if (old_stop, new_stop) != (old_index, new_index):
            yield range(offset + old_index, offset + old_stop), range(offset + new_index, offset + new_stop)
        # Searching again for a limit that is still ahead would make the loop quadratic.
        old_limit = old_limit if old_limit > old_stop else old_flags.index(_UNMATCHED, old_stop)
        new_limit = new_limit if new_limit > new_stop else new_flags.index(_UNMATCHED, new_stop)
        length = min(old_limit - old_stop, new_limit - new_stop)
        old_index, new_index = old_stop + length, new_stop + length


def _merge_differences(old: Lines, new: Lines, differences: Iterable[Difference]) -> list[Difference]:
    """Merge two neighbours if one only adds or only removes, and can slide across the lines between them."""
    merged: list[Difference] = []
    for removed, added in differences:
        if merged:
            last_removed, last_added = merged[-1]
            gap = removed.start - last_removed.stop
            if _can_slide(old, new, (removed, added), -gap):
                merged[-1] = (
                    range(last_removed.start, removed.stop - gap),
                    range(last_added.start, added.stop - gap),
                )
                continue
            if _can_slide(old, new, merged[-1], gap):
                merged[-1] = (
                    range(last_removed.start + gap, removed.stop),
                    range(last_added.start + gap, added.stop),
                )
                continue
        merged.append((removed, added))
    return merged


def _can_slide(old: Lines, new: Lines, difference: Difference, distance: int) -> bool:
    removed, added = difference
    if removed and added:
        return False
    lines, indexes = (old, removed) if removed else (new, added)
    first, second = (index + min(distance, 0) for index in (indexes.start, indexes.stop))
    return lines[first : first + abs(distance)] == lines[second : second + abs(distance)]


def _align(old: Lines, new: Lines) -> Iterable[Block]:
    if old == new:
        return [Block(0, 0, len(old))]
    if len(old) * len(new) <= _MAX_MATRIX_BITS:
        # A few edits are found faster by Myers' algorithm than by filling the matrix.
        return align_myers(old, new, len(old) + len(new)) or align_bit_parallel(old, new)
    max_steps = _MIN_MYERS_STEPS + (len(old) + len(new)) // _LINES_PER_MYERS_STEP
    return align_myers(old, new, max_steps) or _align_approximately(old, new)


def _align_approximately(old: Lines, new: Lines) -> Iterator[Block]:
    candidates = (align(old, new) for align in (align_unique_lines, align_unique_sequences))
    # A few unique lines that moved across many repeated ones would misalign all of those.
    anchors = next((blocks for blocks in candidates if len(blocks) * _MAX_LINES_PER_ANCHOR >= len(old)), [])
    old_index = new_index = 0
    for anchor in [*anchors, Block(len(old), len(new), 0)]:
        for block in _align_windows(old[old_index : anchor.old_start], new[new_index : anchor.new_start]):
            yield Block(old_index + block.old_start, new_index + block.new_start, block.length)
        yield anchor
        old_index, new_index = anchor.old_start + 1, anchor.new_start + 1


def _align_windows(old: Lines, new: Lines) -> Iterator[Block]:
    """Align a window of each list at a time, and keep the half of that alignment that is far from the cut."""
    old_index = new_index = 0
    while old_index < len(old) and new_index < len(new):
        if length := count_equal_lines(old, new, old_index, new_index):
            yield Block(old_index, new_index, length)
            old_index, new_index = old_index + length, new_index + length
        old_window = old[old_index : old_index + _WINDOW_LINES]
        new_window = new[new_index : new_index + _WINDOW_LINES]
        is_last = max(len(old_window), len(new_window)) < _WINDOW_LINES
        old_advance, new_advance = len(old_window), len(new_window)
        # Reversed, the traceback starts at the windows' first lines, and leaves the surplus lines for the cut.
        for block in reversed(align_bit_parallel(old_window[::-1], new_window[::-1])):
            old_offset = len(old_window) - 1 - block.old_start
            new_offset = len(new_window) - 1 - block.new_start
            if not is_last and 2 * max(old_offset, new_offset) >= _WINDOW_LINES:
                old_advance, new_advance = old_offset, new_offset
                break
            yield Block(old_index + old_offset, new_index + new_offset, 1)
        old_index, new_index = old_index + old_advance, new_index + new_advance
