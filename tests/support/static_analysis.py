"""Runs the static analysis of a patch on trees in memory."""

from patchgate_runner.environment import Image
from patchgate_runner.files import Files
from patchgate_runner.gate import Gate, Policy, Step
from patchgate_runner.guarding import get_path_classifier, partition_patch
from support.trees import MemoryBlobs

IMAGE = Image("id", "key", "python", True, frozenset(["pytest"]))


def create_files(contents, blobs=None):
    blobs = blobs or MemoryBlobs()
    existing = {path: content for path, content in contents.items() if content is not None}
    return Files(blobs.add_files(existing), blobs)


def create_patch(contents, changes):
    """Returns the old files, the new files and the changes. A content of None deletes a file."""
    old = create_files(contents)
    new = create_files(contents | changes, old.blobs)
    return old, new, old.tree.changes_to(new.tree)


def create_gate(command="pytest", **policy):
    return Gate(steps=(Step("tests", command),), policy=Policy(**policy))


def create_classifier(contents, command="pytest", collected=(), **policy):
    return get_path_classifier(create_gate(command, **policy), create_files(contents), frozenset(collected))


def get_partition(contents, changes, command="pytest", collected=(), **policy):
    old, new, tree_changes = create_patch(contents, changes)
    gate = create_gate(command, **policy)
    classifier = get_path_classifier(gate, old, frozenset(collected))
    return partition_patch(gate, old, new, tree_changes, classifier, IMAGE)


def list_unproven_edits(contents, changes, **options):
    """The descriptions of the edits that aren't harmless."""
    return [
        edit.description for edit in get_partition(contents, changes, **options).edits if not edit.is_harmless
    ]
