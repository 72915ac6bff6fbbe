"""Static analysis of a patch: which paths are protected, and what the patch does to them."""

from patchgate_runner.guarding.edits import ProtectedEdit
from patchgate_runner.guarding.partition import PatchPartition, partition_patch
from patchgate_runner.guarding.path_classifier import PathClassifier, PathKind, get_path_classifier
from patchgate_runner.guarding.references import ReferenceIndex
from patchgate_runner.guarding.removed_names import find_removed_names

__all__ = [
    "PatchPartition",
    "PathClassifier",
    "PathKind",
    "ProtectedEdit",
    "ReferenceIndex",
    "find_removed_names",
    "get_path_classifier",
    "partition_patch",
]
