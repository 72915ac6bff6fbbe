"""Coverage-guided fuzzing of every form of patch: `make fuzz`. A patch must give a sound tree or a rejection."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["patchgate_runner"]):
    from patchgate_runner.patching import Rejected, apply, effective_diff

from patchgate.patch import Patch
from patchgate.tree import Tree
from support.trees import FILES, SAMPLES, tree_of

BLOBS = {}
TREE = tree_of(FILES, BLOBS)
TARGETS = ("", "", "calc.py", "README.md")


def try_patch(data):
    try:
        applied = apply(TREE, Patch(data[1:], target=TARGETS[sum(data[:1]) % 4]), BLOBS.__getitem__)
    except Rejected as rejected:
        rejected.message.encode()
        return
    Tree.parse(TREE.with_changes(applied.changes).listing)
    effective_diff(TREE, applied.changes, applied.reader(BLOBS.__getitem__))


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for name, sample in SAMPLES.items():
        for target in (0, 2, 3):
            (corpus / f"{name}-{target}").write_bytes(bytes([target]) + sample.encode())
    atheris.Setup(sys.argv, try_patch)
    atheris.Fuzz()
