"""Other builds of Patchgate, which run on this environment's dependencies through PYTHONPATH."""

import compileall
import io
import shutil
import subprocess
import tarfile
from pathlib import Path

from support.repos import git
from support.runner import PATCHGATE, environment, run_cli

ROOT = Path(__file__).parents[2]
SOURCE_DIRECTORIES = ("clients", "runner", "images")
RELEASE_0_1_0_COMMIT = "c88087736350fbdd7d6b03aaa7649eadeb7beac5"


class Build:
    def __init__(self, root):
        self.root = root
        self.env = {"PYTHONPATH": ":".join(str(root / name) for name in SOURCE_DIRECTORIES)}

    def run_cli(self, home, *args, env=None, **options):
        return run_cli(*args, env=self.env | {"PATCHGATE_HOME": home} | (env or {}), **options)

    def start_cli(self, home, *args):
        return subprocess.Popen(
            [*PATCHGATE, *map(str, args)],
            env=environment(self.env, {"PATCHGATE_HOME": home}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def append_line(self, path, line="# edited"):
        with (self.root / path).open("a") as file:
            file.write(f"{line}\n")


def copy_current_build(root):
    for name in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / name, root / name)
    return Build(root)


def extract_release(root):
    with tarfile.open(
        fileobj=io.BytesIO(git(ROOT, "archive", RELEASE_0_1_0_COMMIT, *SOURCE_DIRECTORIES))
    ) as tar:
        tar.extractall(root, filter="data")
    compileall.compile_dir(root, quiet=1)
    return Build(root)
