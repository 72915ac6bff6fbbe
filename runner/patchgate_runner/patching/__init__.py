"""Turns a tree and a patch's text into changes, and changes into a git diff."""

from patchgate_runner.patching.applying import apply
from patchgate_runner.patching.draft import Applied
from patchgate_runner.patching.edits import Rejected
from patchgate_runner.patching.merging import merge
from patchgate_runner.patching.rendering import effective_diff

__all__ = ["Applied", "Rejected", "apply", "effective_diff", "merge"]
