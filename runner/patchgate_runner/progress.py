"""How a running check tells its watchers what it is doing, and learns that it is no longer wanted."""

from typing import Protocol


class Progress(Protocol):
    """Its methods may be called from several threads, and must not block."""

    @property
    def cancelled(self) -> bool:
        """Whatever waits for long polls this, and raises `Cancelled`."""

    def phase(self, name: str, detail: str = "") -> None: ...

    def log(self, side: str, step: str, data: bytes) -> None: ...


class Unwatched:
    """For work that no check waits for."""

    cancelled = False

    def phase(self, name: str, detail: str = "") -> None:
        pass

    def log(self, side: str, step: str, data: bytes) -> None:
        pass
