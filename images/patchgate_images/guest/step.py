"""Runs one step under its limits, and tells the runner what came of it."""

from __future__ import annotations

import os
import select
import time

from . import cgroup, frames
from .processes import Reaper, spawn_command
from .reports import Reports
from .workspace import Workspace, fingerprints, report_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .preloading import PreloadedProcess

_TICK = 0.05
"""How often the limits are looked at and output is passed on."""
_LULL = 0.003
_TRICKLE = 8 << 10
"""After fewer bytes than this, the step is left alone for a lull: waking us for each test would slow it down."""


def send(data: bytes | bytearray, fd: int = 1) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


class Step:
    def __init__(self, order: dict[str, Any], workspace: Workspace, child_died: int) -> None:
        self._order = order
        self._workspace = workspace
        self._child_died = child_died
        self._started = time.monotonic()
        self._next_tick = self._started + _TICK
        self._reaper = Reaper()
        self._reports = Reports(order["pytest"])
        self._log = bytearray()
        self._unsent = bytearray()
        self._output = 0
        self._limit = ""
        self._cgroup = cgroup.LimitMonitor()

    def run(self, preloaded: PreloadedProcess | None) -> None:
        """`preloaded` is this step's command, if it has already been started and paused."""
        watched = self._order["watched"]
        before = fingerprints(watched)
        if self._workspace.full():
            self._limit, exit_code = "disk", 1
        elif self._order["cases"] is None:
            exit_code = self._run_command(preloaded)
        else:
            exit_code = self._run_cases()
        self._look_at_limits()
        self._reports.close()
        end: dict[str, object] = {
            "exit_code": exit_code,
            "limit": self._limit,
            "wall_seconds": time.monotonic() - self._started,
            "cpu_seconds": self._reaper.cpu_seconds,
            "peak_memory_bytes": self._reaper.peak_memory_bytes,
            "output": self._output,
            "altered": [at for at, now in enumerate(fingerprints(watched)) if now != before[at]],
        }
        self._flush(frames.json_frame(frames.END, end))
        if self._limit == "memory":
            send(frames.json_frame(frames.OOM_KILL, {"cause": self._cgroup.get_oom_cause()}))

    def _run_command(self, preloaded: PreloadedProcess | None) -> int:
        junit = self._order["junit"]
        for stale in report_files(junit) if junit else ():
            os.unlink(stale)
        if preloaded and preloaded.resume():
            pid, output = preloaded.pid, preloaded.output_fd
        else:
            output, writer = os.pipe()
            nothing = os.open(os.devnull, os.O_RDONLY)
            pid = self._spawn([], [nothing, writer, writer])
        exit_code = self._watch(pid, {output: self._log}, float("inf"))
        for path in report_files(junit) if junit else ():
            self._send_junit(path)
        return exit_code

    def _send_junit(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                content = file.read(max(0, frames.MAX_REPORT + 1 - self._reports.size))
        except PermissionError:
            content = b""
        self._reports.size += len(content)
        if self._reports.size <= frames.MAX_REPORT:
            self._unsent += frames.frame(frames.JUNIT, content)

    def _run_cases(self) -> int:
        for args, content in self._order["cases"]:
            stdin = os.memfd_create("stdin")
            os.pwrite(stdin, content, 0)
            out, err = os.pipe(), os.pipe()
            stdout, stderr = bytearray(), bytearray()
            pid = self._spawn(args, [stdin, out[1], err[1]])
            deadline = time.monotonic() + self._order["case_timeout"]
            exit_code = self._watch(pid, {out[0]: stdout, err[0]: stderr}, deadline)
            if exit_code:
                self._look_at_limits()
            if self._limit:
                self._log += stdout + stderr
                return exit_code
            header = frames.CASE_HEADER.pack(exit_code, len(stdout))
            self._unsent += frames.frame(frames.CASE, header + stdout + stderr)
        return 0

    def _spawn(self, args: list[str], fds: list[int]) -> int:
        pid = spawn_command(self._order["command"], self._order["words"], args, fds)
        for fd in set(fds):
            os.close(fd)
        return pid

    def _watch(self, pid: int, pipes: dict[int, bytearray], case_deadline: float) -> int:
        """Waits for the process and not for its pipes, which a background child may hold open."""
        deadline = self._started + self._order["timeout"]
        while not self._limit:
            now = time.monotonic()
            if now >= min(deadline, case_deadline):
                self._limit = "timeout" if now >= deadline else "case_timeout"
            elif now >= self._next_tick:
                self._next_tick = now + _TICK
                self._look_at_limits()
                self._flush()
            else:
                heard = self._output + self._reports.size
                ready = self._read(pipes, self._next_tick - now)
                if 0 < self._output + self._reports.size - heard < _TRICKLE and self._child_died not in ready:
                    select.select([0, self._child_died, self._reports.fds()[0]], [], [], _LULL)
                if self._child_died in ready and self._reaper.exit_code(pid) is not None:
                    break
        exit_code = self._reaper.kill_all(pid)
        while self._read(pipes, 0):
            pass
        for fd in pipes:  # still open only if a descriptor is in flight on a socket
            os.close(fd)
        return exit_code

    def _read(self, pipes: dict[int, bytearray], seconds: float) -> list[int]:
        ready = select.select([0, self._child_died, *pipes, *self._reports.fds()], [], [], seconds)[0]
        for fd in ready:
            if fd == 0:  # the runner says nothing during a step, unless it quits or dies
                os._exit(0)
            elif fd == self._child_died:
                os.read(fd, 4096)
            elif fd not in pipes:
                self._reports.read(fd)
            elif data := os.read(fd, 1 << 16):
                pipes[fd] += data[: max(0, self._order["output"] - self._output)]
                self._output += len(data)
            else:
                del pipes[fd]
                os.close(fd)
        if self._output > self._order["output"] or self._reports.size > frames.MAX_REPORT:
            self._limit = self._limit or "output"
        return ready

    def _look_at_limits(self) -> None:
        if self._reports.captured() > self._order["output"] or self._reports.size > frames.MAX_REPORT:
            self._limit = self._limit or "output"
        self._limit = (
            self._limit or self._cgroup.get_exceeded_limit() or ("disk" if self._workspace.full() else "")
        )

    def _flush(self, last: bytes = b"") -> None:
        for kind, pending in ((frames.LOG, self._log), (frames.REPORT, self._reports.lines)):
            if pending:
                self._unsent += frames.frame(kind, bytes(pending))
                pending.clear()
        send(self._unsent + last)
        self._unsent.clear()
