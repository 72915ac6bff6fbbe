"""Writes a case's files all together or not at all."""

from __future__ import annotations

import fcntl
import os
import shutil
import signal
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path


def update(repo: Path, new_files: Callable[[], dict[Path, bytes]]) -> list[Path]:
    """Calls `new_files` under a lock, so that two commands at once don't undo each other's edit."""
    with ExitStack() as stack:
        lock = os.open(repo, os.O_RDONLY)
        stack.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        files = new_files()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        _write({path.resolve(): content for path, content in files.items()})
        return list(files)


def _write(files: dict[Path, bytes]) -> None:
    with ExitStack() as undo:
        drafts = {path: path.with_name(f".patchgate-{os.urandom(8).hex()}") for path in files}
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                undo.callback(draft.unlink, missing_ok=True)
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            else:
                undo.callback(path.unlink, missing_ok=True)
        for path, draft in drafts.items():
            draft.replace(path)
        undo.pop_all()
