"""Renews the locks that ship with Patchgate. scripts/lock-images runs this."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from datetime import timedelta
from email.utils import parsedate_to_datetime
from pathlib import Path
from urllib.parse import unquote

from uv import find_uv_bin

from patchgate_runner.environment.debian import ARCHITECTURES, DebianLock
from patchgate_runner.environment.mirrors import MIRROR_VARIABLE, live_mirrors
from patchgate_runner.environment.shipped import DEBIAN_LOCK, PYTEST_LOCK

_SUITE = "bookworm"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_HEADER = "# Written by scripts/lock-images.\n"
_URI = re.compile(r"^'\S*?/(pool/main/\S+)' \S+ (\d+) SHA256:([0-9a-f]{64})", re.MULTILINE)


def lock_debian(mirror: str) -> str:
    names = re.sub(r"#.*", "", DEBIAN_LOCK.with_suffix(".in").read_text()).split()
    tables = ""
    for architecture in ARCHITECTURES:
        with tempfile.TemporaryDirectory() as folder:
            packages = _resolve(names, architecture, mirror, Path(folder))
            release = next(Path(folder, "lists").glob("*Release")).read_text()
        listing = f"main/binary-{architecture}"
        sha256, size = re.findall(rf"([0-9a-f]{{64}}) +(\d+) {listing}/Packages.xz", release)[0]
        path = f"dists/{_SUITE}/{listing}/by-hash/SHA256/{sha256}"
        tables += f'\n{architecture}_index = {{ path = "{path}", sha256 = "{sha256}", size = {size} }}\n'
        tables += f"{architecture} = [\n"
        for path, size, sha256 in sorted(packages):
            tables += f'  {{ path = "{unquote(path)}", sha256 = "{sha256}", size = {size} }},\n'
        tables += "]\n"
    # The snapshot archive answers with its last import before the time asked for, and imports lag.
    released = parsedate_to_datetime(re.findall(r"(?m)^Date: (.*)", release)[0])
    return f'{_HEADER}snapshot = "{released + timedelta(days=1):%Y%m%dT%H%M%SZ}"\n{tables}'


def _resolve(names: list[str], architecture: str, mirror: str, folder: Path) -> list[tuple[str, str, str]]:
    """Asks an apt that shares no state with the host's what an empty system would have to download."""
    for part in ("lists/partial", "archives/partial", "empty"):
        (folder / part).mkdir(parents=True)
    folder.chmod(0o755)  # under root, apt downloads as another user
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} {_SUITE} main\n")
    options = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Install-Recommends": "false",
        "APT::Update::Error-Mode": "any",
        "Acquire::ForceHash": "SHA256",
        "Acquire::Languages": "none",
        "Dir::Cache": folder,
        "Dir::State": folder,
        "Dir::State::status": folder / "status",
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "empty",
        "Dir::Etc::Preferences": folder / "status",
        "Dir::Etc::PreferencesParts": folder / "empty",
    }
    # The host's proxy settings apply, but not the hooks with which it tends its own lists.
    (folder / "apt.conf").write_text("#clear APT::Update;\n")
    apt = ["apt-get", "-qq", "-c", str(folder / "apt.conf")]
    apt += [f"-o{name}={value}" for name, value in options.items()]
    subprocess.run([*apt, "update"], check=True)
    essential = "?and(?essential,?not(?exact-name(apt)))"  # apt counts itself in, but has no use offline
    return _URI.findall(_output([*apt, "install", "--print-uris", essential, *names]))


def lock_pytest(python: str) -> str:
    command = [find_uv_bin(), "pip", "compile", "--quiet", "--no-config", "--generate-hashes", "--no-header"]
    command += ["--no-annotate", "--refresh", "--python-platform=linux", f"--python-version={python}"]
    return _HEADER + _output([*command, str(PYTEST_LOCK.with_suffix(".in"))])


def _output(command: list[str]) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    if not _KEYRING.exists():
        sys.exit(f"{_KEYRING} is missing. Run this on Debian or Ubuntu, with debian-archive-keyring.")
    if not (found := live_mirrors()):
        sys.exit(f"This host's apt sources name no Debian mirror. Set {MIRROR_VARIABLE} to one.")
    DEBIAN_LOCK.write_text(lock_debian(found[0]))
    PYTEST_LOCK.write_text(lock_pytest(DebianLock.read(DEBIAN_LOCK, "amd64").version("python3")))
    print(f"Renewed {DEBIAN_LOCK} and {PYTEST_LOCK}")


if __name__ == "__main__":
    main()
