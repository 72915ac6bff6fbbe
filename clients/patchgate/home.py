"""The data folder, and the files in it through which a client and a runner find each other."""

from __future__ import annotations

import hashlib
import os
import stat
from pathlib import Path

_LONGEST_SOCKET_PATH = 100  # sun_path holds 104 bytes on macOS and 108 on Linux


def default_home() -> Path:
    if named := os.environ.get("PATCHGATE_HOME"):
        return Path(named).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("patchgate")


def socket_path(home: Path) -> Path:
    """Where the runner listens without a token. Makes the socket's folder, which only this user can enter."""
    home = home.resolve()
    path = home / "run" / "runner.sock"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
        # Not TMPDIR or XDG_RUNTIME_DIR: a client and a runner with different environments must agree.
        name = hashlib.sha256(os.fsencode(home)).hexdigest()[:24]
        path = Path(f"/tmp/patchgate-{os.getuid()}/{name}.sock")
    path.parent.mkdir(mode=0o700, exist_ok=True)
    found = path.parent.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid():
        raise PermissionError(
            f"{path.parent} must be a folder of your own, since the runner's socket lies in it. "
            "Remove it, or set PATCHGATE_HOME to another folder."
        )
    if found.st_mode & 0o077:
        path.parent.chmod(0o700)
    return path


def token_path(home: Path) -> Path:
    """The operator's token for the runner's TCP listeners. The runner writes it."""
    return home / "token"


def login_path(home: Path) -> Path:
    """The runner that `patchgate login` chose, with its token."""
    return home / "login.json"


def runner_file(home: Path) -> Path:
    """JSON with the runner's pid, build and addresses. It exists from when the runner is ready until it exits."""
    return home / "runner.json"


def lock_path(home: Path) -> Path:
    """The runner holds an exclusive flock on this file for its whole life."""
    return home / "runner.lock"
