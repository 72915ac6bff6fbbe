"""Turns a folder, or a revision of it, into a Tree whose files can be uploaded. Nothing is written in it."""

from patchgate.snapshots.snapshot import Snapshot
from patchgate.snapshots.snapshotter import Snapshotter

__all__ = ["Snapshot", "Snapshotter"]
