"""Each form of patch, as models and tools really write it, gives the file that was meant."""

import subprocess

import pytest

from support.repos import write_files
from support.trees import BLOCK, BODY, CALC, DIFF, FIXED, NAMES, SAMPLES, applied, encoded

HUNK = "@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
WITH_GAP = " import math\n\n\n def add(a, b):\n-    total = a - b\n+    total = a + b\n     return total\n"


def indented(text):
    return "".join("   " + line for line in text.splitlines(keepends=True))


@pytest.mark.parametrize(
    "text",
    [
        *(SAMPLES[form] for form in ("diff", "reply", "blocks", "envelope", "whole")),
        DIFF.removesuffix("\n"),
        "\ufeff" + DIFF,
        "diff --git a/calc.py b/calc.py  \n" + DIFF.replace("calc.py", "calc.py "),
        DIFF.replace("\n", "\r\n"),
        DIFF.replace(" a/", " ").replace(" b/", " "),
        DIFF.replace(" a/", " ./").replace(" b/", " ./"),
        DIFF.replace(" a/", " old/").replace(" b/", " new/"),
        DIFF.replace(" b/", " a/"),
        DIFF.replace("a/calc.py", "calc.py.orig\t2024-01-01 10:00:00 +0100").replace("b/", ""),
        DIFF.replace("calc.py", "calc.py 2024-01-01 10:00:00.000 +0100"),
        "diff --git a/calc.py b/calc.py\nindex 1234567..89abcde 100644\n" + DIFF,
        f"{NAMES}@@ -1,6 +1,6 @@\n{WITH_GAP}",
        f"{NAMES}@@ @@\n{WITH_GAP}\nThat fixes it.\n\n- The sign was wrong\n",
        DIFF.replace(" def add", "def add"),
        DIFF.replace("(a, b):", "(a, b):  "),
        f"Try this:\n\n{DIFF}\nWhat changed:\n- the sign\n",
        f"{DIFF}\n- the sign\n",
        f"1. Apply:\n\n{indented(SAMPLES['reply'])}",
        f"~~~\n{DIFF}~~~\nThen run:\n```sh\npytest\n```",
        f"Save it as\n\nfix.patch\n```\n{DIFF}```\n",
        f"`calc.py`:\n```diff\n@@ ... @@\n{BODY}```\n",
        f"<think>\n{DIFF.replace('a + b', '0')}</think>\n{DIFF}",
        f"```diff\n{DIFF}```\nOnce more:\n```diff\n{DIFF}```\n",
        f"```python\ncalc.py\n{BLOCK}```\n",
        f"The fault is in `calc.py`.\n\n```\n{BLOCK}```\n",
        f"apply_patch <<'EOF'\n{SAMPLES['envelope']}EOF\n",
        f"```\n{SAMPLES['envelope']}```\n",
        f"### File: `calc.py`\n\n```python\n{FIXED}```\nRun:\n```\npytest\n```\n",
        f'```python title="calc.py"\n{FIXED}```',
        f"```python:calc.py\n{FIXED}```",
        f"Here is the updated `calc.py`:\n\n```python\n{FIXED}```\n",
        f"```python\n# calc.py\n{FIXED}```\n",
        f"{SAMPLES['reply']}\ncalc.py\n```\n{FIXED}```\n",
    ],
)
def test_one_fix_in_many_forms(text):
    assert applied(text)[0] == {"calc.py": FIXED.encode()}


@pytest.mark.parametrize(
    ("header", "repair"),
    [
        ("@@ -4,9 +4,9 @@", "its '@@' line counted 9 and 9"),
        ("@@ -4,30 +4,35 @@", "its '@@' line counted 30 and 35"),
        ("@@ -4,2 +4,1 @@", "its '@@' line counted 2 and 1"),
        ("@@ -4,1 +4,1 @@", "its '@@' line counted 1 and 1"),
        ("@@ @@", "its '@@' line had no counts"),
        ("@@", "its '@@' line had no counts"),
        ("@@ -70,3 +70,3 @@", "placed at line 4, not 70"),
    ],
)
@pytest.mark.parametrize("wrapping", ["{}", "```diff\n{}```\n", "{}\nThat is all.\n"])
def test_the_body_is_the_truth_and_the_repair_is_reported(header, repair, wrapping):
    changes, repairs = applied(wrapping.format(f"{NAMES}{header}\n{BODY}"))
    assert changes == {"calc.py": FIXED.encode()}
    assert any(repair in line for line in repairs)


def test_a_sound_diff_needs_no_repair():
    assert applied(DIFF)[1] == ()


def test_a_new_file_keeps_the_lines_beyond_its_count():
    assert applied("--- /dev/null\n+++ b/n\n@@ -0,0 +1,2 @@\n+1\n+2\n+3\n+4\n")[0] == {"n": b"1\n2\n3\n4\n"}


@pytest.mark.parametrize("between", ["", "```\nAnd:\n```diff\n"])
def test_several_files_whose_counts_would_swallow_the_next_header(between):
    text = f"```diff\n{NAMES}@@ -4,4 +4,4 @@\n{BODY}{between}--- a/f\n+++ b/f\n{HUNK}```\n"
    assert applied(text)[0] == {"calc.py": FIXED.encode(), "f": b"one\n2\nthree\n"}


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("é.txt", '--- "a/\\303\\251.txt"\n+++ "b/\\303\\251.txt"\n'),
        ("é.txt", "--- a/é.txt\n+++ b/é.txt\n"),
        ("x b/y z", "diff --git a/x b/y z b/x b/y z\n--- a/x b/y z\t\n+++ b/x b/y z\t\n"),
        ("x b/y z", "--- x b/y z\n+++ x b/y z\n"),
        ("a/f", "--- a/f\n+++ a/f\n"),
        ("a/f", "--- a/a/f\n+++ b/a/f\n"),
    ],
)
def test_odd_paths(path, header):
    files = dict.fromkeys([path, "f"], "one\ntwo\nthree\n")
    assert applied(header + HUNK, files)[0] == {path: b"one\n2\nthree\n"}


@pytest.mark.parametrize(
    "text",
    [
        "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n",
        "f\n<<<<<<< SEARCH\none\ntwo\nthree\n=======\none\n2\nthree\n>>>>>>> REPLACE\n",
        "*** Begin Patch\n*** Update File: f\n one\n-two\n+2\n three\n*** End Patch\n",
    ],
)
@pytest.mark.parametrize("patch_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "content",
    [
        b"one\ntwo\nthree\n",
        b"one\r\ntwo\r\nthree\r\n",
        b"\xef\xbb\xbfone\r\ntwo\r\nthree",
        b"\x0c\none \r\ntwo\r\nthree\n\xe9\xe2\x80\xa8\x85\rend",
    ],
)
def test_every_untouched_byte_stays(text, patch_end, content):
    assert applied(text.replace("\n", patch_end), {"f": content})[0] == {"f": content.replace(b"two", b"2")}


def test_a_diff_with_crlf_in_its_body_alone_fits_an_lf_file():
    text = "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n one\r\n-two\r\n+2\r\n three\r\n"
    assert applied(text)[0] == {"f": b"one\n2\nthree\n"}


def test_a_whole_file_keeps_the_line_ends_and_bom():
    assert applied("windows\n```\none\n2\nthree\n```")[0] == {"windows": b"\xef\xbb\xbfone\r\n2\r\nthree"}


@pytest.mark.parametrize(
    "text",
    [
        f"{NAMES}@@ -15 +15 @@\n-    return total\n+    return 0\n",
        f"{NAMES}@@ -99 +99 @@ def double(a):\n-    return total\n+    return 0\n",
        "*** Begin Patch\n*** Update File: calc.py\n@@ def double\n-    return total\n+    return 0\n*** End Patch",
    ],
)
def test_the_line_or_the_anchor_picks_one_of_two_places(text):
    assert applied(text)[0] == {"calc.py": (CALC.removesuffix("total\n") + "0\n").encode()}


def test_lines_added_after_an_anchor_go_there():
    text = (
        "*** Begin Patch\n*** Update File: calc.py\n@@ def area(radius):\n+    assert radius\n*** End Patch\n"
    )
    assert applied(text)[0] == {
        "calc.py": CALC.replace("(radius):\n", "(radius):\n    assert radius\n").encode()
    }


def test_an_envelope_adds_deletes_and_moves():
    assert applied(SAMPLES["actions"])[0] == {"f": None, "g": b"one\n1\ntwo\n", "n": b"n\n", "twice": None}


def test_a_block_may_build_on_the_one_before():
    second = BLOCK.replace("a + b", "b + a").replace("a - b", "a + b")
    assert applied(f"calc.py\n{BLOCK}\n{second}")[0] == {"calc.py": CALC.replace("a - b", "b + a").encode()}


def test_hunks_may_share_context_and_come_in_any_order():
    text = "--- f\n+++ f\n@@ @@\n two\n-three\n+3\n@@ @@\n-one\n+1\n two\n"
    assert applied(text)[0] == {"f": b"1\ntwo\n3\n"}


@pytest.mark.parametrize("outer", ["```", "```markdown", "````md"])
@pytest.mark.parametrize("after", ["", "\nThen run:\n\n```sh\nmake\n```\n", "f\n```\none\ntwo\nthree\n```\n"])
@pytest.mark.parametrize(
    "document",
    [
        "# Calc\n\n```python\nadd(1, 2)\n```\n\nThe end.\n",
        "# Calc\n\nRun:\n\n```\ncalc\n```\n",
        "# Calc\n```\ncalc 1\n```\nand\n```diff\n-a\n+b\n```\nThe end.\n",
    ],
)
def test_a_markdown_file_that_holds_fences_is_complete(outer, document, after):
    text = f"README.md\n{outer}\n{document}{outer.rstrip('markdown')}\n{after}"
    assert applied(text)[0] == {"README.md": document.encode()}
    assert applied(document, target="README.md")[0] == {"README.md": document.encode()}


@pytest.mark.parametrize(
    "text",
    [FIXED, DIFF, BLOCK, f"@@ @@\n{BODY}", f"Here:\n```python\n{FIXED}```\nRun:\n```sh\npytest\n```\n"],
)
def test_the_target_names_the_file(text):
    assert applied(text, target="calc.py")[0] == {"calc.py": FIXED.encode()}


@pytest.mark.parametrize(
    "content", [f'X = """\n{DIFF}"""\n', '"""Use:\n\n```\ncalc\n```\n"""\n', b"\x00\xff\r\n"]
)
def test_a_target_that_quotes_a_diff_or_a_fence_is_taken_whole(content):
    assert applied(content, target="calc.py")[0] == {"calc.py": encoded(content)}


@pytest.mark.parametrize(
    "new",
    [
        "    # Grows as\n    # ...\n    # a square.\n    pass\n    # Later\n",
        '    return "# ... rest unchanged"\n',
        '    return """\n    # ... rest unchanged\n    """\n',
        "    # The rest of the formula is unchanged by the unit.\n    return 3 * radius\n",
        "    # ... existing code ...\n    return math.pi * radius**2\n",
    ],
)
def test_an_ellipsis_or_a_remark_that_hides_nothing_is_fine(new):
    content = CALC.replace("    return math.pi * radius**2\n", new)
    assert applied(f"calc.py\n```\n{content}```\n")[0] == {"calc.py": content.encode()}


def test_a_diff_of_two_folders(tmp_path):
    old = {"calc.py": CALC, "gone": "x\n"}
    write_files(tmp_path / "old", old)
    write_files(tmp_path / "new", {"calc.py": FIXED, "sub/made": "y\n"})
    text = subprocess.run(["diff", "-ruN", "old", "new"], cwd=tmp_path, capture_output=True).stdout
    assert applied(text, old) == ({"calc.py": FIXED.encode(), "gone": None, "sub/made": b"y\n"}, ())
