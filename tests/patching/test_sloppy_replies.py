"""Replies as chat models write them give the tree that was meant or a rejection, never a third thing."""

import textwrap

import pytest

from patchgate_runner.patching import Rejected
from support.trees import applied

SHOP = '''"""Shop."""
import os

RATE = 2


def price(n):
    if n < 0:
        raise ValueError(n)
    return n - RATE


def tax(n):
    return n * 0.2


class Cart:
    def total(self):
        return 0
'''
FIXED = SHOP.replace("n - RATE", "n * RATE")
BOTH_FIXED = FIXED.replace("0.2", "0.3")
PATH = "src/shop.py"
JS = "import x from 'x';\n\nexport function a() {\n  return 1;\n}\n\nexport function b() {\n  return 2;\n}\n"
FILES = {
    PATH: SHOP,
    "src/__init__.py": "V = 1\n",
    "a.js": JS,
    "README.md": "# Shop\n\nText.\n\n- a\n- b\n\n## Use\n\n```sh\nshop\n```\n\nEnd.\n",
    "Makefile": "all:\n\techo 1\n\ntest:\n\tpytest\n",
    "tests/test_shop.py": "from shop import price\n\ndef test_p():\n    assert price(2) == 4\n",
    "run.sh": "#!/bin/sh\nset -e\npytest\n",
    "requirements.txt": "a\nb\nc\n",
    "c.yml": "a: 1\nb:\n  c: 2\nd: 3\ne: 4\n",
    ".gitignore": "x\n",
    "K.java": "class K {\n"
    + "".join(f"    int {name}() {{\n        return 1;\n    }}\n" for name in "abc")
    + "}\n",
    "k.py": "class K:\n" + "".join(f"    def {name}(self):\n        return 1\n" for name in "abc"),
    "p.json": '{\n  "name": "x",\n  "version": "1",\n  "scripts": {\n    "test": "a"\n  },\n  "main": "m"\n}\n',
}
NAMES = f"--- a/{PATH}\n+++ b/{PATH}\n"
BODY = "     if n < 0:\n         raise ValueError(n)\n-    return n - RATE\n+    return n * RATE\n"
TAX_BODY = " def tax(n):\n-    return n * 0.2\n+    return n * 0.3\n"
HUNK = "@@ -8,3 +8,3 @@\n" + BODY
TAX_HUNK = "@@ -13,2 +13,2 @@\n" + TAX_BODY
DIFF = NAMES + HUNK
BLOCK = "<<<<<<< SEARCH\n    return n - RATE\n=======\n    return n * RATE\n>>>>>>> REPLACE\n"
TAX_BLOCK = BLOCK.replace("n - RATE", "n * 0.2").replace("n * RATE", "n * 0.3")
EXCERPT = "def price(n):\n    if n < 0:\n        raise ValueError(n)\n    return n * RATE\n"
NEW = "def f():\n    return 1\n"
UPDATE = f"*** Update File: {PATH}\n"
ONE = {PATH: FIXED}
BOTH = {PATH: BOTH_FIXED}


def fenced(text, language=""):
    return f"```{language}\n{text}```\n"


def diff(text):
    return fenced(text, "diff")


def python(text):
    return fenced(text, "python")


def indented(text, width=3):
    return textwrap.indent(text, " " * width)


def envelope(text):
    return f"*** Begin Patch\n{text}*** End Patch\n"


@pytest.mark.parametrize(
    ("reply", "files", "target"),
    [
        (diff(DIFF) + "And tax:\n" + diff(TAX_HUNK), BOTH, ""),
        (DIFF + "\nAnd then the tax:\n\n" + TAX_HUNK, BOTH, ""),
        (diff(NAMES + "@@ ... @@\n" + BODY + "@@ ... @@\n" + TAX_BODY), BOTH, ""),
        ("1. Fix:\n" + indented(diff(DIFF)) + "2. Tax:\n" + indented(diff(NAMES + TAX_HUNK)), BOTH, ""),
        ("1. " + indented(diff(DIFF)).lstrip(), ONE, ""),
        ("- Fix:\n" + textwrap.indent(diff(DIFF), "\t"), ONE, ""),
        (f"1. **`{PATH}`**\n\n" + indented(python(FIXED)), ONE, ""),
        (f"1. **`{PATH}`**\n\n   ```python\n{FIXED}   ```\n", ONE, ""),
        (f"1. Do\n\n   ```diff\n{DIFF}   ```\n", ONE, ""),
        ("Apply:\n\n" + indented(DIFF, 4), ONE, ""),
        (diff(DIFF) + "Also:\n\n" + indented(NAMES + TAX_HUNK, 4), BOTH, ""),
        (diff(DIFF) + "Also:\n\n" + textwrap.indent(diff(NAMES + TAX_HUNK), "> "), BOTH, ""),
        (diff(DIFF) + "Run:\n" + fenced("git apply fix.patch\n", "bash"), ONE, ""),
        (diff(DIFF) + "The key change:\n" + diff("-    return n - RATE\n+    return n * RATE\n"), ONE, ""),
        (diff(DIFF) + "The function is now:\n" + python(EXCERPT), ONE, ""),
        (diff(DIFF) + f"The updated `{PATH}`:\n" + python(EXCERPT), ONE, ""),
        (f"`{PATH}`:\n" + diff(BODY), ONE, ""),
        (diff(NAMES + BODY), ONE, ""),
        (diff(DIFF) + f"`{PATH}`\n" + fenced(TAX_BODY), BOTH, ""),
        (f"`{PATH}`\n" + python(BODY), ONE, ""),
        (diff(DIFF) + f"And in `{PATH}`:\n" + diff(TAX_BODY[1:]), BOTH, ""),
        (diff(f"# {PATH}\n" + BODY), ONE, ""),
        (diff(f"# {PATH}\n" + HUNK), ONE, ""),
        (diff(DIFF) + diff(f"# {PATH}\n" + TAX_BODY), BOTH, ""),
        (fenced(f"git apply <<'EOF'\n{DIFF}EOF\n", "bash"), ONE, ""),
        (fenced("apply_patch <<'EOF'\n" + envelope(UPDATE + "@@\n" + BODY) + "EOF\n", "bash"), ONE, ""),
        (f"<patch>\n{DIFF}</patch>\n", ONE, ""),
        (f"<patch>\n{NAMES}@@ @@\n{BODY}</patch>\n", ONE, ""),
        ("Here: " + diff(DIFF), ONE, ""),
        (f"```diff \n{DIFF}```  \n", ONE, ""),
        (f"**`{PATH}`**\n" + python(FIXED), ONE, ""),
        (f"# {PATH}\n\n" + python(FIXED), ONE, ""),
        (f"### 1. Update `{PATH}`\n" + python(FIXED), ONE, ""),
        (f"Replace the contents of `{PATH}` with:\n" + python(FIXED), ONE, ""),
        (f"### `{PATH}`\n\nFixed the sign.\n\n" + python(FIXED), ONE, ""),
        (diff(DIFF) + "Create a new file `src/n.py`:\n" + python(NEW), {PATH: FIXED, "src/n.py": NEW}, ""),
        (diff(DIFF) + "Then create `src/n.py` with:\n" + python(NEW), {PATH: FIXED, "src/n.py": NEW}, ""),
        (diff(DIFF) + python("# src/n.py\n" + NEW), {PATH: FIXED, "src/n.py": NEW}, ""),
        (
            diff(DIFF) + "### 2. `src/n.py` (new file)\n\nA helper.\n\n" + python(NEW),
            {PATH: FIXED, "src/n.py": NEW},
            "",
        ),
        (python(f"# {PATH} (updated)\n" + FIXED), ONE, ""),
        (python(f"# File: {PATH}\n" + FIXED), ONE, ""),
        (python(f"# {PATH}\n\n" + FIXED), ONE, ""),
        (python(f"{PATH}\n" + FIXED), ONE, ""),
        (f"{PATH}\n" + python(f"{PATH}\n" + FIXED), ONE, ""),
        ("src\\shop.py\n" + python(FIXED), ONE, ""),
        (DIFF.replace("/", "\\"), ONE, ""),
        (f"📄 **{PATH}**\n" + python(FIXED), ONE, ""),
        ("**src/__init__.py**\n" + python("V = 2\n"), {"src/__init__.py": "V = 2\n"}, ""),
        (diff(DIFF) + "`shop.price`:\n" + python("price(2)\n"), ONE, ""),
        (diff(DIFF) + "**Input/Output**\n" + fenced("2 -> 4\n"), ONE, ""),
        (
            diff(DIFF) + "e.g.\n" + python("price(2)\n") + "### Node.js\n" + fenced("npm test\n", "sh"),
            ONE,
            "",
        ),
        (diff(DIFF) + "`Makefile`:\n" + fenced("make test\n", "bash"), ONE, ""),
        (f"{PATH}\n" + python(BLOCK), ONE, ""),
        (f"{PATH}\n" + python(BLOCK) + f"\n{PATH}\n" + python(TAX_BLOCK), BOTH, ""),
        (f"{PATH}\n" + python(BLOCK + "\n" + TAX_BLOCK), BOTH, ""),
        (f"1. {PATH}\n" + indented(python(BLOCK)), ONE, ""),
        (python(f"# {PATH}\n" + BLOCK), ONE, ""),
        (python(f"### {PATH}\n" + BLOCK), ONE, ""),
        ("src/n.py\n" + python(f"<<<<<<< SEARCH\n=======\n{NEW}>>>>>>> REPLACE\n"), {"src/n.py": NEW}, ""),
        ("src/n.py\n" + python(f"<<<<<<< SEARCH\n\n=======\n{NEW}>>>>>>> REPLACE\n"), {"src/n.py": NEW}, ""),
        (f"{PATH}\n" + python(BLOCK.replace("SEARCH", "ORIGINAL").replace("REPLACE", "UPDATED")), ONE, ""),
        (envelope(UPDATE + "@@ def price(n):\n" + BODY), ONE, ""),
        (envelope(UPDATE + "@@\n" + BODY).replace("Patch\n", "Patch ***\n"), ONE, ""),
        (envelope(UPDATE + "@@\n" + BODY + UPDATE + "@@\n" + TAX_BODY), BOTH, ""),
        (envelope(UPDATE + DIFF), ONE, ""),
        (
            envelope(f"*** Delete File: {PATH}\n*** Add File: {PATH}\n" + textwrap.indent(FIXED, "+", bool)),
            ONE,
            "",
        ),
        (
            diff(DIFF) + f"{PATH}\n" + python(TAX_BLOCK) + "src/n.py\n" + python(NEW),
            {PATH: BOTH_FIXED, "src/n.py": NEW},
            "",
        ),
        ("\ufeff" + ("Hi\n" + diff(DIFF)).replace("\n", "\r\n"), ONE, ""),
        (f"{PATH}\r\n" + python(FIXED).replace("\n", "\r\n") + "bye\n", ONE, ""),
        (diff(NAMES + "@@\n" + BODY).replace("\n", "\r\n") + "\n", ONE, ""),
        (
            "--- a/Makefile\n+++ b/Makefile\n@@ @@\n-all:\n+all: x\n\techo 1\n",
            {"Makefile": FILES["Makefile"].replace("all:", "all: x")},
            "",
        ),
        (diff(DIFF).replace("RATE\n+", "RATE  \n+").replace("@@\n", "@@  \n"), ONE, ""),
        (
            "--- a/README.md\n+++ b/README.md\n@@ @@\n Text.\n \n - a\n-- b\n+- c\n\nDone:\n- x\n",
            {"README.md": FILES["README.md"].replace("- b", "- c")},
            "",
        ),
        (
            NAMES
            + "@@ @@\n-RATE = 2\n+RATE = 3\n\n\ndef price(n):\n-    if n < 0:\n-        raise ValueError(n)\n",
            {PATH: SHOP.replace("= 2", "= 3").replace("    if n < 0:\n        raise ValueError(n)\n", "")},
            "",
        ),
        (f"<thinking>\n{diff(NAMES + TAX_HUNK)}</thinking>\n" + diff(DIFF), ONE, ""),
        (f"Hmm\n{diff(NAMES + TAX_HUNK)}no.\n</think>\n" + diff(DIFF), ONE, ""),
        (diff(DIFF) + "Or, run it with make:\n" + fenced("make\n", "sh"), ONE, ""),
        ("from what I see, fix:\n" + python(FIXED), ONE, PATH),
        (diff(BODY), ONE, PATH),
        (python(f"{PATH}\n\n" + BLOCK), ONE, ""),
        ("Create `x.md`:\n" + fenced("# x.md\n\nHi\n", "md"), {"x.md": "# x.md\n\nHi\n"}, ""),
        (f"The complete `{PATH}`:\n" + python(EXCERPT), {PATH: EXCERPT}, ""),
        (
            f"{PATH}\n" + python(FIXED.replace("def tax", "def vat")),
            {PATH: FIXED.replace("def tax", "def vat")},
            "",
        ),
        (f"{PATH}\n" + python(FIXED.replace("RATE = 2\n", "")), {PATH: FIXED.replace("RATE = 2\n", "")}, ""),
        (f"Change `{PATH}` to read:\n" + python(EXCERPT) + diff(DIFF), ONE, ""),
        (diff(DIFF) + f"Files changed:\n\n**{PATH}**", ONE, ""),
        (f"Sure.\n<think>\n{diff(NAMES + TAX_HUNK)}no</think>\n" + diff(DIFF), ONE, ""),
        (f"[THINK]\n{diff(NAMES + TAX_HUNK)}[/THINK]\n" + diff(DIFF), ONE, ""),
        ("My previous attempt was wrong. Here is the corrected patch:\n" + diff(DIFF), ONE, ""),
        (diff(DIFF) + "Wait, the tax needs it too:\n" + diff(NAMES + TAX_HUNK), BOTH, ""),
        (f"{PATH}\n" + python(SHOP) + "Fix:\n" + diff(DIFF), ONE, ""),
        (f"{PATH}\n" + python(SHOP) + f"Fixed:\n\n{PATH}\n" + python(FIXED), ONE, ""),
        (diff("--- /dev/null\n+++ b/n.py\n@@ -0,0 +1,3 @@\n+x\n\n+y\n"), {"n.py": "x\n\ny\n"}, ""),
        ("Add this line:\n\n`.gitignore`\n" + fenced("x\ny\n"), {".gitignore": "x\ny\n"}, ""),
    ],
)
def test_a_reply_with_one_meaning_is_applied(reply, files, target):
    assert applied(reply, FILES, target)[0] == {path: text.encode() for path, text in files.items()}


@pytest.mark.parametrize(
    ("reply", "code", "target"),
    [
        (
            diff(DIFF)
            + "**tests/test_shop.py**\n\nIt checks:\n"
            + python("def test_p():\n    assert price(2) == 4\n"),
            "elided",
            "",
        ),
        (diff(DIFF) + f"### `{PATH}`\n\nAnd the rate:\n\n" + python("RATE = 5\n"), "ambiguous", ""),
        (diff(DIFF) + "Then:\n" + fenced("git rm a.js\n", "sh"), "malformed", ""),
        (f"Not the full file, only the updated `{PATH}`:\n" + python(EXCERPT), "elided", ""),
        (diff(DIFF) + fenced("cat > n.py <<'EOF'\nx=1\nEOF\n", "bash"), "malformed", ""),
        (diff(DIFF) + "In `a.js`, change it to:\n" + fenced(JS.replace("1", "3"), "js"), "ambiguous", ""),
        (f"**{PATH}**\n" + python(EXCERPT), "elided", ""),
        (python(f"# {PATH}\n" + EXCERPT), "elided", ""),
        (f"{PATH}\n" + python("import os\n\n" + EXCERPT), "elided", ""),
        (f"{PATH}\n" + python(FIXED[: FIXED.index("\n\ndef tax")]), "elided", ""),
        (f"{PATH}\n" + python("RATE = 3\n"), "elided", ""),
        ("tests/test_shop.py\n" + python("def test_q():\n    assert price(0) == 0\n"), "elided", ""),
        ("a.js\n" + fenced("export function b() {\n  return 3;\n}\n", "js"), "elided", ""),
        ("c.yml\n" + fenced("b:\n  c: 3\n", "yaml"), "elided", ""),
        ("README.md\n" + fenced("## Use\n\nNew.\n", "md"), "elided", ""),
        ("Add to\n\n`requirements.txt`:\n" + fenced("d\n"), "elided", ""),
        ("Fix:\n" + python(EXCERPT), "elided", PATH),
        (f"{PATH}\n" + python(FIXED[: FIXED.index("def tax")] + "...\n"), "elided", ""),
        (f"{PATH}\n\nBefore:\n" + python(SHOP) + "After:\n" + python(FIXED), "malformed", ""),
        (diff(DIFF) + "`tests/test_shop.py`\n" + fenced("1 passed in 0.1s\n"), "elided", ""),
        (f"{PATH}\n" + python(f"<<<<<<< SEARCH\n=======\n{NEW}>>>>>>> REPLACE\n"), "ambiguous", ""),
        (f"{PATH}\n" + python(BLOCK.replace("    return ", "")), "no_match", ""),
        (f"{PATH}\n{BLOCK}\n{PATH}\n<<<<<<< SEA", "malformed", ""),
        (f"{PATH}\n" + python(indented(BLOCK, 2)), "malformed", ""),
        (f"{PATH}\n" + python("# fix\n# it\n" + BLOCK), "malformed", ""),
        (DIFF.encode("utf-16"), "malformed", ""),
        (diff(DIFF).encode("utf-16"), "malformed", PATH),
        (DIFF.replace("\n ", "\n\xa0"), "no_match", ""),
        ("--- a/Makefile\n+++ b/Makefile\n@@ @@\n all:\n-    echo 1\n+    echo 2\n", "no_match", ""),
        (diff(DIFF) + "Next:\n```di", "malformed", ""),
        (diff(DIFF) + "\n**src/n.py**\n", "malformed", ""),
        (DIFF + "--- a/a.js\n", "no_match", ""),
        (DIFF + "diff --gi", "malformed", ""),
        (NAMES + "@@ ... @@\n" + BODY[:-4], "malformed", ""),
        ("Sure:\n```python\n" + FIXED[:90], "malformed", PATH),
        ("Option 1:\n" + diff(DIFF) + "**Option 2: tax**\n" + diff(NAMES + TAX_HUNK), "ambiguous", ""),
        (BODY, "elided", PATH),
        *(
            (diff(NAMES + TAX_HUNK) + f"{words}\n" + diff(DIFF), "ambiguous", "")
            for words in (
                "Wait, that's wrong:",
                "Actually, ignore the above.",
                "Use this instead:",
                "That failed. The correct fix:",
                "Optionally, change the price:",
                "If you prefer to change the price:",
                "no, not that.</think>",
                "<|end|><|start|>assistant<|channel|>final<|message|>",
            )
        ),
        *(
            (f"{PATH}\n" + python(FIXED.replace("return n * 0.2", f"# {words}")), "elided", "")
            for words in ("no changes here", "tax() stays the same", "tax unchanged", "existing code")
        ),
        (
            "K.java\n" + fenced("class K {\n    int a() {\n        return 9;\n    }\n}\n", "java"),
            "elided",
            "",
        ),
        ("k.py\n" + python("class K:\n    def a(self):\n        return 9\n"), "elided", ""),
        ("p.json\n" + fenced('{\n  "scripts": {\n    "test": "b"\n  }\n}\n', "json"), "elided", ""),
        ("Add this line:\n\n`.gitignore`\n" + fenced("y\n"), "elided", ""),
        (diff(DIFF) + f'<file path="n.py">\n{NEW}</file>\n', "malformed", ""),
        (f"{PATH}\n" + python(SHOP.replace("RATE = 2", "-RATE = 2\n+RATE = 3")), "malformed", ""),
        (diff(DIFF) + f"The updated `{PATH}`:\n" + python(SHOP), "ambiguous", ""),
    ],
)
def test_a_reply_that_would_lose_something_is_rejected(reply, code, target):
    with pytest.raises(Rejected) as caught:
        applied(reply, FILES, target)
    assert caught.value.code == code
