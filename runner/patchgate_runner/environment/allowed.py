"""What the operator lets a request choose."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from urllib.parse import unquote

BASES_VARIABLE = "PATCHGATE_BASE_IMAGES"
URLS_VARIABLE = "PATCHGATE_ALLOWED_URLS"


def base_allowed(name: str) -> bool:
    if BASES_VARIABLE not in os.environ:  # no slash, since python:5000/x is an image on a host called python
        return name.startswith(("python:", "python@")) and "/" not in name
    return any(fnmatchcase(name, pattern) for pattern in _listed(BASES_VARIABLE))


def url_allowed(url: str) -> bool:
    plain = unquote(url)
    # uv would put the runner's own variables in place of ${NAME}.
    if ".." in plain or any(sign in "$\\" or sign.isspace() for sign in plain):
        return False
    return any(f"{url}/".startswith(prefix.rstrip("/") + "/") for prefix in _listed(URLS_VARIABLE))


def _listed(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()
