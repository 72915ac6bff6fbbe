"""Turns an untrusted tar archive into a snapshot. No name in it ever reaches the file system."""

import bz2
import gzip
import io
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from patchgate.tree import EXECUTABLE, FILE, SYMLINK, Entry, Tree, is_safe
from patchgate_runner.faults import Refused
from patchgate_runner.storage.blobs import PIECE, BlobStore
from patchgate_runner.storage.intake import Intake

MOST_BYTES = 1 << 30
MOST_MEMBERS = 200_000
_MOST_HEADER_BYTES = 64 << 10
_MOST_PATH_BYTES = 32 << 20
_ADVICE = "Send a repo of this size with BlobService, as `patchgate check` does"


def store_archive(archive: bytes, blobs: BlobStore, owner: str | None = None) -> str:
    """Stores the files and their listing, and returns the listing's digest."""
    files: dict[str, Entry] = {}
    with blobs.intake(owner) as intake:
        for member, pieces in _members(archive):
            path = _path(member.name)
            if path is None or member.isdir():
                continue
            if member.isreg():
                files[path] = _store(EXECUTABLE if member.mode & 0o100 else FILE, pieces, intake)
            elif member.issym():
                target = member.linkname.encode(errors="surrogateescape")
                files[path] = _store(SYMLINK, iter([target]), intake)
            elif not member.islnk():
                raise Refused(f"repo_tar has {path!r} as a device or a pipe. Leave it out")
            elif original := files.get(_path(member.linkname) or ""):
                files[path] = original
            else:
                raise Refused(f"repo_tar has {path!r} as a hard link to {member.linkname!r}, which it lacks")
    return blobs.write(Tree(files).listing, owner)


def _store(mode: str, pieces: Iterator[bytes], intake: Intake) -> Entry:
    size = 0
    for piece in pieces:
        intake.append(piece)
        size += len(piece)
    return Entry(mode, intake.finish(), size)


def _path(name: str) -> str | None:
    """None for the top folder and for what belongs to git."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    path = "/".join(parts)
    inside = not name.startswith("/") and ".." not in parts
    if inside and (not parts or ".git" in parts):
        return None
    if not (inside and is_safe(path)):
        raise Refused(f"repo_tar has an unsafe path: {name[:200]!r}. Paths must lie inside the repo")
    try:
        path.encode()
    except UnicodeError:
        raise Refused(f"repo_tar has a path that isn't UTF-8: {name[:200]!r}. Rename the file") from None
    return path


def _members(archive: bytes) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
    """Each member with its content, which must be read before the next member or not at all."""
    stream = _Unpacked(archive)
    count = size = path_bytes = 0
    with _readable(), tarfile.TarFile(fileobj=stream, encoding="utf-8") as tar:  # type: ignore[arg-type]
        while member := tar.next():
            # tarfile would keep every member's headers, and every archive-wide one, to the end.
            tar.members.clear()  # type: ignore[attr-defined]
            tar.pax_headers = {}
            count, size, path_bytes = count + 1, size + member.size, path_bytes + len(member.name)
            if member.size < 0:
                raise tarfile.ReadError("a negative size")
            if count > MOST_MEMBERS or path_bytes > _MOST_PATH_BYTES:
                raise Refused(f"repo_tar has too many entries ({MOST_MEMBERS:,} at most). {_ADVICE}")
            # A sparse file is larger than what the stream holds of it.
            _check_size(size)
            stream.allowance = MOST_BYTES
            yield member, _content(tar, member)
            stream.allowance = _MOST_HEADER_BYTES
        stream.check_end()


def _content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    with _readable():
        file = tar.extractfile(member)
        while file and (piece := file.read(PIECE)):
            yield piece


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, OSError, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise Refused(
            f"repo_tar isn't a whole tar archive, plain or compressed with gzip, bzip2 or xz ({error}). "
            "`git archive HEAD` writes one"
        ) from None


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise Refused(f"repo_tar unpacks to more than {MOST_BYTES >> 30} GiB. {_ADVICE}")


class _Unpacked:
    """Decompresses beneath tarfile, which reads a header into memory whatever length it claims."""

    def __init__(self, archive: bytes) -> None:
        self.allowance = _MOST_HEADER_BYTES
        self._last = b""
        self._file: io.BufferedIOBase = io.BytesIO(archive)
        if archive.startswith(b"\x1f\x8b"):
            self._file = gzip.GzipFile(fileobj=io.BytesIO(archive))
        elif archive.startswith(b"BZh") and archive[4:10] == b"1AY&SY":
            self._file = bz2.BZ2File(io.BytesIO(archive))
        elif archive.startswith(b"\xfd7zXZ\0"):
            self._file = lzma.LZMAFile(io.BytesIO(archive))  # noqa: SIM115

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.allowance:
            raise tarfile.ReadError("a header is too long")
        self.allowance -= size
        self._last = self._file.read(size)
        _check_size(self.tell())
        return self._last

    def seek(self, position: int) -> int:
        _check_size(position)
        if position < self.tell():
            raise tarfile.ReadError("members overlap")
        return self._file.seek(position)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def check_end(self) -> None:
        """tarfile takes a damaged or cut header for the end, which would leave files out unnoticed."""
        if self._last != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is damaged or cut short")
        # A compressed stream's checksum comes last.
        while rest := self._file.read(PIECE):
            _check_size(self.tell())
            if rest.strip(b"\0"):
                raise tarfile.ReadError("data follows its end")
