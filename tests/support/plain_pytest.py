"""Runs a command in one of Patchgate's images with none of its guest code active, as a reference."""

import io
import re
import shlex
import tarfile
from contextlib import closing

import docker

from patchgate_runner.sandbox.commands import step_environment

SUMMARY_OPTIONS = "-rEfsxXp --no-fold-skipped --continue-on-collection-errors"
"""For PYTEST_ADDOPTS: pytest then runs every test that it could collect, and lists each outcome, worst first."""

_OUTCOMES = {"XFAIL": "xfailed", "XPASS": "xpassed"}
# What installing the checkout would do: its import roots, in their documented position on sys.path.
_PATH_FILE = (
    "import os, sys; index = sys.path.index(sys._getframe(1).f_locals['sitedir']); "
    "sys.path[index:index] = filter(os.path.isdir, os.getenv('PATCHGATE_IMPORT_ROOTS', '/work/src:/work').split(':'))\n"
)
_SITE_DIRECTORY = "usr/local/lib/python3.11/dist-packages"


def run_plain_command(image_id, files, command, env):
    """Return the exit code and the output. `files` maps each path to its text or bytes."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        directories = {path[: match.start()] for path in files for match in re.finditer("/", path)}
        for directory in sorted(directories):
            _add_entry(tar, f"work/{directory}", None)
        for path, content in files.items():
            _add_entry(tar, f"work/{path}", content)
        _add_entry(tar, f"{_SITE_DIRECTORY}/patchgate.pth", _PATH_FILE)
    env = step_environment(1, tuple(env.items())) | {"PYTEST_PLUGINS": env.get("PYTEST_PLUGINS")}
    with closing(docker.from_env()) as client:
        container = client.containers.create(
            image_id,
            shlex.split(command),
            environment={name: value for name, value in env.items() if value is not None},
            user="1000:1000",
            hostname="patchgate",
            network_mode="none",
        )
        try:
            container.put_archive("/", archive.getvalue())
            container.start()
            exit_code = container.wait()["StatusCode"]
            # The two streams are read separately, since the engine may interleave them within a line.
            return exit_code, (container.logs(stderr=False) + container.logs(stdout=False)).decode()
        finally:
            container.remove(force=True)


def parse_outcomes(output):
    """Each id's worst outcome, from the summary that SUMMARY_OPTIONS requests. An id is cut at its first " - "."""
    summary = output.partition(" short test summary info ")[2]
    pattern = r"^(PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS) (?:at (?:setup|teardown) of )?(.+?)(?: - .*)?$"
    lines = re.findall(pattern, summary, re.MULTILINE)
    return {test_id: _OUTCOMES.get(word, word.lower()) for word, test_id in reversed(lines)}


def _add_entry(tar, path, content):
    entry = tarfile.TarInfo(path)
    entry.uid = entry.gid = 1000
    if content is None:
        entry.type, entry.mode = tarfile.DIRTYPE, 0o755
    data = content.encode() if isinstance(content, str) else content or b""
    entry.size = len(data)
    tar.addfile(entry, io.BytesIO(data))
