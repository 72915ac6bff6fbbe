"""Where the inputs that come with Patchgate lie."""

from pathlib import Path

import patchgate_images

_ROOT = Path(patchgate_images.__file__).parent

DEBIAN_LOCK = _ROOT / "locks" / "debian.toml"
PYTEST_LOCK = _ROOT / "locks" / "pytest.txt"
SETUP = _ROOT / "setup"
GUEST = _ROOT / "guest"
