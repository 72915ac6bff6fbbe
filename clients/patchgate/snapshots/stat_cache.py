"""Remembers files' digests by what `lstat` says of them, so that only changed files are read again."""

from __future__ import annotations

import marshal
import os
import stat
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import compress
from operator import attrgetter, ne
from pathlib import Path
from typing import Literal, NamedTuple

from patchgate.secrecy import is_secret
from patchgate.snapshots.content import read_entry
from patchgate.tree import Entry, Tree, digest_of

Mark = Literal["folder", "secret", "pointer"]

_STAMPED = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
# hash() never gives -1, and None is no stamp at all.
_GONE, _UNSETTLED = -1, None
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_WORTH_SAVING_BYTES = 2 << 20
_OPEN_COST_BYTES = 8 << 10
_SAVED_FOLDERS = 64


class Scan(NamedTuple):
    paths: list[str]
    stamps: list[int | None]
    """For each path, a 64-bit hash of its status."""
    tree: Tree
    """Of the paths that are files or links."""
    marks: dict[str, Mark]


class Glance(NamedTuple):
    """The paths of the last scan, stamped anew."""

    last: Scan
    stamps: list[int | None]


class _SavedTree(Tree):
    """A check of an unchanged folder needs only the digest, so the files are unpacked on demand."""

    def __init__(self, digest: str, packed: bytes) -> None:
        self.digest = digest
        self._packed = packed

    @cached_property
    def files(self) -> dict[str, Entry]:  # type: ignore[override]
        paths, *columns = marshal.loads(self._packed)
        return dict(zip(paths, map(Entry, *columns), strict=True))


_NOTHING = Scan([], [], Tree({}), {})


class StatCache:
    """For one folder. A scan replaces the state whole, so threads need no lock."""

    def __init__(self, folder: str, store: Path) -> None:
        self._folder = folder
        self._file = store / digest_of(os.fsencode(folder) + b"\0format 2")
        self._answer = "", False
        self._last = self._load()

    def glance(self) -> Glance:
        """Most of a scan's work, which can be done before its paths are known."""
        last = self._last
        return Glance(last, self._stamps(last.paths))

    def scan(self, paths: list[str], glance: Glance | None) -> Scan:
        last, stamps = glance or self.glance()
        if paths != last.paths:
            fresh, known = (dict(zip(last.paths, each, strict=True)) for each in (stamps, last.stamps))
            stamps = [known.get(path) if known.get(path) == fresh.get(path) else _UNSETTLED for path in paths]
            stale = [at for at, stamp in enumerate(stamps) if stamp is _UNSETTLED]
            dropped = known.keys() - set(paths)
        elif stamps != last.stamps:
            stale = list(compress(range(len(paths)), map(ne, stamps, last.stamps)))
            dropped = set()
        else:
            return last

        entries: dict[str, Entry | None] = dict.fromkeys(dropped)
        marks, cost = {}, 0
        for at in stale:
            stamps[at], entry, mark = self._read(paths[at])
            entries[paths[at]] = entry
            if mark:
                marks[paths[at]] = mark
            if entry and stamps[at] is not _UNSETTLED:
                cost += entry.size + _OPEN_COST_BYTES
        marks |= {path: mark for path, mark in last.marks.items() if path not in entries}
        # If nothing differs this is the old tree, which has its listing and digest worked out already.
        tree = last.tree.with_changes({p: new for p, new in entries.items() if last.tree.files.get(p) != new})
        self._last = scan = Scan(paths, stamps, tree, marks)
        if cost >= _WORTH_SAVING_BYTES or (tree is not last.tree and isinstance(last.tree, _SavedTree)):
            self._save(scan)
        return scan

    def recall(self, question: str, work_out: Callable[[], bool]) -> bool:
        """Keeps the answer to the latest question, beside the saved scan if there is one."""
        asked, answer = self._answer
        if asked != question:
            self._answer = question, (answer := work_out())
            if self._file.exists():
                _write(self._file.with_suffix(".answer"), marshal.dumps((question, answer)))
        return answer

    def forget(self) -> None:
        self._last = _NOTHING
        with suppress(OSError):
            self._file.unlink()

    def _stamps(self, paths: list[str]) -> list[int | None]:
        descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        stamps: list[int | None] = []
        # Made of maps, so that no Python code runs for a file. They go on from where an exception left them.
        stamping = map(hash, map(_STAMPED, map(partial(os.lstat, dir_fd=descriptor), paths)))
        try:
            while len(stamps) < len(paths):
                try:
                    stamps.extend(stamping)
                except (FileNotFoundError, NotADirectoryError):
                    stamps.append(_GONE)
                except OSError:
                    stamps.append(0)  # reading it will say why, if it is still wanted
        finally:
            os.close(descriptor)
        return stamps

    def _read(self, path: str) -> tuple[int | None, Entry | None, Mark | None]:
        started = time.time_ns()
        try:
            status = os.lstat(f"{self._folder}/{path}")
            stamp = hash(_STAMPED(status)) if _settled(status, started) else _UNSETTLED
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                return stamp, None, "folder" if stat.S_ISDIR(status.st_mode) else None
            entry, head = read_entry(self._folder, path, status)
        except (FileNotFoundError, NotADirectoryError):
            return _GONE, None, None
        if is_secret(path, head):
            return stamp, entry, "secret"
        return stamp, entry, "pointer" if entry.size < 1024 and head.startswith(_LFS_POINTER) else None

    def _load(self) -> Scan:
        with suppress(OSError, EOFError, ValueError, TypeError):
            content = memoryview(self._file.read_bytes())
            if int.from_bytes(content[:4]) != zlib.crc32(content[4:]):
                return _NOTHING
            paths, stamps, digest, packed, marks = marshal.loads(content[4:])
            with suppress(OSError, EOFError, ValueError, TypeError):
                question, answer = marshal.loads(self._file.with_suffix(".answer").read_bytes())
                self._answer = question, answer
            return Scan(paths.split("\0")[:-1], stamps, _SavedTree(digest, packed), marks)
        return _NOTHING

    def _save(self, scan: Scan) -> None:
        files = scan.tree.files
        packed = marshal.dumps([list(files), *([entry[at] for entry in files.values()] for at in range(3))])
        content = marshal.dumps(
            ("\0".join([*scan.paths, ""]), scan.stamps, scan.tree.digest, packed, scan.marks)
        )
        _write(self._file, zlib.crc32(content).to_bytes(4) + content)


def _write(file: Path, content: bytes) -> None:
    store = file.parent
    with suppress(OSError):
        store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        store.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=store, delete=False) as aside:
            aside.write(content)
        os.replace(aside.name, file)
        for old in sorted(store.iterdir(), key=os.path.getmtime)[: -2 * _SAVED_FOLDERS]:
            old.unlink()


def _settled(status: os.stat_result, now_ns: int) -> bool:
    """Whether another write would have to change the stamp.

    File times move in ticks, so a file written in this tick can be written again unseen. A tick is at most
    10 ms where times have fractions, and 2 s where they don't.
    """
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    return now_ns - changed > (50_000_000 if changed % 1_000_000_000 else 2_050_000_000)
