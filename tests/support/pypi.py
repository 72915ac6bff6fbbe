"""Real projects, as PyPI source distributions that are pinned by hash."""

import hashlib
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache" / "sdists"


def unpack_sdist(name, version, sha256, into):
    """Returns the project's root, a new folder inside `into`."""
    archive = CACHE / f"{name}-{version}.tar.gz"
    if not archive.exists() or hashlib.sha256(archive.read_bytes()).hexdigest() != sha256:
        _download(f"{name}=={version} --hash=sha256:{sha256}", name, archive)
    with tarfile.open(archive) as tar:
        # Early 3.11 releases have no filters; the hash vouches for the archive either way.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(into)
        return Path(into, Path(tar.getnames()[0]).parts[0])


def _download(requirement, name, archive):
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        Path(scratch, "wanted.txt").write_text(requirement)
        options = ["--no-deps", "--no-binary", name, "--require-hashes", "-r", "wanted.txt", "--dest", "got"]
        done = subprocess.run(
            [sys.executable, "-m", "pip", "download", *options], cwd=scratch, capture_output=True, text=True
        )
        assert done.returncode == 0, f"pip couldn't download {requirement}:\n{done.stderr}"
        [downloaded] = Path(scratch, "got").iterdir()
        downloaded.replace(archive)
