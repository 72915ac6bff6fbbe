"""The manifest of running a repo's tests on this machine, with no container."""

from __future__ import annotations

import locale
import os
import platform
import re
import sys
import time
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path

from patchgate.manifest import Manifest
from patchgate.snapshots import Snapshot
from patchgate.version import __version__

_DOCKER_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}


def host_manifest(snapshot: Snapshot, repo: Path) -> Manifest:
    python, search_path = _python_of(repo)
    # Where two have one name, Python imports the first.
    installed = reversed(list(distributions(path=search_path)))
    return Manifest(
        snapshot=snapshot.digest,
        patchgate=__version__,
        revision=snapshot.origin.revision,
        dirty=snapshot.origin.dirty,
        python=python,
        packages={re.sub(r"[-_.]+", "-", each.name).lower(): each.version for each in installed if each.name},
        platform=f"{sys.platform}/{_DOCKER_NAMES.get(platform.machine(), platform.machine())}",
        locale=os.environ.get("LC_ALL") or os.environ.get("LANG") or locale.setlocale(locale.LC_CTYPE),
        time_zone=os.environ.get("TZ") or time.tzname[0],
        variables=tuple(sorted(os.environ)),
        recorded_at=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _python_of(repo: Path) -> tuple[str, list[str]]:
    """The version and packages' folders of the Python that the tests would run in. It is read, not run."""
    for folder in filter(None, (os.environ.get("VIRTUAL_ENV"), f"{repo}/.venv", f"{repo}/venv")):
        if (settings := Path(folder, "pyvenv.cfg")).is_file():
            version = re.search(
                r"^version\w*\s*=\s*(\d+(?:\.\d+){1,2})", settings.read_text(errors="replace"), re.M
            )
            return version[1] if version else "", [
                str(each) for each in Path(folder).glob("lib/*/site-packages")
            ]
    return platform.python_version(), sys.path
