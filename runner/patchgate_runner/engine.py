"""The connection to the Docker engine, for `sandbox` and `environment`."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import docker
import requests
from docker.errors import DockerException

from patchgate_runner.faults import Cancelled, EngineFault
from patchgate_runner.progress import Progress

_PING_SECONDS = 5
_RESTART_SECONDS = 60


class Engine:
    """Connects on first use, so that a runner starts, and can say what is wrong, without an engine."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._client: docker.APIClient | None = None
        self._silent_since: float | None = None

    @contextmanager
    def api(self) -> Iterator[docker.APIClient]:
        """Turns whatever the engine or the way to it raises inside the block into `EngineFault`."""
        try:
            yield self._connect()
        except (DockerException, requests.RequestException) as error:
            raise EngineFault(f"the Docker engine failed: {error}") from error

    def answers(self) -> bool:
        try:
            with self.api() as api:
                api.get(f"{api.base_url}/_ping", timeout=_PING_SECONDS).raise_for_status()
        except EngineFault:
            self._silent_since = self._silent_since or time.monotonic()
            return False
        self._silent_since = None
        return True

    def outwait_restart(self, progress: Progress) -> None:
        """Waits for an engine that has answered before. The time counts once, however many checks are queued."""
        while self._client and not self.answers():
            if progress.cancelled:
                raise Cancelled
            if time.monotonic() - (self._silent_since or time.monotonic()) > _RESTART_SECONDS:
                return
            progress.phase("environment", "waiting for the Docker engine")
            time.sleep(0.5)

    def _connect(self) -> docker.APIClient:
        with self._lock:
            if self._client is None:
                try:
                    # The first call asks for the version, and must not hold up a runner's start.
                    self._client = docker.from_env(version="auto", timeout=20, max_pool_size=64).api
                    self._client.timeout = 120
                except DockerException as error:
                    raise EngineFault(
                        "no Docker engine answers. Start one, or point DOCKER_HOST at one, and see that "
                        f"`docker info` works for the runner's user ({error})"
                    ) from error
            return self._client
