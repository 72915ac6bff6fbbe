import pytest

from patchgate.tree import FILE, SYMLINK
from patchgate_runner.patching import Rejected
from support.trees import BLOCK, BODY, CALC, DIFF, FILES, FIXED, NAMES, SAMPLES, applied


def edit(path, hunks):
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n{hunks}"


def create(path, line="x", mode=FILE):
    title = f"diff --git a/{path} b/{path}\nnew file mode {mode}\n"
    return f"{title}--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n"


def block(path, old, new):
    return f"{path}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


def envelope(text):
    return f"*** Begin Patch\n{text}*** End Patch\n"


def fenced(path, content):
    return f"{path}\n```\n{content}```\n"


def rejection(text, files=FILES, **options):
    with pytest.raises(Rejected) as caught:
        applied(text, files, **options)
    return caught.value.code, caught.value.message


GOOD = "@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
RIVAL = DIFF.replace("a + b", "sum((a, b))")
TOTAL = "    total = a - b\n"


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (" \n", "empty", "empty"),
        (edit("f", "@@ -1 +1 @@\n-one\n+one\n"), "empty", "changes nothing"),
        ("I could not find the bug.", "malformed", "no diff"),
        (GOOD, "malformed", "which file"),
        (edit("f", GOOD.removesuffix(" three\n")), "malformed", "cut off"),
        (
            edit("f", GOOD) + "diff --git a/n b/n\nnew file mode 100644\nindex 000..587be6b\n",
            "malformed",
            "'n'",
        ),
        (edit("f", GOOD).replace("+++ b/f", "+++ b/twice"), "malformed", "different files"),
        ("diff --git a/f b/f\nindex 1..2 100644\nBinary files a/f and b/f differ\n", "malformed", "--binary"),
        (create("sub", "Subproject commit 1", "160000"), "malformed", "submodule"),
        (edit("f", GOOD.replace("-two", "-too")), "no_match", "line 2 is 'two', where the patch has 'too'"),
        (edit("f", GOOD) + edit("absent", GOOD), "no_match", "'absent'"),
        (edit("f", "@@ -1 +1 @@\n-one\n+1\n\\ No newline at end of file\n"), "no_match", "goes on"),
        ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n", "no_match", "all of its lines"),
        (create("f"), "no_match", "'f', which already exists"),
        (edit("twice", "@@ -9,2 +9,2 @@\n a\n-b\n+c\n"), "ambiguous", "line 1 and at line 4"),
        (edit("f", "@@ -1,0 +2 @@\n+between\n"), "ambiguous", "no context"),
        (edit("f", "@@ -1,3 +1,3 @@\n one\n-2\n+two\n three\n"), "already_applied", "hunk 1 of 'f'"),
        (edit("f", "@@ -1,2 +1,3 @@\n one\n two\n+three\n"), "already_applied", "hunk 1"),
        (edit("f", "@@ -1,2 +1,3 @@\n+one\n two\n three\n"), "already_applied", "hunk 1"),
        (create("dir/x"), "already_applied", "'dir/x'"),
        (create("../x"), "unsafe_path", "'../x'"),
        (create(".GIT/config"), "unsafe_path", ".GIT"),
        ("--- /dev/null\n+++ /etc/x\n@@ -0,0 +1 @@\n+x\n", "unsafe_path", "'/etc/x'"),
        (create("link/y"), "unsafe_path", "symlink"),
        (edit("link/x", "@@ -1 +1 @@\n-x\n+y\n"), "unsafe_path", "symlink"),
        (create("out/y") + create("out", "..", SYMLINK), "unsafe_path", "symlink"),
        (create("f/y"), "unsafe_path", "which is a file"),
        (create("dir"), "unsafe_path", "which is a folder"),
        (edit("twice", "@@ @@\n a\n-b\n+c\n"), "ambiguous", "line 1 and at line 4"),
        (edit("twice", "@@ -3,2 +3,2 @@\n a\n-b\n+c\n"), "ambiguous", "line 1 and at line 4"),
        (block("calc.py", "    return total\n", "    return 0\n"), "ambiguous", "line 6 and at line 15"),
        (envelope("*** Update File: f\n@@\n+four\n"), "ambiguous", "no context"),
        (envelope("*** Update File: f\n@@ absent\n+four\n"), "no_match", "'absent'"),
        (envelope("*** Add File: f\n+new\n"), "no_match", "'f', which already exists"),
        (block("f", "", "new\n"), "ambiguous", "no context"),
        (edit("f", "@@ -2 +2 @@\n-absent\n+2\n"), "no_match", "line 2 is 'two'"),
        (
            DIFF.replace("-4,3", "-90,3").replace("(a, b)", "(x, y)"),
            "no_match",
            "starts at line 4, but line 4 is",
        ),
        (block("calc.py", "total = a - b\n", "total = 0\n"), "no_match", "line 5 is '    total = a - b'"),
        (block("calc.py", "def area(r):\n", "def size(r):\n"), "no_match", "line 9 is 'def area(radius):'"),
        (DIFF + "@@ -9 +9 @@\n-def volume():\n+def size():\n", "no_match", "hunk 2 of 'calc.py'"),
        (edit("x", "@@ -1 +1 @@\n-x\n+y\n"), "no_match", "It has 'dir/x'"),
        (BLOCK, "malformed", "which file"),
        (f"```python\n{FIXED}```\n", "malformed", "--patch-target"),
        ("In calc.py, write:\n```python\ndef add(a, b): ...\n```\n", "malformed", "no diff"),
        (fenced("calc.py", "    total = a + b\n"), "elided", "only a part"),
        (DIFF.replace("\n", "\r"), "malformed", "CR alone"),
        (DIFF.encode("utf-16"), "malformed", "UTF-16"),
        (DIFF + "Only in new: added.py\n", "malformed", "left out"),
        (DIFF + "\n```diff\n-one\n+1\n```\n", "malformed", "needs '---'"),
        (create("new").replace("+1 @@", "+1,3 @@") + "lost\nits marks\n", "no_match", "'lost'"),
        # Cut off
        (DIFF[: DIFF.index(" + b")], "malformed", "cut off"),
        (DIFF[: DIFF.index("+    total")], "malformed", "cut off"),
        (DIFF[: DIFF.rindex("otal")], "malformed", "cut off"),
        (f"```diff\n{DIFF}", "malformed", "cut off"),
        (create("new").replace("+1 @@", "+1,9 @@"), "malformed", "cut off"),
        (f"{NAMES}@@ -4,7 +4,8 @@\n{BODY} \n", "malformed", "cut off"),
        (SAMPLES["whole"][:80], "malformed", "cut off"),
        (SAMPLES["nested"].removesuffix("```\n"), "malformed", "cut off"),
        (SAMPLES["blocks"][: SAMPLES["blocks"].index(">>>")], "malformed", "cut off"),
        (SAMPLES["envelope"].removesuffix("*** End Patch\n"), "malformed", "cut off"),
        ("<think>\n" + DIFF, "malformed", "cut off"),
        # Rivals
        (f"```diff\n{DIFF}```\nShorter:\n```diff\n{RIVAL}```\n", "ambiguous", "rival"),
        (
            block("calc.py", TOTAL, TOTAL + "    one\n") + block("calc.py", TOTAL, "    two\n" + TOTAL),
            "ambiguous",
            "rival",
        ),
        (
            DIFF + block("calc.py", "def add(a, b):\n" + TOTAL, "def add(a, b):\n    b = -b\n" + TOTAL),
            "ambiguous",
            "rival",
        ),
        (fenced("f", "1\n2\n3\n") + fenced("f", "a\nb\nc\n"), "ambiguous", "rival"),
        (DIFF + fenced("calc.py", CALC), "ambiguous", "rival"),
        (f"{DIFF}\nAlternatively:\n\n{edit('f', GOOD)}", "ambiguous", "rival"),
        # Other forms reach no further than a diff does.
        (fenced("../x.py", "x\n"), "unsafe_path", "'../x.py'"),
        (fenced("/etc/x", "x\n"), "unsafe_path", "'/etc/x'"),
        (fenced("link", "x\n"), "unsafe_path", "symlink"),
        (block(".git/config", "", "x\n"), "unsafe_path", "'.git/config'"),
        (envelope("*** Update File: f\n*** Move to: link/f\n"), "unsafe_path", "symlink"),
    ],
)
def test_a_bad_patch_is_rejected_with_its_cause(text, code, words):
    found, message = rejection(text)
    assert (found, words in message) == (code, True), message


@pytest.mark.parametrize("form", ["diff", "reply", "blocks", "envelope"])
def test_a_change_that_is_there_is_never_reversed(form):
    assert rejection(SAMPLES[form], {"calc.py": FIXED})[0] == "already_applied"


def test_a_change_that_is_there_is_not_made_again_to_its_twin():
    assert (
        rejection(edit("f", "@@ -1,2 +1,2 @@\n a\n-b\n+c\n"), {"f": "a\nc\n-\na\nb\n"})[0]
        == "already_applied"
    )


def test_a_line_and_an_anchor_that_disagree_settle_nothing():
    assert (
        rejection(f"{NAMES}@@ -6 +6 @@ def double(a):\n-    return total\n+    return 0\n")[0] == "ambiguous"
    )


@pytest.mark.parametrize(
    "remark",
    [
        "# ... rest unchanged",
        "# ... existing code ...",
        "# Rest of the file remains the same",
        "# (other functions unchanged)",
        "# ...",
        "...  # rest of the code",
        "// ... remaining methods",
        "/* existing code here */",
        "… rest omitted for brevity …",
    ],
)
def test_code_replaced_by_a_remark_is_elided(remark):
    short = f"{FIXED[: FIXED.index('def area')]}{remark}\n"
    assert rejection(fenced("calc.py", short))[0] == "elided"
    assert rejection(short, target="calc.py")[0] == "elided"
    assert rejection(block("calc.py", TOTAL + "    return total\n", f"    {remark}\n"))[0] == "elided"
    assert (
        rejection(f"{NAMES}@@ @@\n def area(radius):\n-    return math.pi * radius**2\n+    {remark}\n")[0]
        == "elided"
    )


def test_an_oversized_patch_is_refused():
    assert rejection(create("big", "x" * (16 << 20))) == (
        "too_large",
        "the patch is larger than 16 MiB. Split it",
    )


def test_a_whole_file_under_a_shortened_path_is_not_made_a_new_file():
    code, message = rejection(fenced("calc.py", FIXED), {"src/calc.py": CALC})
    assert (code, "'src/calc.py'" in message) == ("ambiguous", True)


def test_a_long_chain_of_blocks_is_refused():
    chain = "".join(block("f", f"{number}\n", f"{number + 1}\n") for number in range(60))
    assert rejection(chain, {"f": "0\n"})[0] == "too_large"
