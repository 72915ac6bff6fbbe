"""The lock of Debian packages, and the first root file system that is made of them."""

from __future__ import annotations

import io
import tarfile
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from patchgate_runner.environment.downloads import LockedFile

ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
"""Debian's and Docker's name for each, and the kernel's."""

_MERGED = ("bin", "sbin", "lib", "lib64")


@dataclass(frozen=True, slots=True)
class DebianLock:
    snapshot: str
    packages: tuple[LockedFile, ...]
    index: LockedFile
    """The list of all packages, as it was when these were locked."""

    @classmethod
    def read(cls, path: Path, architecture: str) -> DebianLock:
        lock = tomllib.loads(path.read_text())
        packages = tuple(LockedFile(**package) for package in lock[architecture])
        return cls(lock["snapshot"], packages, LockedFile(**lock[f"{architecture}_index"]))

    def version(self, name: str) -> str:
        """The upstream version of a locked package."""
        return versions(self.packages)[name].partition("-")[0]


def versions(packages: Iterable[LockedFile]) -> dict[str, str]:
    """By name. A file's name leaves the version's epoch out."""
    return {name: version for name, version, _ in (Path(each.path).name.split("_") for each in packages)}


def write_root(debs: Mapping[str, Path], out: IO[bytes]) -> None:
    """Writes a tar of all payloads, so that dpkg can start, with the packages themselves in /debs."""
    seen = {"", *_MERGED}
    with tarfile.open(fileobj=out, mode="w") as root:
        for name, deb in debs.items():
            with tarfile.open(fileobj=io.BytesIO(_payload(deb)), mode="r|*") as payload:
                for member in payload:
                    member.name = _merged(member.name)
                    if member.islnk():
                        member.linkname = _merged(member.linkname)
                    # A link such as /usr/bin/x -> /bin/x would now point at itself.
                    if member.name in seen or (member.issym() and _merged(member.linkname) == member.name):
                        continue
                    seen.add(member.name)
                    root.addfile(member, payload.extractfile(member) if member.isfile() else None)
            entry = tarfile.TarInfo(f"debs/{name}")
            entry.size = deb.stat().st_size
            with deb.open("rb") as file:
                root.addfile(entry, file)
        for folder in _MERGED:
            if f"usr/{folder}" in seen:
                link = tarfile.TarInfo(folder)
                link.type, link.linkname = tarfile.SYMTYPE, f"usr/{folder}"
                root.addfile(link)


def _merged(name: str) -> str:
    name = name.removeprefix(".").strip("/")
    return f"usr/{name}" if name.partition("/")[0] in _MERGED else name


def _payload(deb: Path) -> bytes:
    """A .deb is an ar archive: 8 bytes of magic, then members with 60-byte headers, at even offsets."""
    with deb.open("rb") as file:
        file.seek(8)
        while True:
            header = file.read(60)
            size = int(header[48:58])
            if header.startswith(b"data.tar"):
                return file.read(size)
            file.seek(size + size % 2, io.SEEK_CUR)
