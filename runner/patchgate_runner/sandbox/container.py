"""One single-use container, from its creation to its removal."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from docker.errors import APIError, ImageNotFound

from patchgate_images.guest import frames
from patchgate_runner.engine import Engine
from patchgate_runner.environment import Image
from patchgate_runner.faults import EngineFault, Fault
from patchgate_runner.gate import Limits
from patchgate_runner.sandbox.channel import Channel

_SUPERVISOR = (
    "import sys; sys.path.append('/opt/patchgate'); from patchgate_guest.supervisor import main; main()"
)
_HOSTNAME = "patchgate"
_CPU_PERIOD = 100_000
_START_SECONDS = 60


class ImageGone(EngineFault):
    """The engine no longer has the image."""


class Unenforced(Fault):
    """The engine took a limit and didn't apply it. Trying again won't help."""

    code = "engine"


@dataclass(frozen=True, slots=True)
class Shape:
    """What is fixed when a container is made."""

    image: Image
    memory: int
    cpus: float
    pids: int
    disk: int

    @classmethod
    def of(cls, image: Image, limits: Limits) -> Shape:
        return cls(image, limits.memory, limits.cpus, limits.pids, limits.disk)


@dataclass(frozen=True, slots=True)
class _Enforced:
    memory: int | None
    pids: int | None
    cpu_quota: int | None


class Container:
    def __init__(self, engine: Engine, shape: Shape, labels: dict[str, str], runtime: str | None) -> None:
        """Returns once the supervisor has shown that the limits hold."""
        self._engine = engine
        with engine.api() as api:
            try:
                self.id: str = api.create_container(**_settings(api, shape, runtime), labels=labels)["Id"]
            except ImageNotFound as error:
                raise ImageGone(f"the engine has lost the image {shape.image.id}") from error
        with contextlib.ExitStack() as undo:
            undo.callback(self.remove)
            with engine.api() as api:
                # Attached before it starts, or the first frames are lost.
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                self.channel = Channel(api.attach_socket(self.id, params=streams))
                undo.callback(self.channel.close)
                api.start(self.id)
            self._demand_limits(shape, runtime)
            undo.pop_all()

    def _demand_limits(self, shape: Shape, runtime: str | None) -> None:
        ready = self.channel.receive(_START_SECONDS, most=4096)
        if ready is None or ready[0] != frames.READY:
            raise EngineFault(f"a container didn't start within {_START_SECONDS} s")
        enforced = msgspec.json.decode(ready[1], type=_Enforced)
        if runtime:
            enforced = self._seen_from_outside(shape)
        for name, found, wanted in (
            ("memory", enforced.memory, shape.memory),
            ("pids", enforced.pids, shape.pids + 1),
            ("cpus", enforced.cpu_quota, _quota(shape)),
        ):
            if found is None or found > wanted:
                raise Unenforced(
                    f"this Docker engine doesn't enforce the `{name}` limit, so no check is run. A rootless engine "
                    "needs cgroup v2 with the cpu, memory and pids controllers delegated to its user"
                )

    def _seen_from_outside(self, shape: Shape) -> _Enforced:
        """Under gVisor or in a VM, the supervisor doesn't see the cgroup that binds it. The engine reads it."""
        with self._engine.api() as api:
            stats: Any = api.stats(self.id, stream=False, one_shot=True)
            quotas = api.info()["CpuCfsQuota"]
        return _Enforced(
            stats["memory_stats"].get("limit") or None,
            stats["pids_stats"].get("limit") or None,
            _quota(shape) if quotas else None,
        )

    def wait_for_setup(self) -> None:
        """Wait until the supervisor has processed SETUP, so that preloading never counts toward a timeout."""
        frame = self.channel.receive(_START_SECONDS, most=4096)
        if frame is None or frame[0] != frames.SETUP_DONE:
            raise EngineFault(f"container {self.id[:12]} didn't finish its setup within {_START_SECONDS} s")

    def is_running(self) -> bool:
        with self._engine.api() as api:
            return bool(api.inspect_container(self.id)["State"]["Status"] == "running")

    def get_cgroup_version(self) -> int:
        with self._engine.api() as api:
            return int(api.info().get("CgroupVersion") or 1)

    def ran_out_of_memory(self) -> bool:
        """Whether the engine has an `oom` event for this container. `oom.py` decides what that proves."""
        with self._engine.api() as api:
            # The engine's clock may differ from this host's, and the event is delivered asynchronously.
            now = int(datetime.fromisoformat(api.info()["SystemTime"]).timestamp())
            events = api.events(
                since=1, until=now + 2, filters={"container": self.id, "event": "oom"}, decode=True
            )
            return any(True for _ in events)

    def remove(self) -> None:
        """By force. A supervisor that is told to quit has its container removed without this."""
        with contextlib.suppress(EngineFault), self._engine.api() as api, contextlib.suppress(APIError):
            api.remove_container(self.id, force=True, v=True)


def _quota(shape: Shape) -> int:
    return max(1000, round(shape.cpus * _CPU_PERIOD))


def _settings(api: Any, shape: Shape, runtime: str | None) -> dict[str, Any]:
    def tmpfs(size: int, mode: str) -> str:
        # Inodes are capped because empty files take kernel memory and no space.
        return f"rw,exec,nosuid,nodev,size={size},nr_inodes={max(1024, size // 2048)},uid=1000,gid=1000,mode={mode}"

    own = shape.image.default_base
    host = api.create_host_config(
        auto_remove=True,
        network_mode="none",
        extra_hosts=None if own else {_HOSTNAME: "127.0.0.1"},
        read_only=True,
        cap_drop=["ALL"],
        cap_add=["SETUID", "SETGID"],
        security_opt=["no-new-privileges"],
        log_config={"type": "none"},
        init=False,
        ipc_mode="none",
        mem_limit=shape.memory,
        memswap_limit=shape.memory,
        cpu_period=_CPU_PERIOD,
        cpu_quota=_quota(shape),
        pids_limit=shape.pids + 1,  # one for the supervisor
        ulimits=[{"Name": "core", "Soft": 0, "Hard": 0}, {"Name": "nofile", "Soft": 8192, "Hard": 8192}],
        tmpfs={
            "/work": tmpfs(shape.disk, "755"),
            "/tmp": tmpfs(shape.disk // 2, "1777"),
            "/dev/shm": tmpfs(shape.disk // 4, "1777"),
        },
        runtime=runtime,
    )
    return {
        "image": shape.image.id,
        "entrypoint": [shape.image.python, "-I", "-S", "-X", "utf8", "-c", _SUPERVISOR],
        "command": [],
        "user": "0:0",
        "working_dir": "/",
        "hostname": _HOSTNAME,
        # With these two, the engine closes the supervisor's input when the runner goes.
        "stdin_open": True,
        "detach": False,
        # It halves the engine's work but leaves /etc/hosts empty, which only our own base makes up for.
        "network_disabled": own,
        "healthcheck": {"test": ["NONE"]},
        "use_config_proxy": False,
        "host_config": host,
    }
