"""The effective diff is minimal, also for repetitive files, and its cost is linear in the file's size."""

import random
import tracemalloc

import pytest

from patchgate.patch import Patch
from patchgate_runner.diff_lines import Lines, changed_lines
from patchgate_runner.patching import apply, effective_diff
from patchgate_runner.patching.alignment import align_bit_parallel, align_myers
from patchgate_runner.patching.matching import find_differences
from support.trees import tree_of

ROWS = [b"on,off\n", b"off,on\n", b"on,on\n", b"off,off\n"]


def compute_lcs_length(old, new):
    row = [0] * (len(new) + 1)
    for line in old:
        previous, row = row, [0]
        for index, other in enumerate(new):
            row.append(previous[index] + 1 if line == other else max(previous[index + 1], row[-1]))
    return row[-1]


def count_changed_lines(old, new):
    """Also assert that the differences turn `old` into `new`."""
    differences, rebuilt, old_index = find_differences(old, new), [], 0
    for removed, added in differences:
        assert removed.start >= old_index
        rebuilt += old[old_index : removed.start]
        assert len(rebuilt) == added.start
        rebuilt += new[added.start : added.stop]
        old_index = removed.stop
    assert rebuilt + old[old_index:] == new
    return sum(len(removed) + len(added) for removed, added in differences)


def test_random_lists_get_a_minimal_diff():
    rng = random.Random(1)
    for _ in range(1500):
        alphabet = [b"%d\n" % number for number in range(rng.choice([1, 2, 4, 30]))]
        old, new = (rng.choices(alphabet, k=rng.randrange(25)) for _ in range(2))
        lcs_length = compute_lcs_length(old, new)
        assert count_changed_lines(old, new) == len(old) + len(new) - 2 * lcs_length
        for blocks in (align_bit_parallel(old, new), align_myers(old, new, 10_000)):
            assert sum(block.length for block in blocks) == lcs_length


@pytest.mark.parametrize("row_count", [600, 60_000])
@pytest.mark.parametrize("period", [1, 2, 4])
@pytest.mark.parametrize("replacement", [b"unknown\n", ROWS[3]])
def test_two_edits_among_repeated_rows_count_as_four_lines(row_count, period, replacement):
    old = ROWS[:period] * (row_count // period)
    new = list(old)
    new[8] = new[-8] = replacement
    assert count_changed_lines(old, new) == 4


@pytest.mark.parametrize("row_count", [600, 60_000])
def test_a_unique_line_moved_across_repeated_rows_counts_as_two_lines(row_count):
    rows = ROWS * (row_count // 4)
    assert count_changed_lines([b"header\n", *rows], [*rows, b"header\n"]) == 2


def test_thousands_of_edits_among_repeated_rows_stay_near_the_minimum():
    rng = random.Random(2)
    old = rng.choices(ROWS, k=30_000)
    new = [rng.choice(ROWS) if index % 10 == 0 else row for index, row in enumerate(old)]
    new[9000:9000] = rng.choices(ROWS, k=300)
    assert count_changed_lines(old, new) <= 2 * 3000 + 300


def test_a_large_block_inserted_among_repeated_rows_stays_near_the_minimum():
    rng = random.Random(3)
    old = rng.choices(ROWS, k=30_000)
    new = [ROWS[0], *old[:15_000], *rng.choices(ROWS, k=5000), *old[15_000:], ROWS[1]]
    assert count_changed_lines(old, new) <= 5100


def test_a_large_moved_block_counts_only_its_own_lines():
    old = [b"%d\n" % number for number in range(30_000)]
    assert count_changed_lines(old, old[6000:] + old[:6000]) == 12_000


def test_an_added_function_is_one_difference():
    old = [b"x = 1\n", b"\n", b"\n", b"def b():\n", b"    pass\n", b"y = 1\n"]
    new = [b"x = 2\n", b"\n", b"\n", b"def a():\n", b"    pass\n", b"\n", b"\n", *old[3:5], b"y = 2\n"]
    assert sorted(len(added) for _, added in find_differences(old, new)) in ([1, 1, 4], [1, 5])


def test_a_small_patch_to_a_large_repetitive_file_needs_a_small_multiple_of_its_size():
    content = b"first\n" + b"".join(ROWS) * 75_000 + b"last\n"
    reply = "".join(
        f"rows.csv\n<<<<<<< SEARCH\n{name}\n=======\n{name} row\n>>>>>>> REPLACE\n"
        for name in ("first", "last")
    )
    blobs = {}
    tree = tree_of({"rows.csv": content}, blobs)
    tracemalloc.start()
    try:
        result = apply(tree, Patch(reply.encode()), blobs.__getitem__)
        diff = effective_diff(tree, result.changes, result.reader(blobs.__getitem__))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert changed_lines(tree, result.changes, diff) == {"rows.csv": Lines([1, 300_002], 2)}
    assert peak_bytes < 10 * len(content)
