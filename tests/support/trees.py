"""Trees in memory, and one patch in each form, for tests that need no runner."""

from patchgate.patch import Patch
from patchgate.tree import FILE, SYMLINK, Entry, Tree, digest_of
from patchgate_runner.patching import apply

CALC = """\
import math


def add(a, b):
    total = a - b
    return total


def area(radius):
    return math.pi * radius**2


def double(a):
    total = a * 2
    return total
"""
FIXED = CALC.replace("a - b", "a + b")
FILES = {
    "calc.py": CALC,
    "README.md": "# Calc\n\nAdds.\n",
    "f": "one\ntwo\nthree\n",
    "twice": "a\nb\n-\na\nb\n",
    "windows": b"\xef\xbb\xbfone\r\ntwo\r\nthree",
    "dir/x": "x\n",
    "link": (SYMLINK, b"dir"),
}

NAMES = "--- a/calc.py\n+++ b/calc.py\n"
BODY = " def add(a, b):\n-    total = a - b\n+    total = a + b\n     return total\n"
DIFF = f"{NAMES}@@ -4,3 +4,3 @@\n{BODY}"
BLOCK = "<<<<<<< SEARCH\n    total = a - b\n=======\n    total = a + b\n>>>>>>> REPLACE\n"
SAMPLES = {
    "diff": DIFF,
    "reply": f"The sign is wrong.\n\n```diff\n{DIFF}```\n\n- That is all.\n",
    "blocks": f"calc.py\n```python\n{BLOCK}```\n",
    "envelope": f"*** Begin Patch\n*** Update File: calc.py\n@@ def add(a, b):\n{BODY}*** End Patch\n",
    "whole": f"**calc.py**\n```python\n{FIXED}```\n",
    "nested": "README.md\n```markdown\n# Calc\n\nRun:\n\n```\ncalc\n```\n```\n",
    "elided": "calc.py\n```python\nimport math\n\n# ... rest unchanged\n```\n",
    "windows": "--- windows\n+++ windows\n@@ @@\n one\n two\n-three\n\\ No newline at end of file\n+3\n",
    "actions": "*** Begin Patch\n*** Add File: n\n+n\n*** Delete File: twice\n*** Update File: f\n"
    "*** Move to: g\n@@ one\n+1\n@@\n-three\n*** End of File\n*** End Patch\n",
    "mail": f"From {'a' * 40} Mon\nSubject: x\n\n---\ndiff --git a/f b/g\nrename from f\nrename to g\n"
    'diff --git "a/\\303\\251" "b/\\303\\251"\nnew file mode 120000\n--- /dev/null\n+++ "b/\\303\\251"\n'
    "@@ -0,0 +1 @@\n+f\n\\ No newline at end of file\n-- \n2.39\n",
    "binary": f"diff --git a/z b/z\nnew file mode 100755\nindex {'0' * 40}..{'0' * 40}\n"
    "GIT binary patch\nliteral 1\nIcmZPo000310RR91\n\n",
}


def encoded(text):
    return text.encode() if isinstance(text, str) else text


def tree_of(files, blobs):
    """Each file is its content, or its mode and content. The contents are added to `blobs`."""
    entries = {}
    for path, file in files.items():
        mode, content = file if isinstance(file, tuple) else (FILE, encoded(file))
        blobs[digest_of(content)] = content
        entries[path] = Entry(mode, digest_of(content), len(content))
    return Tree(entries)


class MemoryBlobs:
    """Implements `Blobs`."""

    def __init__(self):
        self._contents, self._trees = {}, {}

    def add_files(self, files):
        tree = tree_of(files, self._contents)
        self._trees[tree.digest] = tree
        return tree

    def read(self, digest):
        return self._contents[digest]

    def chunks(self, digest):
        content = self._contents[digest]
        return (content[offset : offset + (1 << 20)] for offset in range(0, len(content), 1 << 20))

    def write(self, content):
        self._contents[digest_of(content)] = content
        return digest_of(content)

    def tree(self, digest):
        return self._trees[digest]


def applied(text, files=FILES, target=""):
    """Each changed path's new bytes or None, and the repairs."""
    blobs = {}
    result = apply(tree_of(files, blobs), Patch(encoded(text), target=target), blobs.__getitem__)
    read = result.reader(blobs.__getitem__)
    return {path: entry and read(entry.digest) for path, entry in result.changes.items()}, result.repairs
