"""Runs git in a user's repo so that it leaves no trace there."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import PIPE, Popen

from patchgate.errors import SnapshotError

# A hook inherits these, and they would point git at the hook's repo whatever folder it is run in.
_LOCATING = {
    b"GIT_COMMON_DIR",
    b"GIT_DIR",
    b"GIT_IMPLICIT_WORK_TREE",
    b"GIT_INDEX_FILE",
    b"GIT_OBJECT_DIRECTORY",
    b"GIT_PREFIX",
    b"GIT_WORK_TREE",
}
_SETTINGS = (
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "core.safecrlf=false",
)


def git(
    folder: str,
    *arguments: str,
    stdin: str = "",
    index: str = "",
    may_fail: bool = False,
    meanwhile: Callable[[], object] = lambda: None,
) -> str:
    """Returns git's output. `may_fail` allows exit status 1, which is git's "no"."""
    environment = {name: value for name, value in os.environb.items() if name not in _LOCATING}
    environment[b"GIT_OPTIONAL_LOCKS"] = b"0"
    if index:
        environment[b"GIT_INDEX_FILE"] = os.fsencode(index)
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    command = [_program(os.environ.get("PATH")), "-C", folder, *settings, *arguments]
    try:
        process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment)
    except FileNotFoundError:
        raise SnapshotError(f"{folder} is in a git repo, but git is not installed. Install it.") from None
    with process:
        meanwhile()
        output, said = process.communicate(os.fsencode(stdin))
    if process.returncode and not (may_fail and process.returncode == 1):
        raise SnapshotError(
            f"git {arguments[0]} failed in {folder}:\n{said.decode(errors='replace').strip()}"
        )
    return os.fsdecode(output)


@cache
def _program(search_path: str | None) -> str:
    return shutil.which("git", path=search_path) or "git"


def commit_of(folder: str, revision: str) -> str:
    """The commit's id, or nothing if there is no such commit."""
    if revision == "HEAD":
        # In the usual layout, two small reads save a process.
        with suppress(OSError, ValueError):
            found = Path(folder, ".git/HEAD").read_text().strip()
            if found.startswith("ref: refs/heads/"):
                found = Path(folder, ".git", found.removeprefix("ref: ")).read_text().strip()
            if re.fullmatch("[0-9a-f]{40,64}", found):
                return found
    asked = ("--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    found = git(folder, "rev-parse", *asked, may_fail=True).strip()
    return found if found.isalnum() else ""
