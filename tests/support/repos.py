"""Repos on disk, and patches to them as git itself writes them."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

_NO_USER_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def git(repo, *args, stdin=b""):
    """Returns what git prints, as bytes."""
    # Inside a git hook, GIT_DIR and its kin would point git at the developer's own repo.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(
        ["git", *map(str, args)], cwd=repo, input=stdin, env=env | _NO_USER_SETTINGS, capture_output=True
    )
    assert done.returncode == 0, f"git {args} failed: {done.stderr.decode(errors='replace')}"
    return done.stdout


def write_files(root, files):
    """Writes each path's text or bytes under `root`. None deletes the file."""
    for name, content in files.items():
        path = Path(root, name)
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(repo):
    """Commits all that isn't ignored, making the repo first if need be."""
    git(repo, "init", "--quiet", "--initial-branch=main")
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--allow-empty", "--message=Snapshot")


def diff(repo, changes):
    """Git's diff, as bytes, from the files in `repo` to `changes`. Any folder will do; it is only read."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in changes:
            if os.path.lexists(old := Path(repo, name)):
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(old, Path(scratch, name), follow_symlinks=False)
        git(scratch, "init", "--quiet")
        git(scratch, "add", "--all", "--force")
        before = git(scratch, "write-tree").decode().strip()
        write_files(scratch, changes)
        git(scratch, "add", "--all", "--force")
        return git(scratch, "diff", "--cached", "--binary", before)
