"""Chooses the commit that a branch's change is judged against."""

from __future__ import annotations

from typing import NamedTuple

from patchgate.errors import SnapshotError
from patchgate.snapshots.git import commit_of, git


class ResolvedBase(NamedTuple):
    """A base that is used exactly as it is. The last two fields are those of `Origin`."""

    revision: str
    merge_base_of: str = ""
    unrelated_base: str = ""


def resolve_base(directory: str, base: str, *earlier_heads: str) -> ResolvedBase:
    """Return the merge base of `base` and the working tree's history, so that newer commits of `base` don't count.

    That history includes `earlier_heads`, so resetting HEAD can't move the result to before their merge base.
    `base` itself is returned if it is a tree or an unknown name, or if there is no merge base.
    """
    commit, head = commit_of(directory, base), commit_of(directory, "HEAD")
    heads = [each for each in (head, *earlier_heads) if each]
    if not commit or not heads or commit in heads:
        return ResolvedBase(commit or base)
    if merge_head := commit_of(directory, "MERGE_HEAD"):  # an unfinished merge is already in the working tree
        heads.append(merge_head)
    # With more than two commits, git gives the merge base of the first and a hypothetical merge of the others.
    if merge_base := git(directory, "merge-base", commit, *heads, may_fail=True).strip():
        return ResolvedBase(merge_base, merge_base_of=base if merge_base != commit else "")
    if git(directory, "rev-parse", "--is-shallow-repository").strip() != "true":
        return ResolvedBase(commit, unrelated_base=base)
    if any(commit in _read_parents(directory, each) for each in heads):
        return ResolvedBase(commit)
    raise SnapshotError(
        f"The shallow clone at {directory} lacks the merge base of {base!r} and HEAD. Run `git fetch --unshallow`, "
        f"or give the base as '{base}^{{tree}}' to judge every difference from that revision."
    )


def _read_parents(directory: str, commit: str) -> list[str]:
    """Read the raw commit, which names its parents even at the boundary of a shallow clone."""
    header = git(directory, "cat-file", "commit", commit).partition("\n\n")[0]
    return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]
