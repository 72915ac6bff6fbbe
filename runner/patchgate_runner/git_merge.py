"""Merges three versions of a text with `git merge-file`."""

import os
import subprocess
import tempfile
from pathlib import Path

from patchgate_runner.faults import EnvironmentFault

_SECONDS = 120
_MOST_CONFLICTS = 127


def merge_file(ours: bytes, base: bytes, theirs: bytes) -> tuple[bytes, bool]:
    """The merged text, and whether it is free of conflicts."""
    versions = {"snapshot": ours, "base": base, "patch": theirs}
    with tempfile.TemporaryDirectory(prefix="patchgate-") as folder:
        for name, content in versions.items():
            Path(folder, name).write_bytes(content)
        # The host's git settings, and any repo above the folder, must not change the result.
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": folder}
        command = ["git", "merge-file", "--stdout", *versions]
        try:
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise EnvironmentFault(
                f"a patch base needs git on the runner's host, and it failed: {error}"
            ) from None
    if not 0 <= done.returncode <= _MOST_CONFLICTS:
        raise EnvironmentFault(f"git merge-file failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout, done.returncode == 0
