"""Turns locks into images. Start reading at `environments`."""

from patchgate_runner.environment.environments import Environments
from patchgate_runner.environment.image import Image

__all__ = ["Environments", "Image"]
