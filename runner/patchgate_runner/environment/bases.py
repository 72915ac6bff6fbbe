"""The system that an image starts from: Patchgate's own base, or the image that a gate names."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from docker.errors import APIError, NotFound
from docker.utils import parse_repository_tag
from packaging.version import Version

from patchgate_runner.environment.allowed import BASES_VARIABLE, base_allowed
from patchgate_runner.environment.apt import Archive
from patchgate_runner.environment.debian import ARCHITECTURES, DebianLock, versions
from patchgate_runner.environment.downloads import LockedFile, download
from patchgate_runner.environment.kept import agreed, kept, key_of
from patchgate_runner.environment.layers import Apt, Base, Build, Layer, Named
from patchgate_runner.environment.mirrors import mirrors
from patchgate_runner.environment.target import Target
from patchgate_runner.environment.workshop import BuildFailed, confined, inspect_image
from patchgate_runner.faults import BadDependencies, EnvironmentFault

_OLDEST_PYTHON = Version("3.9")
_PROBE = """
import json, platform, sys, sysconfig
libc, glibc = platform.libc_ver()
print(json.dumps({
    "executable": sys.executable, "version": "%d.%d.%d" % sys.version_info[:3], "machine": platform.machine(),
    "glibc": glibc if libc == "glibc" else "", "site": sysconfig.get_path("purelib"),
}))
"""


_INSTALLED = """
grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release || exit 0
dpkg-query -W -f '${db:Status-Status} ${Package} ${Version}\\n'
"""


class _Probed(NamedTuple):
    target: Target
    installed: dict[str, str]


@dataclass(frozen=True, slots=True)
class System:
    base: Layer
    target: Target
    digest: str
    debian: DebianLock
    installed: Mapping[str, str]
    """The version of each Debian package, by name. Empty for a base that isn't Debian 12."""

    def with_packages(
        self, names: Sequence[str], build: Build, *, compiler: bool
    ) -> tuple[Layer, list[LockedFile]]:
        """The compiler goes in first and by itself, so that all projects share its layer."""
        layer, added = self.base, list[LockedFile]()
        if names and not self.installed:
            raise EnvironmentFault(
                f"`apt` needs a base made of Debian 12, such as python:{self.target.minor}-slim-bookworm. "
                f"Name one, or remove `apt` and name a base that has {', '.join(names)} already."
            )
        # Another base's Python isn't Debian's, and brings its own headers.
        tools = ("g++",) if self.base.foreign else ("g++", "python3-dev")
        for group in (tools if (compiler or "g++" in names) and self.installed else (), names):
            if group and (files := self._resolve(sorted(group), sorted(versions(added)), build)):
                layer = Apt(layer, files, self.debian.snapshot)
                added += files
        return layer, added

    def _resolve(self, names: list[str], added: list[str], build: Build) -> list[LockedFile]:
        debian = self.debian

        def work() -> list[LockedFile]:
            [index] = download(
                [debian.index], mirrors(debian.snapshot), build.folder / "debian", build.report
            )
            archive = Archive(index.read_bytes())
            have = archive.up_to_date(self.installed) if self.base.foreign else self.installed
            return archive.resolve(names, [*have, *added])

        key = key_of(debian.index, names, self.installed, added)
        return agreed(build.folder, build.agree, key, list[LockedFile], work)


def default_system(lock: Path, architecture: str) -> System:
    debian = DebianLock.read(lock, architecture)
    version = debian.version("python3")
    site = f"/usr/local/lib/python{version.rpartition('.')[0]}/dist-packages"
    target = Target("/usr/bin/python3", version, debian.version("libc6"), ARCHITECTURES[architecture], site)
    # As with a registry's digest, one stands for all architectures, so that a laptop's lock suits a server.
    digest = key_of([Base(DebianLock.read(lock, each)).key for each in ARCHITECTURES])
    return System(Base(debian), target, f"sha256:{digest}", debian, versions(debian.packages))


def named_system(name: str, locked: str, debian: DebianLock, build: Build, *, afresh: bool) -> System:
    """`locked` is the digest that the repo's lock holds for `name`, if it has one."""
    if not base_allowed(name):
        raise EnvironmentFault(
            f"this runner doesn't allow the base {name}. Its operator can add the name, or a pattern that "
            f"matches it, to {BASES_VARIABLE}. (The background runner reads that anew after `patchgate stop`.)"
        )
    if locked and not re.fullmatch(r"sha256:[0-9a-f]{64}", locked):
        raise BadDependencies(
            "patchgate.lock has a malformed digest for the base. Run `patchgate lock --upgrade`."
        )
    repository = parse_repository_tag(name.partition("@")[0])[0]
    digest = name.partition("@")[2] or locked
    record = None if afresh and not digest else _local(f"{repository}@{digest}" if digest else name, build)
    if record is None and (unpushed := _local(name, build)) and unpushed["Id"] == digest:
        record = unpushed
    record = record or _pull(f"{repository}@{digest}" if digest else name, build)
    published = (each.partition("@") for each in sorted(record.get("RepoDigests") or ()))
    digest = digest or next(
        (found for where, _, found in published if repository.endswith(where)), record["Id"]
    )
    target, installed = kept(
        build.folder / "bases", key_of(record["Id"]), _Probed, lambda: _probe(name, record["Id"], build)
    )
    return System(Named(record["Id"], digest, target.machine), target, digest, debian, installed)


def _local(reference: str, build: Build) -> dict[str, Any] | None:
    try:
        return inspect_image(build.api, reference)
    except NotFound:
        return None


def _pull(reference: str, build: Build) -> dict[str, Any]:
    build.report(f"pulling {reference}")
    try:
        errors = [
            line["error"] for line in build.api.pull(reference, stream=True, decode=True) if "error" in line
        ]
    except APIError as error:
        errors = [error.explanation]
    # An image that was made on this engine has no registry to come from.
    if found := _local(reference, build):
        return found
    raise EnvironmentFault(
        f"the base {reference} couldn't be pulled. Check its name, and that `docker pull` works for it "
        f"on the runner: {' '.join(errors)}"
    )


def _probe(name: str, image: str, build: Build) -> _Probed:
    advice = f"A base needs sh, cat and Python {_OLDEST_PYTHON} or later."
    find = 'exec "$(command -v python3 || command -v python)" -I -c "$0"'
    try:
        with confined(build.api, image, build.runtime) as shop:
            target = msgspec.convert(json.loads(shop.run_untrusted("sh", "-c", find, _PROBE)), Target)
            listing = shop.run_untrusted("sh", "-c", _INSTALLED).decode()
    except (BuildFailed, ValueError) as error:
        raise EnvironmentFault(f"the base {name} has no Python that starts. {advice}\n{error}") from error
    if Version(target.version) < _OLDEST_PYTHON:
        raise EnvironmentFault(f"the base {name} has Python {target.version}. {advice}")
    return _Probed(target, dict(re.findall(r"(?m)^installed (\S+) (\S+)$", listing)))
