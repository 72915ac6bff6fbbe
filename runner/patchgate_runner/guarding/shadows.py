"""New modules that would be imported in place of the test runner's, a dependency's or the standard library's."""

from __future__ import annotations

import posixpath
import sys
from functools import cached_property

from patchgate.tree import Tree
from patchgate_runner.environment import Image
from patchgate_runner.guarding.path_classifier import PathClassifier
from patchgate_runner.guarding.path_names import has_test_module_name

_IMPORTED_BY_PYTEST = frozenset(
    [
        "pytest",
        "_pytest",
        "pluggy",
        "py",
        "iniconfig",
        "packaging",
        "pygments",
        "colorama",
        "exceptiongroup",
        "tomli",
        "argcomplete",
        "typing_extensions",
        "patchgate_guest",
    ]
)


# The modules that some, but not all, of Python 3.9 to 3.15 have, so that the host's version doesn't matter.
_VERSION_SPECIFIC_MODULES = frozenset(
    [
        *("aifc", "annotationlib", "asynchat", "asyncore", "audioop", "cgi", "cgitb", "chunk", "compression"),
        *(
            "crypt",
            "distutils",
            "imghdr",
            "imp",
            "lib2to3",
            "mailcap",
            "msilib",
            "nis",
            "nntplib",
            "ossaudiodev",
        ),
        *(
            "pipes",
            "profiling",
            "smtpd",
            "sndhdr",
            "spwd",
            "sre_compile",
            "sre_constants",
            "sre_parse",
            "sunau",
        ),
        *("telnetlib", "tomllib", "uu", "xdrlib"),
    ]
)
_STANDARD_MODULES = sys.stdlib_module_names | _VERSION_SPECIFIC_MODULES


class ShadowFinder:
    def __init__(self, snapshot: Tree, classifier: PathClassifier, image: Image) -> None:
        self._snapshot, self._classifier, self._image = snapshot, classifier, image

    def find_shadowed_module(self, path: str) -> str | None:
        """The name of the module that a new file at `path` would be imported in place of."""
        if not path.endswith((".py", ".pyc", ".so")):
            return None
        root, name = _split_module_path(path)
        image, existing = self._image, self._snapshot.files
        stem = posixpath.join(root, name)
        if f"{stem}.py" in existing or f"{stem}/__init__.py" in existing:
            # A package or an extension module takes precedence over a module of the same name.
            return name if self._classifier.is_protected(f"{stem}.py") and f"{stem}.py" in existing else None
        is_test = self._classifier.is_protected(path)
        # Only the working directory and the tests' directories can precede the standard library.
        is_standard = name in _STANDARD_MODULES and (not root or is_test or root not in image.roots)
        is_external = is_standard or name in _IMPORTED_BY_PYTEST or name in image.modules
        if not is_external and not self._is_repo_module(name, root, is_test=is_test):
            return None
        # pytest puts a test's directory on the import path, and Python a script's, unless it is a package.
        is_on_path = root in ("", *image.roots) or (
            f"{root}/__init__.py" not in existing and root in self._test_roots
        )
        return name if is_on_path else None

    def _is_repo_module(self, name: str, root: str, *, is_test: bool) -> bool:
        """Whether `name` is a top-level source module, or a helper in a test directory above `root`."""
        if not is_test or name == "conftest" or has_test_module_name(f"{name}.py"):
            return False
        ancestors = [root.rsplit("/", depth)[0] for depth in range(1, root.count("/") + 1)]
        roots = ["", *self._image.roots, *(each for each in ancestors if each in self._test_roots)]
        paths = (posixpath.join(each, name) + ending for each in roots for ending in (".py", "/__init__.py"))
        return any(path in self._snapshot.files for path in paths)

    @cached_property
    def _test_roots(self) -> set[str]:
        paths = (path for path in self._classifier.protected_paths if path.endswith(".py"))
        return {_get_import_root(path, self._snapshot) for path in paths}


def _split_module_path(path: str) -> tuple[str, str]:
    """The directory that holds the module or package, and its name."""
    directory, filename = posixpath.split(path)
    if directory and filename.startswith("__init__."):
        directory, filename = posixpath.split(directory)
    return directory, filename.partition(".")[0]


def _get_import_root(path: str, snapshot: Tree) -> str:
    while (path := posixpath.dirname(path)) and f"{path}/__init__.py" in snapshot.files:
        pass
    return path
