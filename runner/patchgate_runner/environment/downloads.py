"""Fetches files that are known by hash, from the first mirror that has them, into a cache."""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter, Retry

from patchgate_runner.environment.mirrors import MIRROR_VARIABLE
from patchgate_runner.faults import EnvironmentFault

_PARALLEL = 8
_RETRY = Retry(total=3, connect=1, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
_TIMEOUTS = (10, 60)


@dataclass(frozen=True, slots=True)
class LockedFile:
    path: str
    """Relative to a mirror's root."""
    sha256: str
    size: int


def download(
    files: Sequence[LockedFile], mirrors: Sequence[str], cache: Path, report: Callable[[str], None]
) -> list[Path]:
    """Returns the verified copy of each file."""
    cache.mkdir(parents=True, exist_ok=True)
    unreachable: set[str] = set()

    def fetch(file: LockedFile) -> Path:
        target = cache / file.sha256
        if target.exists() and _sha256(target) == file.sha256:
            return target
        problems = []
        # Waiting for a dead mirror once for each file would take minutes.
        for mirror in sorted(mirrors, key=unreachable.__contains__):
            try:
                _fetch_from(session, mirror, file, target)
            except requests.RequestException as error:
                if not isinstance(error, requests.HTTPError):
                    unreachable.add(mirror)
                problems.append(without_passwords(f"\n  {mirror}: {error}"))
            else:
                return target
        raise EnvironmentFault(
            f"no mirror gave {file.path}. Check the runner's network, or set {MIRROR_VARIABLE} "
            f"to a Debian mirror that it can reach. Tried:{''.join(problems)}"
        )

    with requests.Session() as session, ThreadPoolExecutor(_PARALLEL) as pool:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
        paths = []
        for path in pool.map(fetch, files):
            paths.append(path)
            report(f"downloading Debian packages ({len(paths)} of {len(files)})")
        return paths


def _fetch_from(session: requests.Session, mirror: str, file: LockedFile, target: Path) -> None:
    with (
        session.get(f"{mirror}/{quote(file.path)}", stream=True, timeout=_TIMEOUTS) as response,
        tempfile.TemporaryDirectory(dir=target.parent) as aside,
    ):
        response.raise_for_status()
        partial = Path(aside, "partial")
        with partial.open("wb") as out:
            for chunk in response.iter_content(1 << 18):
                out.write(chunk)
                if out.tell() > file.size:
                    break
        if (found := _sha256(partial)) != file.sha256:
            raise EnvironmentFault(
                f"{file.path} from {without_passwords(mirror)} has the wrong hash: the lock says "
                f"{file.sha256}, and the download gave {found}. Try again, or set {MIRROR_VARIABLE} "
                "to another mirror."
            )
        partial.replace(target)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def without_passwords(text: str) -> str:
    return re.sub(r"//[^/\s]*@", "//", text)
