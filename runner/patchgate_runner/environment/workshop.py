"""The container in which an image is built, and the engine's calls for images."""

from __future__ import annotations

import json
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import datetime
from http import HTTPStatus
from typing import IO, Any

import docker
from docker.errors import APIError, NotFound
from docker.types import LogConfig

from patchgate_runner.faults import EngineFault, EnvironmentFault

_PATH = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"  # not /usr/local, where wheels put their programs
_LONGEST_START = 120
_LONGEST_BUILD = 30 * 60
_LARGEST_ANSWER = 512 << 20
_LOG_TAIL = 2000
_CONFINED = {
    "cap_drop": ["ALL"],
    "mem_limit": "4g",
    "memswap_limit": "4g",
    "cpu_period": 100_000,
    "cpu_quota": 200_000,
    "pids_limit": 512,
    # The only folders that anyone but root can write in.
    "tmpfs": dict.fromkeys(("/tmp", "/var/tmp", "/run/lock"), "rw,exec,size=2g,mode=1777"),
}


class BuildFailed(Exception):
    """Code that isn't ours failed in a confined workshop. The message ends with its last output."""


class Workshop:
    """A running container with no network."""

    def __init__(self, api: docker.APIClient, container: str) -> None:
        self._api = api
        self._container = container
        self._killed = False

    def unpack(self, tar: IO[bytes]) -> None:
        tar.seek(0)
        _call(self._api, "PUT", f"containers/{self._container}/archive", {"path": "/"}, data=tar)

    def run(self, *command: str) -> str:
        execution = self._api.exec_create(self._container, list(command), environment=[_PATH], workdir="/")[
            "Id"
        ]
        out, errors = self._api.exec_start(execution, demux=True)
        if (status := self._api.exec_inspect(execution)["ExitCode"]) != 0:
            tail = ((out or b"")[-1500:] + (errors or b"")[-1500:]).decode(errors="replace")
            raise EnvironmentFault(f"a step of the image's build ended with status {status}:\n{tail}")
        return (out or b"").decode(errors="replace")

    def run_untrusted(self, *command: str) -> bytes:
        """As a user who can't change the image, with the image's own PATH, and for a limited time."""
        variables = {"HOME": "/tmp", "LANG": "C.UTF-8", "TZ": "UTC", "PYTHONHASHSEED": "0"}
        execution = self._api.exec_create(
            self._container, list(command), user="1000:1000", environment=variables, workdir="/"
        )["Id"]
        answer, log = bytearray(), b""
        deadline = threading.Timer(_LONGEST_BUILD, self._kill)
        deadline.daemon = True
        deadline.start()
        try:
            for out, errors in self._api.exec_start(execution, stream=True, demux=True):
                answer += out or b""
                log = (log + (errors or b""))[-_LOG_TAIL:]
                if len(answer) > _LARGEST_ANSWER:
                    raise BuildFailed(f"the build made over {_LARGEST_ANSWER >> 20} MiB")
            if self._killed:
                raise BuildFailed(f"the build took over {_LONGEST_BUILD // 60} minutes")
        finally:
            deadline.cancel()
        status = self._api.exec_inspect(execution)["ExitCode"]
        if status != 0 and not self._api.inspect_container(self._container)["State"]["Running"]:
            raise EngineFault("a build's container was stopped from outside")
        if status != 0:
            raise BuildFailed(
                f"the build ended with status {status}:\n{log.decode(errors='replace').strip()}"
            )
        return bytes(answer)

    def _kill(self) -> None:
        self._killed = True
        with suppress(APIError):
            self._api.kill(self._container)

    def commit(self, name: str, config: Mapping[str, Any]) -> None:
        """Publishes what changed as one more layer."""
        repository, _, tag = name.rpartition(":")
        query = {"container": self._container, "repo": repository, "tag": tag}
        _call(self._api, "POST", "commit", query, json=config)

    def flatten(self, name: str) -> None:
        """Publishes the files as an image of one layer."""
        import_image(self._api, self._api.export(self._container), name)


def confined(api: docker.APIClient, image: str, runtime: str | None) -> AbstractContextManager[Workshop]:
    """For `run_untrusted`. It is never made into an image."""
    return workshop(api, image, uuid.uuid4().hex, runtime=runtime, **_CONFINED)


@contextmanager
def workshop(api: docker.APIClient, image: str, key: str, **limits: Any) -> Iterator[Workshop]:
    """Waits until nobody who uses this engine has a workshop for `key`: the container's name is the lock."""
    container = _create(api, image, f"patchgate-build-{key}", limits)
    try:
        # The container only reads its input, so it goes when this process does, however that ends.
        with _attach_stdin(api, container):
            api.start(container)
            yield Workshop(api, container)
    finally:
        with suppress(APIError):
            api.remove_container(container, force=True, v=True)


@contextmanager
def _attach_stdin(api: docker.APIClient, container: str) -> Iterator[None]:
    with closing(api.attach_socket(container, {"stdin": 1, "stream": 1})) as attached:
        try:
            yield
        finally:
            # If the socket closes first, the finalizer of docker-py's HTTP response prints a ValueError.
            if (response := getattr(attached, "_response", None)) is not None:
                with suppress(OSError):
                    response.close()


def _create(api: docker.APIClient, image: str, name: str, limits: Mapping[str, Any]) -> str:
    host = api.create_host_config(
        network_mode="none",
        auto_remove=True,
        security_opt=["no-new-privileges"],
        log_config=LogConfig(type="none"),
        **limits,
    )
    # Not create_container, which would put the host's proxy settings, passwords too, into the image.
    config = api.create_container_config(
        image, ["/bin/cat"], stdin_open=True, detach=False, host_config=host, entrypoint=[""], user="0:0"
    )
    while True:
        try:
            return str(api.create_container_from_config(config, name)["Id"])  # type: ignore[no-untyped-call]
        except APIError as error:
            if error.status_code != HTTPStatus.CONFLICT:
                raise
        with suppress(NotFound):
            other = api.inspect_container(name)
            age = time.time() - datetime.fromisoformat(other["Created"]).timestamp()
            if not other["State"]["Running"] and age > _LONGEST_START:
                api.remove_container(other["Id"], force=True)  # its owner died before starting it
        time.sleep(0.2)


def inspect_image(api: docker.APIClient, name: str) -> dict[str, Any]:
    return dict(api.inspect_image(name))  # type: ignore[no-untyped-call]


def import_image(api: docker.APIClient, tar: IO[bytes] | Iterator[bytes], name: str = "") -> str:
    repository, _, tag = name.partition(":")
    answer = _call(api, "POST", "images/create", {"fromSrc": "-", "repo": repository, "tag": tag}, data=tar)
    last = json.loads(answer.splitlines()[-1])
    if "error" in last:
        raise EngineFault(f"the Docker engine couldn't import an image: {last['error']}")
    return str(last["status"])


def _call(api: docker.APIClient, method: str, path: str, query: Mapping[str, str], **body: Any) -> str:
    """docker-py gives these calls its usual timeout, which a large image on a slow disk exceeds."""
    url = f"{api.base_url}/v{api.api_version}/{path}"
    response = api.request(method, url, params=query, timeout=3600, **body)
    if not response.ok:
        raise EngineFault(f"the Docker engine failed to build an image: {response.text.strip()}")
    return response.text
