"""Algorithms that align two lists of lines. Each result is a list of matching blocks, in order."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections import Counter
from itertools import islice
from typing import NamedTuple

Lines = list[bytes]

_SEQUENCE_LINES = 24
_MAX_SLICE_LENGTH = 1 << 16
_LINES_COMPARED_PER_STEP = 64
"""A slice comparison covers about this many lines in the time of one step of Myers' algorithm."""


class Block(NamedTuple):
    old_start: int
    new_start: int
    length: int


def count_equal_lines(old: Lines, new: Lines, old_index: int, new_index: int) -> int:
    """Count the consecutive equal lines from the two indexes, by comparing slices of doubling length."""
    limit = min(len(old) - old_index, len(new) - new_index)
    count, step = 0, 1
    while step := min(step, limit - count, _MAX_SLICE_LENGTH):
        old_start, new_start = old_index + count, new_index + count
        if old[old_start : old_start + step] == new[new_start : new_start + step]:
            count, step = count + step, step * 2
        else:
            limit, step = count + step - 1, step // 2
    return count


def align_bit_parallel(old: Lines, new: Lines) -> list[Block]:
    """Return a longest common subsequence, using `len(old) * len(new)` bits however much the lists differ.

    Bit `j` of `rows[i]` is set if `new[j]` doesn't lengthen the common subsequence of `old[:i]` and `new[:j]`.
    """
    masks: dict[bytes, int] = {}
    for index, line in enumerate(new):
        masks[line] = masks.get(line, 0) | 1 << index
    rows = [row := (all_bits := (1 << len(new)) - 1)]
    for line in old:
        matches = row & masks.get(line, 0)
        rows.append(row := ((row + matches) | (row - matches)) & all_bits)
    blocks, old_index, new_index = [], len(old), len(new)
    while old_index and new_index:
        if old[old_index - 1] == new[new_index - 1]:
            old_index, new_index = old_index - 1, new_index - 1
            blocks.append(Block(old_index, new_index, 1))
        elif rows[old_index] >> (new_index - 1) & 1:
            new_index -= 1
        else:
            old_index -= 1
    return blocks[::-1]


def align_myers(old: Lines, new: Lines, max_steps: int) -> list[Block] | None:
    """Return a longest common subsequence, or None after `max_steps`. D edits take about D * D / 2 steps.

    `frontiers[d][n]` is the furthest index of `old` that `d` edits reach, if `n` of them are deletions.
    """
    frontiers: list[array[int]] = []
    old_length, new_length = len(old), len(new)
    while max_steps > 0:
        edit_count, frontier = len(frontiers), array("q")
        frontiers.append(frontier)
        for deletion_count in range(edit_count + 1):
            old_index, _ = _get_path_start(frontiers, edit_count, deletion_count)
            new_index = old_index + edit_count - 2 * deletion_count
            if old_index < old_length and new_index < new_length and old[old_index] == new[new_index]:
                length = count_equal_lines(old, new, old_index, new_index)
                old_index, new_index = old_index + length, new_index + length
                max_steps -= length.bit_length() + length // _LINES_COMPARED_PER_STEP
            frontier.append(old_index)
            if old_index >= old_length and new_index >= new_length:
                return _trace_path(frontiers, deletion_count)
        max_steps -= edit_count + 1
    return None


def _get_path_start(frontiers: list[array[int]], edit_count: int, deletion_count: int) -> tuple[int, bool]:
    """Return the index of `old` just after the path's last edit, and whether that edit is a deletion."""
    if not edit_count:
        return 0, False
    previous = frontiers[edit_count - 1]
    after_insertion = previous[deletion_count] if deletion_count < edit_count else -1
    after_deletion = previous[deletion_count - 1] + 1 if deletion_count else -1
    return (after_deletion, True) if after_deletion > after_insertion else (after_insertion, False)


def _trace_path(frontiers: list[array[int]], deletion_count: int) -> list[Block]:
    blocks = []
    for edit_count in reversed(range(len(frontiers))):
        old_start, is_deletion = _get_path_start(frontiers, edit_count, deletion_count)
        if length := frontiers[edit_count][deletion_count] - old_start:
            blocks.append(Block(old_start, old_start + edit_count - 2 * deletion_count, length))
        deletion_count -= is_deletion
    return blocks[::-1]


def align_unique_lines(old: Lines, new: Lines) -> list[Block]:
    """Return the longest common subsequence of the lines that occur once in each list, as patience diff does."""
    old_counts, new_counts = Counter(old), Counter(new)
    new_indexes = {line: index for index, line in enumerate(new) if new_counts[line] == 1 == old_counts[line]}
    old_indexes = {new_indexes[line]: index for index, line in enumerate(old) if line in new_indexes}
    return _select_ordered_pairs(old_indexes)


def align_unique_sequences(old: Lines, new: Lines) -> list[Block]:
    """Like `align_unique_lines`, for the first lines of unique sequences. Repeated rows have only those."""
    starts = range(0, len(old) - _SEQUENCE_LINES + 1, _SEQUENCE_LINES)
    old_starts: dict[tuple[bytes, ...], int | None] = {}
    for start in starts:
        sequence = tuple(old[start : start + _SEQUENCE_LINES])
        old_starts[sequence] = None if sequence in old_starts else start
    new_starts: dict[int, int | None] = {}
    sequences = zip(*(islice(new, offset, None) for offset in range(_SEQUENCE_LINES)), strict=False)
    for new_start, old_start in enumerate(map(old_starts.get, sequences)):
        if old_start is not None:
            new_starts[old_start] = None if old_start in new_starts else new_start
    pairs = ((new_starts.get(start), start) for start in starts)
    return _select_ordered_pairs({new_start: start for new_start, start in pairs if new_start is not None})


def _select_ordered_pairs(old_indexes: dict[int, int]) -> list[Block]:
    """Return the longest increasing subsequence. `old_indexes` maps new indexes to old, in the latter's order."""
    tails: list[int] = []
    predecessors: dict[int, int] = {}
    for new_index in old_indexes:
        length = bisect_left(tails, new_index)
        predecessors[new_index] = tails[length - 1] if length else -1
        tails[length : length + 1] = [new_index]
    blocks, new_index = [], tails[-1] if tails else -1
    while new_index >= 0:
        blocks.append(Block(old_indexes[new_index], new_index, 1))
        new_index = predecessors[new_index]
    return blocks[::-1]
