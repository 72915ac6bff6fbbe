"""The data folder: its lock, its format version and the stores in it."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from patchgate.home import lock_path, token_path
from patchgate_runner.faults import Fault
from patchgate_runner.storage.blobs import BlobStore
from patchgate_runner.storage.checks import CheckTable
from patchgate_runner.storage.runs import RunTable
from patchgate_runner.storage.tokens import TokenTable, new_token

FORMAT = 2
"""Raise it with every new migration, so that an older Patchgate leaves the folder alone."""
_LOCK_WAIT_SECONDS = 2


class Stores(NamedTuple):
    blobs: BlobStore
    checks: CheckTable
    runs: RunTable
    tokens: TokenTable

    def sync(self) -> None:
        """Blobs first: a check that outlives a power cut needs its files."""
        self.blobs.database.sync()
        self.checks.database.sync()


@contextmanager
def open_folder(home: Path) -> Iterator[Stores]:
    """Keeps every other runner out of `home` until the block ends."""
    data = _data(home)
    with _locked(home):
        if (
            _format(data) < FORMAT
        ):  # before the migrations, which go on at the next start if they are cut short
            publish(data / "format", f"{FORMAT}\n")
        with (
            closing(BlobStore(data / "blobs")) as blobs,
            closing(CheckTable(data / "checks.sqlite")) as checks,
            closing(RunTable(data / "runs.sqlite")) as runs,
            closing(open_tokens(home)) as tokens,
        ):
            yield Stores(blobs, checks, runs, tokens)


def open_tokens(home: Path) -> TokenTable:
    """Works beside a runner. The file lies outside `data`, so that clearing the history locks nobody out."""
    _data(home)
    path = home / "tokens.sqlite"
    os.close(os.open(path, os.O_CREAT, 0o600))
    return TokenTable(path)


def ensure_operator_token(home: Path, tokens: TokenTable) -> None:
    path = token_path(home)
    if not path.exists():
        publish(path, new_token() + "\n")
    token = path.read_text(errors="replace").strip()
    if not (len(token) >= 32 and token.isascii() and token.isprintable()):
        raise Fault(f"{path} holds no usable token. Delete it, and the runner will make a new one")
    tokens.set_operator(token)


def publish(path: Path, text: str) -> None:
    """Writes a file that only its owner can read, and that is never seen half written."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=f".{path.name}.", delete=False) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    # Clients take the lock for an instant to learn whether a runner lives, so one failure proves nothing.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    with open(lock_path(home), "a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise Fault(
                        f"another runner is already using the data folder {home}. "
                        "Stop it with `patchgate stop`, or set PATCHGATE_HOME to another folder"
                    ) from None
                time.sleep(0.01)
        yield


def _data(home: Path) -> Path:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Private even where the user made `home` for all to read: it holds source code.
    data = home / "data"
    data.mkdir(mode=0o700, exist_ok=True)
    _format(data)
    return data


def _format(data: Path) -> int:
    """0 for a new folder."""
    found = path.read_text(errors="replace").strip() if (path := data / "format").exists() else "0"
    if found not in map(str, range(FORMAT + 1)):
        raise Fault(
            f"{data} has format {found[:20]!r}, and this version of Patchgate reads formats up to {FORMAT}. "
            "Upgrade Patchgate, or set PATCHGATE_HOME to another folder"
        )
    return int(found)
