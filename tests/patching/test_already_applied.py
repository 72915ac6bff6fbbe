"""`already_applied` needs the hunk's result at its target, not merely somewhere in the file."""

import difflib

import pytest

from patchgate_runner.patching import Rejected
from support.trees import applied

SOURCE = """\
def get_width(box):
    if box is None:
        return 0
    return box.right - box.left


def get_height(box):
    if box is None:
        return 0
    return box.bottom + box.top


def get_area(box):
    area = get_width(box) * get_height(box)
    return area
"""


def format_patches(old, new):
    """Return the change from `old` to `new` in each format that has hunks."""
    lines = difflib.ndiff(old.splitlines(keepends=True), new.splitlines(keepends=True))
    body = "".join(line[0] + line[2:] for line in lines if line[0] != "?")
    return [
        f"box.py\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n",
        f"```diff\n--- a/box.py\n+++ b/box.py\n@@ @@\n{body}```\n",
        f"*** Begin Patch\n*** Update File: box.py\n@@\n{body}*** End Patch\n",
    ]


def get_rejection_code(text, files):
    with pytest.raises(Rejected) as caught:
        applied(text, files)
    return caught.value.code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    print('absent')\n", "    return area\n"),
        ("    return compute(box)\n", "    return area\n"),
        ("        return 1\n", "        return 0\n"),
        ("    if box is None:\n        return 1\n", "    if box is None:\n        return 0\n"),
        ("    return box.bottom+box.top\n", "    return box.right - box.left\n"),
        ("return box.bottom + box.top\n", "    return box.right - box.left\n"),
        (
            "        return 0\n    return box.botom + box.top\n",
            "        return 0\n    return box.right - box.left\n",
        ),
        ("def get_depth(crate):\n    pass\n", "def get_width(box):\n    if box is None:\n"),
    ],
)
def test_a_replacement_that_occurs_elsewhere_is_no_match(old, new):
    codes = [get_rejection_code(text, {"box.py": SOURCE}) for text in format_patches(old, new)]
    assert codes == ["no_match"] * 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    return box.bottom + box.top\n", "    return box.bottom - box.top\n"),
        ("    return area\n", "    return abs(area)\n"),
        (
            "def get_area(box):\n    area = get_width(box) * get_height(box)\n",
            "def get_area(box):\n    area = 1\n",
        ),
        (
            "    return area\n",
            "    log(box)\n    if area < 0:\n        raise ValueError(box)\n    return +area\n",
        ),
        (
            "        return 0\n    return box.bottom + box.top\n",
            "        return 0\n    return box.bottom - box.top\n",
        ),
    ],
)
def test_a_patch_applied_twice_is_already_applied(old, new):
    for text in format_patches(old, new):
        changes, _ = applied(text, {"box.py": SOURCE})
        assert get_rejection_code(text, changes) == "already_applied"


@pytest.mark.parametrize(
    ("header", "expected_code"),
    [
        ("@@ -4 +4 @@", "already_applied"),
        ("@@ -10 +10 @@", "no_match"),
        ("@@ @@ def get_width(box):", "already_applied"),
        ("@@ @@ def get_height(box):", "no_match"),
    ],
)
def test_the_line_number_or_anchor_identifies_the_target(header, expected_code):
    text = f"--- a/box.py\n+++ b/box.py\n{header}\n-    return box.right + box.left\n+    return box.right - box.left\n"
    assert get_rejection_code(text, {"box.py": SOURCE}) == expected_code


@pytest.mark.parametrize(
    ("action", "expected_code"),
    [
        ("*** Delete File: gone.py\n", "already_applied"),
        ("*** Delete File: box.py\n", "no_match"),
        (
            "*** Update File: old.py\n*** Move to: src/box.py\n@@\n-    return 1\n+    return area\n",
            "already_applied",
        ),
        ("*** Update File: old.py\n*** Move to: src/box.py\n@@\n-    return 1\n+    return 2\n", "no_match"),
    ],
)
def test_a_missing_source_file_is_already_applied_only_if_the_result_is_there(action, expected_code):
    assert (
        get_rejection_code(f"*** Begin Patch\n{action}*** End Patch\n", {"src/box.py": SOURCE})
        == expected_code
    )
