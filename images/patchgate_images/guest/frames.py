"""What the runner and the supervisor say to each other: a kind, a length and that many bytes."""

from __future__ import annotations

import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

HEADER = struct.Struct("!cI")

# To the supervisor. Its orders are marshalled, since importing json would take most of its start-up.
SETUP = b"E"  # the steps' environment, and the command to preload, if any
WIPE = b"0"  # empty the work folder
WRITE = b"W"  # FILE_HEADER, the path, a zero byte and the first piece of the content
APPEND = b"A"  # a further piece of the file last written
DELETE = b"D"  # a path
STEP = b"S"  # a step to run
QUIT = b"Q"

FILE_HEADER = struct.Struct("!II")  # git's mode, modification time

# From the supervisor.
READY = b"r"  # JSON: the limits that its cgroup really has
SETUP_DONE = b"s"  # the preloaded command has paused, or there is none
LOG = b"l"  # a step's output
REPORT = b"t"  # whole lines from the pytest plug-in
CASE = b"c"  # CASE_HEADER, then a golden case's stdout and stderr
JUNIT = b"j"  # the step's JUnit report
END = b"e"  # JSON: how the step ended
OOM_KILL = b"o"  # JSON, after an END whose limit is "memory": what the cgroup shows of the cause

CASE_HEADER = struct.Struct("!iI")  # exit status, length of stdout

MAX_REPORT = 64 << 20
"""The most that a step may report of its tests, by the plug-in or as JUnit XML."""

REPORT_SOCKET = "\0patchgate-report"
"""Abstract, so that there is no file for a patch to ship or replace."""


def json_frame(kind: bytes, facts: dict[str, object]) -> bytes:
    """For numbers, None, words, and lists of numbers."""
    return frame(kind, repr(facts).replace("'", '"').replace("None", "null").encode())


def read_frame(read: Callable[[int], bytes]) -> tuple[bytes, bytes]:
    """The end of the input reads as QUIT."""
    header = read(HEADER.size)
    kind, length = HEADER.unpack(header) if len(header) == HEADER.size else (QUIT, 0)
    payload = read(length)
    return kind if len(payload) == length else QUIT, payload


def frame(kind: bytes, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload
