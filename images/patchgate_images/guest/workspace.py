"""The files of the work folder, which is the supervisor's current one."""

from __future__ import annotations

import errno
import os
import stat

from . import frames

_WRITABLE = ("/work", "/tmp", "/dev/shm")


class Workspace:
    """Is only ever written before the first step, so nothing races with it."""

    def __init__(self) -> None:
        self._overflowed = False
        self._last = (b"", 0)

    def take(self, kind: bytes, payload: bytes) -> None:
        if kind == frames.WIPE:
            self._overflowed = False
            _empty(b".")
        elif not self._overflowed:
            try:
                {frames.WRITE: self._write, frames.APPEND: self._append, frames.DELETE: _delete}[kind](
                    payload
                )
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                self._overflowed = True

    def full(self) -> bool:
        # gVisor counts no inodes, and reports none as free.
        return self._overflowed or any(
            not s.f_bavail or (s.f_files and not s.f_favail) for s in map(os.statvfs, _WRITABLE)
        )

    def _write(self, payload: bytes) -> None:
        mode, mtime = frames.FILE_HEADER.unpack_from(payload)
        path, _, content = payload[frames.FILE_HEADER.size :].partition(b"\0")
        self._last = (path, mtime)
        try:
            self._create(mode, content)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path))
            self._create(mode, content)

    def _create(self, mode: int, content: bytes) -> None:
        if stat.S_ISLNK(mode):
            os.symlink(content, self._last[0])
        else:
            self._fill(os.open(self._last[0], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode & 0o777), content)

    def _append(self, content: bytes) -> None:
        self._fill(os.open(self._last[0], os.O_WRONLY | os.O_APPEND), content)

    def _fill(self, fd: int, content: bytes) -> None:
        try:
            while content:
                content = content[os.write(fd, content) :]
            os.utime(fd, (self._last[1], self._last[1]))
        finally:
            os.close(fd)


def _delete(path: bytes) -> None:
    os.unlink(path)
    try:
        os.removedirs(os.path.dirname(path))
    except OSError:  # the folder holds more, or is the work folder itself
        return


def _empty(folder: bytes) -> None:
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            _empty(entry.path)
            os.rmdir(entry.path)
        else:
            os.unlink(entry.path)


def fingerprints(paths: list[str]) -> list[tuple[int, ...]]:
    """No step can change a file, even to put it back, and keep its inode's change time."""
    found: list[tuple[int, ...]] = []
    for path in paths:
        try:
            facts = os.lstat(path)
            found.append((facts.st_ino, facts.st_ctime_ns, facts.st_mtime_ns, facts.st_size))
        except OSError:
            found.append(())
    return found


def report_files(pattern: str) -> list[str]:
    """The regular files that a step's `junit` setting names."""
    import glob

    return sorted(path for path in {pattern, *glob.glob(pattern, recursive=True)} if os.path.isfile(path))
