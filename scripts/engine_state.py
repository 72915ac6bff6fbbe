"""Inspects and cleans up the processes and runtime files of the default Docker engine, for scripts/engine.

Usage: engine_state.py is-running | clean-up
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil

DOCKERD_PID_FILE = Path("/var/run/docker.pid")
CONTAINERD_PID_FILE = Path("/var/run/docker/containerd/containerd.pid")
CONTAINERD_CONFIG = Path("/var/run/docker/containerd/containerd.toml")
SYSTEM_CONTAINERD_SOCKET = Path("/run/containerd/containerd.sock")


def find_processes(name: str) -> list[psutil.Process]:
    """Return the live processes called `name`, excluding zombies and those of nested pid namespaces."""
    return [
        process
        for process in psutil.process_iter(["name", "status", "cmdline"], ad_value=None)
        if process.info["name"] == name
        and process.info["status"] != psutil.STATUS_ZOMBIE
        and not is_in_nested_namespace(process.pid)
    ]


def is_in_nested_namespace(pid: int) -> bool:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("NSpid:"):
                return len(line.split()) > 2
    return False


def has_path_option(process: psutil.Process, names: tuple[str, ...], default: Path, expected: Path) -> bool:
    """Return whether the option in `names`, or `default` if the command line lacks it, is the path `expected`."""
    words = [word for argument in process.info["cmdline"] or () for word in argument.split("=", 1)]
    value = next((words[index + 1] for index, word in enumerate(words[:-1]) if word in names), default)
    return os.path.realpath(value) == os.path.realpath(expected)


def is_dockerd_running() -> bool:
    """A dockerd with another pid file, such as one that a test started, is not the default engine."""
    return any(
        has_path_option(process, ("--pidfile", "-p"), DOCKERD_PID_FILE, DOCKERD_PID_FILE)
        for process in find_processes("dockerd")
    )


def clean_up_killed_engine() -> None:
    """Remove the files and the orphaned containerd of a killed engine, which would stop dockerd from starting.

    dockerd trusts a pid file if any process has that pid, even a zombie or an unrelated process. It then
    exits (docker.pid), or waits for that process and kills it (containerd.pid).
    """
    if is_dockerd_running():
        return
    DOCKERD_PID_FILE.unlink(missing_ok=True)
    CONTAINERD_PID_FILE.unlink(missing_ok=True)
    for process in find_processes("containerd"):
        # A containerd that outlived its dockerd holds the database lock, and can't be reused either, because
        # the next dockerd unlinks its socket.
        if has_path_option(process, ("--config", "-c"), Path("/etc/containerd"), CONTAINERD_CONFIG):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    # dockerd starts no containerd of its own if this socket exists.
    with socket.socket(socket.AF_UNIX) as probe, suppress(FileNotFoundError):
        try:
            probe.connect(str(SYSTEM_CONTAINERD_SOCKET))
        except ConnectionRefusedError:
            SYSTEM_CONTAINERD_SOCKET.unlink()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["is-running"]:
            sys.exit(0 if is_dockerd_running() else 1)
        case ["clean-up"]:
            clean_up_killed_engine()
        case _:
            sys.exit(__doc__)
