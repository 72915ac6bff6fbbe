"""What an operator may choose. `patchgate serve --help` describes each."""

from dataclasses import dataclass
from pathlib import Path

from patchgate_runner.api.address import Address


@dataclass(frozen=True, slots=True)
class Settings:
    """The defaults are the background runner's, whose only caller owns the machine. None follows the host."""

    listen: Address | None = None
    http: Address | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    slots: int | None = None
    memory: int | None = None
    queue: int = 100_000
    max_timeout: float = 7 * 86_400
    disk_budget: int | None = None
    pool_idle: float = 600
    drain: float = 0
    runtime: str | None = None
    temporal: str | None = None
    heartbeat_timeout: float = 20
    idle_seconds: float | None = None
