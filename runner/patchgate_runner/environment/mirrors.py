"""Which servers Debian's files are asked of, in order."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from email.parser import HeaderParser
from pathlib import Path

MIRROR_VARIABLE = "PATCHGATE_DEBIAN_MIRROR"
APT_FOLDER = Path("/etc/apt")
DEFAULT_MIRROR = "https://deb.debian.org/debian"
SNAPSHOT_ARCHIVE = "https://snapshot.debian.org/archive/debian"

# One pool serves all of Debian's suites. Ubuntu, security updates and vendors use other suite names.
_SUITES = {"bullseye", "bookworm", "trixie", "forky", "duke", "sid"}
_SUITES |= {"oldoldstable", "oldstable", "stable", "testing", "unstable"}
_ONE_LINE = re.compile(r"^\s*deb\s+(?:\[.*?\]\s*)?(\S+)[ \t]+(\S+)[ \t]+(.*)", re.MULTILINE)


def mirrors(snapshot: str) -> list[str]:
    """`snapshot` is a time at which the archive held the files, such as 20250101T000000Z."""
    return [*(live_mirrors() or [DEFAULT_MIRROR]), f"{SNAPSHOT_ARCHIVE}/{snapshot}"]


def live_mirrors() -> list[str]:
    found = [os.environ.get(MIRROR_VARIABLE, "").strip()]
    for address, suites, components in _apt_sources():
        # Vendors call their suites "stable" too, but rarely have "debian" in the address.
        if _SUITES.intersection(suites) and "main" in components:
            found += [url for url in _addresses(address) if re.match(r"https?://.*debian", url)]
    return list(dict.fromkeys(url.rstrip("/") for url in found if url))


def _apt_sources() -> Iterator[tuple[str, list[str], list[str]]]:
    for path in [APT_FOLDER / "sources.list", *sorted(APT_FOLDER.glob("sources.list.d/*"))]:
        if path.suffix == ".list":
            for address, suite, components in _ONE_LINE.findall(_without_comments(path)):
                yield address, [suite], components.split()
        elif path.suffix == ".sources":
            for paragraph in re.split(r"\n\s*\n", _without_comments(path)):
                fields = HeaderParser().parsestr(paragraph.strip())
                if "deb" in fields.get("Types", "").split() and fields.get("Enabled", "").strip() != "no":
                    for address in fields.get("URIs", "").split():
                        yield address, fields.get("Suites", "").split(), fields.get("Components", "").split()


def _addresses(address: str) -> list[str]:
    """Debian's cloud images name a file that lists the mirrors."""
    if address.startswith("mirror+file:"):
        return _without_comments(Path(address.removeprefix("mirror+file:"))).split()
    return [address]


def _without_comments(path: Path) -> str:
    try:
        return re.sub(r"(?m)^#.*\n?|#.*", "", path.read_text(errors="replace"))
    except OSError:
        return ""
