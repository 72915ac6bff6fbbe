"""File contents by digest: small ones in SQLite, large ones as files.

A blob is stored once, but an owner finds only those that it has uploaded itself: knowing a digest gives no
access to the content. An `owner` of None finds all.
"""

import errno
import hashlib
import shutil
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from patchgate.tree import Tree, digest_of
from patchgate_runner import ceilings
from patchgate_runner.faults import DiskFull, Fault, Refused
from patchgate_runner.storage.database import Database
from patchgate_runner.storage.intake import Intake
from patchgate_runner.storage.sweeping import Sweep

PIECE = 1 << 20
_ADVICE = "Have git ignore what the tests don't need"

# Every blob has a row. A large one's content is NULL.
_MIGRATIONS = (
    "CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, size INTEGER NOT NULL, content BLOB);",
    # A snapshot's use stands for its files', so that a check writes one row.
    """CREATE TABLE holders (digest TEXT, owner TEXT, PRIMARY KEY (digest, owner)) WITHOUT ROWID;
    CREATE TABLE uses (digest TEXT PRIMARY KEY, at REAL NOT NULL, snapshot INTEGER NOT NULL) WITHOUT ROWID;
    INSERT INTO uses SELECT digest, strftime('%s'), 0 FROM blobs;
    CREATE INDEX snapshots ON uses (at) WHERE snapshot;
    CREATE TRIGGER forget AFTER DELETE ON blobs BEGIN
        DELETE FROM holders WHERE digest = old.digest;
        DELETE FROM uses WHERE digest = old.digest;
    END;""",
)


class MissingBlobs(Fault):
    """Uploading mends it."""


class BlobStore:
    """Implements `Blobs`. A blob found corrupt is dropped, so that the next client uploads it again."""

    def __init__(self, folder: Path) -> None:
        self._large = folder / "large"
        self._incoming = folder / "incoming"
        shutil.rmtree(self._incoming, ignore_errors=True)
        self._large.mkdir(parents=True, exist_ok=True)
        self._incoming.mkdir()
        self.database = Database(folder / "blobs.sqlite", _MIGRATIONS)
        self._sweeping = threading.RLock()
        self._parsed = lru_cache(maxsize=8)(self._parse)
        self._verified = lru_cache(maxsize=4096)(self._verify)

    def read(self, digest: str) -> bytes:
        return b"".join(self.chunks(digest))

    def chunks(self, digest: str) -> Iterator[bytes]:
        rows = self.database.execute("SELECT size, content FROM blobs WHERE digest = ?", digest)
        if not rows:
            raise _lacking(digest)
        size, content = rows[0]
        if content is None:
            yield from self._file_chunks(digest, size)
        elif digest_of(content) == digest:
            yield content
        else:
            raise self._drop(digest)

    def write(self, content: bytes, owner: str | None = None) -> str:
        with self.intake(owner) as intake:
            intake.append(content)
            return intake.finish()

    def tree(self, digest: str) -> Tree:
        return self._parsed(digest)

    @contextmanager
    def intake(self, owner: str | None = None) -> Iterator[Intake]:
        try:
            with closing(Intake(self.database, self._large, self._incoming, owner, self._sweeping)) as intake:
                yield intake
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFull(self._large.parent) from error
            raise Fault(f"the runner can't store a file in {self._large}: {error}") from error

    def missing(self, digests: Collection[str], owner: str | None = None) -> list[str]:
        present = self._sizes(digests, owner)
        return [digest for digest in dict.fromkeys(digests) if digest not in present]

    def require_tree(self, digest: str, like: str | None = None, owner: str | None = None) -> None:
        """Raises `MissingBlobs` unless the snapshot and all its files are here, or `Refused` if it is wrong.

        `like` names a snapshot that has passed this test, whose files needn't be looked up again.
        """
        with self._sweeping:  # first, so that a sweep either spares the files or has dropped them by now
            self.database.execute(
                "UPDATE uses SET at = ?, snapshot = 1 WHERE digest = ?", time.time(), digest
            )
        self._verified(digest, like, owner)

    def size(self) -> int:
        total = self.database.size()
        for file in self._large.iterdir():
            with suppress(FileNotFoundError):
                total += file.stat().st_size
        return total

    def trim(self, most: int, needed_since: float) -> None:
        sweep = Sweep(self.database, self._tree_if_present, needed_since)
        for batch in sweep.candidates(most):
            with self._sweeping:
                self._delete(sweep.unwanted(batch))
        with self._sweeping:
            # Left by a crash, or a full disk, between a file's arrival and its row's.
            for digest in self.missing([file.name for file in self._large.iterdir()]):
                (self._large / digest).unlink()
        self.database.shrink()

    def close(self) -> None:
        self.database.close()

    def _parse(self, digest: str) -> Tree:
        if (size := self._sizes([digest]).get(digest, 0)) > (most := ceilings.in_force().listing_bytes):
            raise Refused(
                f"the snapshot's list of files takes {size >> 20} MiB, and this runner reads {most >> 20} MiB at most. "
                + _ADVICE
            )
        try:
            return Tree.parse(self.read(digest))
        except UnicodeError:
            raise Refused(f"blob {digest} is not a snapshot: it isn't UTF-8") from None
        except ValueError as error:
            raise Refused(str(error)) from None

    def _tree_if_present(self, digest: str) -> Tree | None:
        try:
            return self._parse(digest)
        except MissingBlobs:
            return None

    def _verify(self, digest: str, like: str | None, owner: str | None) -> None:
        if self.missing([digest], owner):
            raise _lacking(digest)
        _check_size(self.tree(digest))
        known = self.tree(like).files if like else {}
        files = {path: entry for path, entry in self.tree(digest).files.items() if known.get(path) != entry}
        sizes = self._sizes({entry.digest for entry in files.values()}, owner)
        if lacking := [path for path, entry in files.items() if entry.digest not in sizes]:
            raise MissingBlobs(
                f"the runner lacks {len(lacking)} of the files of snapshot {digest}, first {lacking[0]!r}. "
                "Upload them and submit again"
            )
        for path, entry in files.items():
            if entry.size != sizes[entry.digest]:
                raise Refused(
                    f"the snapshot lists {path!r} with {entry.size} bytes, "
                    f"but its content has {sizes[entry.digest]}"
                )

    def _sizes(self, digests: Collection[str], owner: str | None = None) -> dict[str, int]:
        wanted = list(digests)
        sizes: dict[str, int] = {}
        for start in range(0, len(wanted), 500):
            batch = wanted[start : start + 500]
            query = f"SELECT digest, size FROM blobs WHERE digest IN ({','.join('?' * len(batch))})"
            if owner is not None:
                query += " AND EXISTS (SELECT 1 FROM holders WHERE digest = blobs.digest AND owner = ?)"
                batch.append(owner)
            sizes.update(self.database.execute(query, *batch))
        return sizes

    def _file_chunks(self, digest: str, size: int) -> Iterator[bytes]:
        seen = hashlib.sha256()
        try:
            with open(self._large / digest, "rb") as file:
                for start in range(0, size, PIECE):
                    piece = file.read(min(PIECE, size - start))
                    seen.update(piece)
                    # Judged before the last piece goes out, so that no reader ever holds a whole bad file.
                    if start + PIECE >= size and seen.hexdigest() != digest:
                        raise self._drop(digest)
                    yield piece
        except FileNotFoundError:
            raise self._drop(digest) from None
        except OSError as error:
            raise Fault(f"the runner can't read blob {digest}: {error}") from error

    def _drop(self, digest: str) -> MissingBlobs:
        with self._sweeping:
            self._delete([digest])
        return MissingBlobs(f"the runner's copy of blob {digest} was damaged. Submit again to replace it")

    def _delete(self, digests: list[str]) -> None:
        if digests:
            self.database.execute(
                f"DELETE FROM blobs WHERE digest IN ({','.join('?' * len(digests))})", *digests
            )
            self._parsed.cache_clear()
            self._verified.cache_clear()
        for digest in digests:
            (self._large / digest).unlink(missing_ok=True)


def _lacking(digest: str) -> MissingBlobs:
    return MissingBlobs(f"the runner lacks blob {digest}. Upload it and submit again")


def _check_size(tree: Tree) -> None:
    if len(tree.files) > ceilings.MOST_FILES:
        raise Refused(
            f"the snapshot has {len(tree.files):,} files, and the most is {ceilings.MOST_FILES:,}. {_ADVICE}"
        )
    most = ceilings.in_force().snapshot_bytes
    if (size := sum(entry.size for entry in tree.files.values())) > most:
        largest = max(tree.files, key=lambda path: tree.files[path].size)
        raise Refused(
            f"the snapshot takes {size >> 20:,} MiB, and this runner has room for {most >> 20:,} MiB. "
            f"Its largest file is {largest!r}. {_ADVICE}"
        )
