"""Makes the tree in /work importable, in every Python process. A .pth file imports this module.

The tree goes after the standard library and before installed packages, so that it is the patched copy of a
package that gets tested even when the image holds another.
"""

import os
import sys

WORK = "/work"
ROOTS = "PATCHGATE_IMPORT_ROOTS"
COVERAGE = "/tmp/.patchgate-coverage"
"""Is there only in a run that measures coverage."""
PRELOAD_REPORT = "/tmp/.patchgate-preload"
"""Exists only while the supervisor waits for a preloaded command to pause, before the tree is loaded."""


def get_import_roots() -> list[str]:
    return os.environ.get(ROOTS, f"{WORK}/src:{WORK}").split(":")


def add_import_roots() -> None:
    installed = (i for i, path in enumerate(sys.path) if path.endswith(("site-packages", "dist-packages")))
    index = next(installed, len(sys.path))
    sys.path[index:index] = [root for root in get_import_roots() if os.path.isdir(root)]


# The runner (under another package name) and the supervisor (under -S) import only the definitions.
if __package__ == "patchgate_guest" and not sys.flags.no_site:
    if os.path.isdir(COVERAGE):
        from .covering import measure

        measure()
    add_import_roots()
    if os.path.exists(PRELOAD_REPORT):
        __import__("patchgate_guest.pause_hook").pause_hook.install_hook()
