"""Finds a source distribution on the package index, and reads it into memory. Nothing in it runs here."""

from __future__ import annotations

import hashlib
import html
import io
import os
import re
import tarfile
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import requests
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidSdistFilename, parse_sdist_filename
from packaging.version import Version

from patchgate.tree import EXECUTABLE, FILE, Entry, Tree, digest_of, is_safe
from patchgate_runner.environment.downloads import without_passwords
from patchgate_runner.environment.requirements import HOW_TO_LOCK, Pin
from patchgate_runner.faults import BadDependencies, EnvironmentFault
from patchgate_runner.gate import MIB

_LARGEST = 512 * MIB
_TIMEOUTS = (10, 60)


@dataclass(frozen=True, slots=True)
class Sdist:
    name: str
    version: str
    url: str
    published: str
    """The hash that the index gives, if any."""


class Unpacked:
    """Implements `Blobs`."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}
        self.files: dict[str, Entry] = {}

    def read(self, digest: str) -> bytes:
        return self._contents[digest]

    def chunks(self, digest: str) -> Iterator[bytes]:
        yield self.read(digest)

    def write(self, content: bytes) -> str:
        self._contents[digest := digest_of(content)] = content
        return digest

    def tree(self, digest: str = "") -> Tree:
        return Tree(self.files)


def find(name: str, versions: str, pin: Pin | None, indexes: Collection[str]) -> Sdist:
    """The newest that would do."""
    allowed = SpecifierSet(f"=={pin.version}" if pin else "")
    with suppress(InvalidSpecifier):
        allowed &= SpecifierSet(versions.rstrip(","))
    for index in _indexes(indexes):
        found = dict(_listed(name, index))
        if fitting := list(allowed.filter(found)):
            return found[max(fitting)]
    raise BadDependencies(
        f"the package index has neither a wheel that fits nor the source of {name}{allowed}."
    )


def fetch(sdist: Sdist, pin: Pin | None) -> tuple[Pin, Unpacked]:
    content = _get(sdist.url)
    if content is None:
        raise EnvironmentFault(f"the package index lists the source of {sdist.name}, but doesn't have it.")
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    if sdist.published not in ("", digest):
        raise EnvironmentFault(f"the download of {sdist.name} from the package index is corrupt. Try again.")
    if pin and digest not in pin.hashes:
        raise BadDependencies(
            f"{pin} has no wheel for the image, and the lock doesn't list {digest}, the hash of its source. "
            + HOW_TO_LOCK
        )
    unpacked, total = Unpacked(), 0
    try:
        for path, executable, data in _members(content):
            if (total := total + len(data)) > _LARGEST:
                raise BadDependencies(f"the source of {sdist.name} has over {_LARGEST // MIB} MiB.")
            if is_safe(path := path.removeprefix("./").partition("/")[2]):
                unpacked.files[path] = Entry(
                    EXECUTABLE if executable else FILE, unpacked.write(data), len(data)
                )
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise BadDependencies(f"the source of {sdist.name} can't be unpacked: {error}") from error
    return Pin(sdist.name, sdist.version, (digest,)), unpacked


def _members(content: bytes) -> Iterator[tuple[str, bool, bytes]]:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for item in archive.infolist():
                yield (
                    item.filename,
                    bool(item.external_attr >> 16 & 0o100),
                    archive.open(item).read(_LARGEST + 1),
                )
    else:
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            for member in tar:
                if member.isfile() and (file := tar.extractfile(member)):
                    yield member.name, bool(member.mode & 0o100), file.read(min(member.size, _LARGEST + 1))


def _indexes(more: Collection[str]) -> list[str]:
    """In uv's order. It lets an address have a name: `name=https://...`."""
    given = [url for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL") for url in os.environ.get(name, "").split()]
    default = (
        os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or "https://pypi.org/simple"
    )
    return [re.sub(r"^[\w.-]+=", "", url).rstrip("/") for url in (*given, *sorted(more), default)]


def _listed(name: str, index: str) -> Iterator[tuple[Version, Sdist]]:
    page = f"{index}/{name}/"
    for link in re.findall(r"""href=["']([^"']+)""", (_get(page) or b"").decode(errors="replace")):
        url, fragment = urldefrag(urljoin(page, html.unescape(link)))
        with suppress(InvalidSdistFilename):
            version = parse_sdist_filename(unquote(urlsplit(url).path.rpartition("/")[2]))[1]
            published = fragment.replace("=", ":") if fragment.startswith("sha256=") else ""
            yield version, Sdist(name, str(version), url, published)


def _get(url: str) -> bytes | None:
    content = bytearray()
    try:
        with requests.get(
            url, headers={"Accept": "text/html, */*;q=0.1"}, stream=True, timeout=_TIMEOUTS
        ) as response:
            if response.status_code == requests.codes.not_found:
                return None
            response.raise_for_status()
            for chunk in response.iter_content(1 << 18):
                content += chunk
                if len(content) > _LARGEST:
                    raise BadDependencies(f"{url.rpartition('/')[2]} has over {_LARGEST // MIB} MiB.")
    except requests.RequestException as error:
        raise EnvironmentFault(without_passwords(f"the package index didn't answer: {error}")) from error
    return bytes(content)
