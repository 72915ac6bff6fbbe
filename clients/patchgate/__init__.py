"""The Python client of Patchgate. Names are imported on first use, since start-up is part of every check."""

from importlib import import_module
from typing import TYPE_CHECKING

from patchgate.version import __version__ as __version__

if TYPE_CHECKING:
    from patchgate.async_client import AsyncClient as AsyncClient
    from patchgate.checks import *  # noqa: F403
    from patchgate.client import Client as Client
    from patchgate.errors import *  # noqa: F403
    from patchgate.manifest import Manifest as Manifest
    from patchgate.patch import Diff as Diff
    from patchgate.results import *  # noqa: F403
    from patchgate.secrecy import is_secret as is_secret
    from patchgate.snapshots import Snapshot as Snapshot
else:
    _MODULES = {
        name: module
        for module, names in {
            "async_client": "AsyncClient",
            "checks": "Check Log Options Phase Probe State",
            "client": "Client",
            "errors": "CheckCancelled InvalidRequest MissingBlobs NotFound PatchgateError ServerError "
            "SnapshotChanged SnapshotError Unauthenticated Unavailable",
            "manifest": "Manifest",
            "patch": "Diff",
            "results": "FileCoverage Outcome PhaseTime ProbeOutput Reason Result Risk RiskLevel StepResult "
            "TestResult Verdict",
            "secrecy": "is_secret",
            "snapshots": "Snapshot",
        }.items()
        for name in names.split()
    }
    __all__ = list(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"patchgate.{_MODULES[name]}"), name)

    def __dir__():
        return [*globals(), *__all__]
