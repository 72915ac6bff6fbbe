"""Has uv resolve, fetch, verify and unpack wheels for an image's platform. None of their code runs."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from uv import find_uv_bin

from patchgate_runner.environment.downloads import without_passwords
from patchgate_runner.environment.requirements import HOW_TO_LOCK, Pin, name_of, parse_pins, render
from patchgate_runner.environment.target import Target
from patchgate_runner.faults import BadDependencies, EnvironmentFault

# uv's other variables could change what is installed, or turn a safeguard off.
_OPERATORS_SETTINGS = (
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_HTTP_",
    "UV_INSECURE_HOST",
    "UV_NATIVE_TLS",
    "UV_SYSTEM_CERTS",
)
_DEADLINE = 3600
_MODIFIED = 1_000_000_000  # fixed, so that builds agree; not 0, since zipfile refuses times before 1980
_MOST_BUILDS = 50
_NO_WHEEL = re.compile(
    r"(?:all versions of ([\w.-]+)|([\w.-]+)(?:\[\S*\])?(\S*)) ha(?:s|ve) no usable wheels"
)


@dataclass(frozen=True, slots=True)
class Built:
    """A wheel that was built from a source distribution."""

    source: Pin
    wheel: Path


Builder = Callable[[str, str, Pin | None], Built]
"""Takes a package's name, the versions that would do, and its pin if it has one."""


class Wheels:
    """`witness` is a release that every working index has. `indexes` come on top of the operator's."""

    def __init__(
        self, target: Target, folder: Path, witness: Pin, indexes: Collection[str], build: Builder
    ) -> None:
        self._target = target
        self._folder = folder
        self._witness = witness
        self._indexes = sorted(indexes)
        self._build = build
        self._built: list[Built] = []

    def resolve(
        self,
        wanted: Collection[str],
        constraints: Collection[str],
        preferred: Sequence[Pin],
        known: Mapping[str, Pin],
    ) -> tuple[Pin, ...]:
        """`known` has the hashes that a source distribution must have, should one be built."""
        arguments = ["compile", "-", "--generate-hashes", "--no-header", "--no-annotate"]
        arguments += ["--constraints=constraints.txt", "--output-file=pins.txt"]
        files = {
            "constraints.txt": "\n".join(sorted(constraints)),
            "pins.txt": "".join(f"{pin.name}=={pin.version}\n" for pin in preferred),
        }
        done = self._building(lambda: self._uv(arguments, "\n".join(sorted(wanted)), files), known)
        if done.returncode:
            raise self._blame(done.stderr, known, "No versions meet all the requirements")
        sources = {str(built.source): built.source for built in self._built}
        return tuple(sources.get(str(pin), pin) for pin in parse_pins(done.stdout, "uv's answer"))

    def write_tar(self, pins: Sequence[Pin], site: str, out: IO[bytes], *, ours: bool) -> None:
        """Writes the files of `pins` as they lie in the image. `ours` says that no tree asked for any."""
        known = {pin.name: pin for pin in pins}
        with tempfile.TemporaryDirectory(dir=self._folder) as prefix:
            arguments = [
                "install",
                "-r-",
                "--require-hashes",
                "--no-installer-metadata",
                f"--prefix={prefix}",
            ]
            done = self._building(lambda: self._uv(arguments, render(map(self._as_built, pins))), known)
            if done.returncode:
                problem = "The lock must pin every package that is needed, at versions that exist and agree"
                raise self._blame(done.stderr, known, "" if ours else problem)
            _pack(Path(prefix), Path(site.lstrip("/")), out)

    def _as_built(self, pin: Pin) -> Pin:
        for built in self._built:
            if str(built.source) == str(pin) and set(built.source.hashes) <= set(pin.hashes):
                return replace(
                    pin, hashes=(f"sha256:{hashlib.sha256(built.wheel.read_bytes()).hexdigest()}",)
                )
        return pin

    def _building(
        self, attempt: Callable[[], subprocess.CompletedProcess[str]], known: Mapping[str, Pin]
    ) -> subprocess.CompletedProcess[str]:
        """uv may build nothing, since it would do so on the host. So it is handed each wheel that it lacks."""
        while (done := attempt()).returncode and (lacking := _NO_WHEEL.search(done.stderr)):
            name = name_of(lacking[1] or lacking[2])
            built = self._build(name, lacking[3] or "", known.get(name))
            if built in self._built or len(self._built) >= _MOST_BUILDS:
                break
            self._built.append(built)
        return done

    def _blame(self, output: str, known: Mapping[str, Pin], problem: str) -> Exception:
        """uv's exit status doesn't tell a wrong lock from a broken index. Blaming the lock takes evidence."""
        message = without_passwords(output.strip()[-4000:])
        ours = EnvironmentFault(
            "the Python packages couldn't be fetched. Check the runner's network, or set UV_DEFAULT_INDEX "
            f"to a package index that it can reach.\n{message}"
        )
        if not problem:
            return ours
        if mismatch := re.search(r"Hash mismatch for `([\w.-]+)==.*Computed:\s+(\S+)", message, re.DOTALL):
            pin = known.get(mismatch[1])
            if pin and mismatch[2] in self._published(pin):
                return BadDependencies(
                    f"the lock has a wrong hash for {pin}: it doesn't list {mismatch[2]}, the hash of the "
                    f"wheel that the index publishes for this platform. {HOW_TO_LOCK}"
                )
            return EnvironmentFault(f"a download from the package index is corrupt. Try again.\n{message}")
        unresolvable = re.search(r"No solution found|no trusted hash|--require-hashes", message)
        if unresolvable and not re.search(r"\b40[13] ", message) and self._published(self._witness):
            if absent := re.search(r"there is no version of (\S+==[\w.+!]+)", message):
                return BadDependencies(
                    f"the package index has no {absent[1]}. Pin a version that it has, or give the runner another "
                    'index with UV_DEFAULT_INDEX. To do without a lock, set `lock = "pyproject.toml"` under '
                    f"[environment] in patchgate.toml.\n{message}"
                )
            return BadDependencies(
                f"the dependencies can't be installed for Python {self._target.version}. {problem}. "
                f"For another Python, set `base` under [environment] in patchgate.toml.\n{message}"
            )
        return ours

    def _published(self, pin: Pin) -> list[str]:
        """The hashes that the index gives for a release now; none if it doesn't answer."""
        listing = self._uv(["compile", "-", "--no-deps", "--no-cache", "--generate-hashes"], str(pin))
        return re.findall(r"--hash=(\S+)", listing.stdout)

    def _uv(
        self, arguments: list[str], requirements: str, files: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """If `files` has a pins.txt, what uv leaves in it stands for its output."""
        command = [find_uv_bin(), "pip", *arguments, "--quiet", "--color=never", "--only-binary=:all:"]
        command += ["--no-config", "--no-python-downloads", f"--python={sys.executable}"]
        command += [f"--python-version={self._target.version}", f"--python-platform={self._target.platform}"]
        command += [f"--extra-index-url={index}" for index in self._indexes]
        command += [f"--find-links={built.wheel.parent}" for built in self._built]
        if self._indexes:  # as pip does, for which such lines are written
            command.append("--index-strategy=unsafe-best-match")
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("UV_") or name.startswith(_OPERATORS_SETTINGS)
        }
        variables |= {"UV_CACHE_DIR": str(self._folder / "uv"), "UV_NO_WRAP": "1"}
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder) as empty:
            for name, text in (files or {}).items():
                Path(empty, name).write_text(text, encoding="utf-8")
            try:
                done = subprocess.run(
                    command,
                    input=requirements,
                    cwd=empty,
                    env=variables,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=_DEADLINE,
                )
            except subprocess.TimeoutExpired as error:
                raise EnvironmentFault(
                    "fetching the Python packages took over an hour. Try again."
                ) from error
            if (answer := Path(empty, "pins.txt")).exists():
                done.stdout = answer.read_text(encoding="utf-8")
        return done


def _pack(prefix: Path, site: Path, out: IO[bytes]) -> None:
    with tarfile.open(fileobj=out, mode="w") as tar:
        for path in sorted(prefix.rglob("*")):
            name = path.relative_to(prefix)
            if not path.is_file() or name == Path(".lock"):
                continue
            # uv lays the prefix out for the host's Python.
            in_site = re.fullmatch(r"lib(?:64)?/[^/]+/site-packages/(.+)", name.as_posix())
            entry = tarfile.TarInfo(str(site / in_site[1] if in_site else site.parents[2] / name))
            found = path.stat()
            entry.mtime = _MODIFIED
            entry.size, entry.mode = found.st_size, 0o755 if found.st_mode & 0o100 else 0o644
            with path.open("rb") as file:
                tar.addfile(entry, file)
