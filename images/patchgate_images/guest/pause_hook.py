"""Stops a preloaded pytest process just before it parses its arguments, which is its first read of the tree.

This runs inside the step's own process, while /work is still empty. It imports nothing that `site` hasn't, and it
removes itself before the process continues. `preloading` is the supervisor's side.
"""

import os
import sys

from . import paths

_KNOWN_STARTUP_FILES = (
    "patchgate.pth",
    "distutils-precedence.pth",
    "-nspkg.pth",
    # These do nothing without a COV* variable, which disables preloading.
    "a1_coverage.pth",
    "pytest-cov.pth",
)
"""Suffixes of the site directory's startup files that are known not to read the tree."""


def install_hook() -> None:
    for directory in filter(os.path.isdir, sys.modules["site"].getsitepackages()):
        for name in os.listdir(directory):
            if name.endswith((".pth", ".start")) and not name.endswith(_KNOWN_STARTUP_FILES):
                _abort_preloading()
    sys.meta_path.insert(0, _PauseHook())


def _abort_preloading() -> None:
    """Exit, so that the supervisor starts the command again once the tree is loaded."""
    os._exit(1)


class _PauseHook:
    """A finder that records imports and finds nothing, and a descriptor that replaces `Config.parse`.

    Unlike a wrapper function, a descriptor has left the stack by the time that `parse` runs.
    """

    def __init__(self) -> None:
        self._requested_names: set[str] = set()
        self._parse: object = None

    def find_spec(self, name: str, *_: object) -> None:
        self._requested_names.add(name.partition(".")[0])
        if "sitecustomize" in sys.modules or "usercustomize" in sys.modules:
            _abort_preloading()
        if self._parse is None and (
            config_class := getattr(sys.modules.get("_pytest.config"), "Config", None)
        ):
            self._parse = config_class.parse
            config_class.parse = self

    def __get__(self, config: object, config_class: type) -> object:
        # pluggy also reads the attribute, when it scans the config for hook implementations.
        if sys._getframe(1).f_code.co_name == "pytest_cmdline_parse":
            config_class.parse = self._parse  # type: ignore[attr-defined]
            sys.meta_path.remove(self)
            del sys.modules[__name__], sys.modules["patchgate_guest"].pause_hook
            self._pause_process()
            _refresh_import_roots()
        return self._parse.__get__(config, config_class)  # type: ignore[attr-defined]

    def _pause_process(self) -> None:
        with open(paths.PRELOAD_REPORT, "wb", buffering=0) as report:
            report.write(" ".join(self._requested_names).encode())
        os.kill(os.getpid(), sys.modules["_signal"].SIGSTOP)


def _refresh_import_roots() -> None:
    """Every root was an empty directory at startup. Drop those that the tree lacks, and the others' listings."""
    for root in (*paths.get_import_roots(), paths.WORK):
        if not os.path.isdir(root):
            sys.path.remove(root)
            sys.path_importer_cache.pop(root, None)
        elif finder := sys.path_importer_cache.get(root):
            finder.invalidate_caches()  # type: ignore[attr-defined]
