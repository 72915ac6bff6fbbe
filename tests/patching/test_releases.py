"""The diff between two releases of a real project turns the older into the newer."""

import re

import pytest

from patchgate.patch import Patch
from patchgate.tree import EXECUTABLE, FILE
from patchgate_runner.patching import apply
from support.repos import git
from support.trees import tree_of

RELEASES = {
    "cachetools": {
        "6.1.0": "b4c4f404392848db3ce7aac34950d17be4d864da4b8b66911008e430bc544587",
        "6.2.0": "38b328c0889450f05f5e120f56ab68c8abaf424e1275522b138ffc93253f7e32",
    },
    "click": {
        "8.1.7": "ca9853ad459e787e2192211578cc907e7594e294c7ccc834310722b41b9ca6de",
        "8.1.8": "ed53c9d8990d83c2a27deae68e4ee337473f6330c040a31d4225c9574d16096a",
    },
    "idna": {
        "3.9": "e5c5dafde284f26e9e0f28f6ea2d6400abd5ca099864a67f576f3981c6476124",
        "3.10": "12f65c9b470abda6dc35cf8e63cc574b1c52b11df2c86030af0ac09b01b13ea9",
    },
    "iniconfig": {
        "2.0.0": "2d91e135bf72d31a410b17c16da610a82cb55f6b0477d1a902134b24a455b8b3",
        "2.1.0": "3abbd2e30b36733fee78f9c7f7308f2d0050e88f0087fd25c2645f63c773e1c7",
    },
    "six": {
        "1.16.0": "1e61c37477a1626458e36f7b1d82aa5c9b094fa4802892072e49de9c60c4c926",
        "1.17.0": "ff70335d468e7eb6ec65b95b99d3a2836546063f63acc5171de367e834932a81",
    },
}


def files_in(root):
    return {
        str(path.relative_to(root)): (EXECUTABLE if path.stat().st_mode & 0o100 else FILE, path.read_bytes())
        for path in root.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize("name", RELEASES)
def test_a_release_diff_reproduces_the_release(name, sdist, tmp_path):
    roots = [sdist(name, version, sha256) for version, sha256 in RELEASES[name].items()]
    blobs = {}
    old, new = (tree_of(files_in(root), blobs) for root in roots)
    git(tmp_path, "init", "--quiet")
    trees = []
    for root in roots:
        git(tmp_path, f"--work-tree={root}", "add", "--all", "--force")
        trees.append(git(tmp_path, "write-tree").decode().strip())
    sound = git(tmp_path, "diff", "--binary", "-M", *trees)
    # Without git's ids for text, and without counts, only the hunks' own lines can place them.
    bare = re.sub(rb"(?m)^index .*\n(?=---)", b"", sound)
    bare = re.sub(rb"(?m)^@@ (-\d+)\S* (\+\d+)\S*", rb"@@ \1 \2", bare)

    for text in (sound, b"```diff\n%b```\n" % bare):
        assert old.with_changes(apply(old, Patch(text), blobs.__getitem__).changes).files == new.files
