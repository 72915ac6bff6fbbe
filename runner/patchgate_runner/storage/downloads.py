"""The packages that were downloaded or built for images. They can always be fetched or built again."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

# An allowlist, because the other directories record the chosen versions, which would drift if they were deleted.
_CACHE_NAMES = ("debian", "uv", "wheels")
_TEMPORARY_PREFIX = "tmp"


class Downloads:
    def __init__(self, directory: Path, idle: Callable[[], AbstractContextManager[bool]]) -> None:
        """`idle` says whether no check is under way, and keeps it so until its block ends."""
        self._directory = directory
        self._idle = idle

    def size(self) -> int:
        total = 0
        for cache in self._list_caches():
            for directory, _, names in os.walk(cache):
                for name in names:
                    with suppress(FileNotFoundError):
                        total += os.lstat(os.path.join(directory, name)).st_size
        return total

    def trim(self, _max_bytes: int, _needed_since: float) -> None:
        """Delete all caches at once, since a tool's cache can't be trimmed from outside."""
        caches = self._list_caches()
        trash = Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX, dir=self._directory))
        with self._idle() as is_idle:
            for cache in caches if is_idle else ():
                with suppress(FileNotFoundError):
                    cache.rename(trash / cache.name)
        shutil.rmtree(trash, ignore_errors=True)

    def _list_caches(self) -> list[Path]:
        """Include the temporary directories that a killed runner left."""
        return [
            path
            for path in self._directory.glob("*/")
            if path.name in _CACHE_NAMES or path.name.startswith(_TEMPORARY_PREFIX)
        ]
