"""Starts a run's first pytest command before its tree is loaded, and resumes it unless the tree affects startup.

The process is the real command, with its real arguments, environment and descriptors; `pause_hook` stops it. Pooled
and new containers go through the same sequence, so whether a run was warm decides only how long the process waited.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` would import enum
import os
import select
import sys
import time

from . import cgroup, paths
from .processes import spawn

_PAUSE_TIMEOUT_SECONDS = 30
_MODULE_SUFFIXES = (".py", ".pyc", ".so", ".dist-info", ".egg-info")
_INTERPRETER_PATH_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX")


class PreloadedProcess:
    def __init__(self, words: list[str]) -> None:
        self.output_fd, writer = os.pipe()
        stdin = os.open(os.devnull, os.O_RDONLY)
        self.pid = spawn(words, [stdin, writer, writer])
        os.close(stdin)
        os.close(writer)
        self._requested_names: set[str] = set()

    def wait_until_paused(self, child_signal_fd: int) -> bool:
        """Return False, with the process killed, if it exits, writes output or times out instead of pausing."""
        deadline = time.monotonic() + _PAUSE_TIMEOUT_SECONDS
        status = None
        while status is None:
            timeout = max(0, deadline - time.monotonic())
            if select.select([child_signal_fd, self.output_fd], [], [], timeout)[0] != [child_signal_fd]:
                break
            os.read(child_signal_fd, 4096)
            status = self._poll_status(os.WUNTRACED)
        if status is None or not os.WIFSTOPPED(status):
            self._kill_process()
            return False
        with open(paths.PRELOAD_REPORT, "rb") as report:
            self._requested_names = set(report.read().decode().split())
        return True

    def resume(self) -> bool:
        """Return False, with the process killed, if it has died or would have started differently in this tree."""
        if (
            self._poll_status(0) is not None
            or cgroup.count_oom_kills()
            or not self._requested_names.isdisjoint(_list_importable_names())
            or _environment_refers_to_tree()
        ):
            self._kill_process()
            return False
        os.kill(self.pid, signal.SIGCONT)
        # A process that was killed a moment ago hadn't exited at the poll, and doesn't continue.
        event = os.waitid(os.P_PID, self.pid, os.WCONTINUED | os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if event and (event.si_code, event.si_status) == (os.CLD_KILLED, signal.SIGKILL):
            self._kill_process()
            return False
        return True

    def _poll_status(self, flags: int) -> int | None:
        pid, status = os.waitpid(self.pid, os.WNOHANG | flags)
        return status if pid else None

    def _kill_process(self) -> None:
        os.close(self.output_fd)
        try:
            os.kill(-1, signal.SIGKILL)
            while True:
                os.wait()
        except (ProcessLookupError, ChildProcessError):
            return


def preload_command(words: list[str], child_signal_fd: int) -> PreloadedProcess | None:
    """Start `words` and wait for its pause. /work must be empty, and must be wiped afterwards."""
    if not _is_environment_supported() or not _runs_this_interpreter(words[0]):
        return None
    for root in paths.get_import_roots():
        os.makedirs(root, exist_ok=True)
    os.close(os.open(paths.PRELOAD_REPORT, os.O_CREAT, 0o600))
    try:
        process = PreloadedProcess(words)
        return process if process.wait_until_paused(child_signal_fd) else None
    except OSError:  # the step reports the error when it starts the command itself
        return None
    finally:
        os.unlink(paths.PRELOAD_REPORT)


def _is_environment_supported() -> bool:
    return all(map(_is_in_tree, paths.get_import_roots())) and not any(
        name in _INTERPRETER_PATH_VARIABLES or name.startswith("COV") for name in os.environ
    )


def _runs_this_interpreter(program: str) -> bool:
    """A wrapper script, such as a version manager's shim, could read the tree before it starts Python."""
    for directory in os.get_exec_path():
        if os.access(path := os.path.join(directory, program), os.X_OK):
            try:
                with open(path, "rb") as file:
                    line = file.readline(256)
                return os.path.samefile(line[2:].strip() if line.startswith(b"#!") else path, sys.executable)
            except (OSError, ValueError):
                return False
    return False


def _list_importable_names() -> set[str]:
    """The top-level modules, packages and distributions in the tree's import roots."""
    return {
        name.partition(".")[0].partition("-")[0] if name.endswith(_MODULE_SUFFIXES) else name
        for root in {paths.WORK, *paths.get_import_roots()}
        if os.path.isdir(root)
        for name in os.listdir(root)
    }


def _environment_refers_to_tree() -> bool:
    """Whether a variable such as PATH, LD_LIBRARY_PATH or HOME names an existing path in the tree."""
    return any(
        _is_in_tree(entry) and os.path.lexists(entry or ".")
        for name, value in os.environ.items()
        if name not in ("PWD", paths.ROOTS)
        for entry in value.split(":")
        if entry or name.endswith("PATH")  # in a search path, an empty entry is the current directory
    )


def _is_in_tree(path: str) -> bool:
    return f"{os.path.abspath(path)}/".startswith(f"{paths.WORK}/")
