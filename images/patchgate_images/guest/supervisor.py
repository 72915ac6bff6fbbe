"""PID 1 of a container. It lays out the tree, runs the steps it is sent, and exits when the runner goes."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` would import enum
import marshal
import os
import sys

from . import cgroup, frames
from .preloading import preload_command
from .step import Step, send
from .workspace import Workspace

USER = 1000


def main() -> None:
    child_died = _become_the_user()
    send(frames.json_frame(frames.READY, {**cgroup.read_limits()}))
    workspace = Workspace()
    preloaded = None
    while True:
        kind, payload = frames.read_frame(sys.stdin.buffer.read)
        if kind == frames.QUIT:
            break
        if kind == frames.SETUP:
            setup = marshal.loads(payload)
            os.environ.update(setup["env"])
            preloaded = preload_command(setup["preload"], child_died) if setup["preload"] else None
            send(frames.frame(frames.SETUP_DONE))
        elif kind == frames.STEP:
            Step(marshal.loads(payload), workspace, child_died).run(preloaded)
            preloaded = None
        else:
            workspace.take(kind, payload)
    os._exit(0)


def _become_the_user() -> int:
    """Returns a pipe that is readable whenever a child has died.

    The saved user id stays root's. That keeps steps from tracing this process or changing its limits, and it is
    lost when a step's program starts. As PID 1 it gets no signal from a step unless it has a handler for it.
    """
    os.setgroups([])
    os.setresgid(USER, USER, USER)
    os.setresuid(USER, USER, 0)
    os.umask(0o022)
    os.mkdir("/tmp/home")
    os.chdir("/work")
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return reader
