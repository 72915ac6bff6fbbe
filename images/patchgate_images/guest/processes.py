"""Starts a step's processes, and ends them all."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` would import enum
import os

_DEFAULT_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ)


def spawn(argv: list[str], fds: list[int]) -> int:
    """Starts `argv` with `fds` as its descriptors 0, 1, 2 and so on."""
    pid = os.posix_spawnp(
        argv[0],
        argv,
        os.environb,
        file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(fds)],
        setsid=True,
        setsigdef=_DEFAULT_SIGNALS,
    )
    try:
        # When memory runs out, the kernel should pick a step and not the supervisor.
        with open(f"/proc/{pid}/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")
    except OSError:  # it has ended already
        pass
    return pid


def spawn_command(command: str, words: list[str], args: list[str], fds: list[int]) -> int:
    """`words` is the command split up, where it needs no shell."""
    if words:
        try:
            return spawn(words + args, fds)
        except OSError:  # a shell built-in, or an error that the shell reports in the usual way
            pass
    return spawn(["/bin/sh", "-c", command + ' "$@"' if args else command, "sh", *args], fds)


class Reaper:
    """Collects a step's processes as they die, orphans too, and adds up what they used."""

    def __init__(self) -> None:
        self.cpu_seconds = 0.0
        self.peak_memory_bytes = 0
        self._exits: dict[int, int] = {}

    def exit_code(self, pid: int) -> int | None:
        while self._reap(os.WNOHANG, pid):
            pass
        return self._exits.get(pid)

    def kill_all(self, pid: int) -> int:
        """Returns the exit code of `pid` once nothing but the supervisor is left."""
        try:
            os.kill(-1, signal.SIGKILL)
        except ProcessLookupError:
            return self._exits.pop(pid)
        while self._reap(0, pid):
            pass
        return self._exits.pop(pid)

    def _reap(self, flags: int, wanted: int) -> bool:
        try:
            pid, status, usage = os.wait4(-1, flags)
        except ChildProcessError:
            return False
        if pid:
            self.cpu_seconds += usage.ru_utime + usage.ru_stime
            self.peak_memory_bytes = max(self.peak_memory_bytes, usage.ru_maxrss * 1024)
            if pid == wanted:
                self._exits.setdefault(pid, os.waitstatus_to_exitcode(status))
        return bool(pid)
