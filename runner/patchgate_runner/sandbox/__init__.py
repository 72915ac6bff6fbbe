"""Carries out a plan in a container of its own: image + tree + steps -> run."""

from patchgate_runner.sandbox.container import ImageGone
from patchgate_runner.sandbox.sandbox import Sandbox

__all__ = ["ImageGone", "Sandbox"]
