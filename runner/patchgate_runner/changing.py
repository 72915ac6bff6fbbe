"""Turns a request's patch into changes to its snapshot, and stores the new contents."""

from patchgate.patch import Diff, Patch
from patchgate.results import Reason
from patchgate.tree import Changes, Tree
from patchgate_runner import patching
from patchgate_runner.blobs import Blobs
from patchgate_runner.git_merge import merge_file


def changes_of(patch: Patch | None, snapshot: Tree, blobs: Blobs) -> tuple[Changes, tuple[str, ...]]:
    """Also returns the repairs made. Raises `patching.Rejected`."""
    if patch is None:
        return {}, ()
    applied = _applied(patch, snapshot, blobs)
    for content in applied.contents.values():
        blobs.write(content)
    return applied.changes, applied.repairs


def diff_of(patch: Patch, snapshot: Tree, blobs: Blobs) -> Diff:
    """Stores nothing."""
    try:
        applied = _applied(patch, snapshot, blobs)
    except patching.Rejected as rejected:
        return Diff(rejection=Reason(rejected.code, rejected.message))
    text = patching.effective_diff(snapshot, applied.changes, applied.reader(blobs.read))
    return Diff(text, applied.repairs)


def _applied(patch: Patch, snapshot: Tree, blobs: Blobs) -> patching.Applied:
    if patch.tree:
        return patching.Applied(snapshot.changes_to(blobs.tree(patch.tree)), {}, ())
    if not patch.base:
        return patching.apply(snapshot, patch, blobs.read)
    base = blobs.tree(patch.base)
    return patching.merge(base, patching.apply(base, patch, blobs.read), snapshot, blobs.read, merge_file)
