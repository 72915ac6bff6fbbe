"""Finds the lines of some files that no Python process of a run executes.

A measuring run starts and ends with this module as a step: `watch` takes the files and their changed lines on
standard input, and `report` prints those that didn't run. Between the two, every Python process calls `measure` as
it starts. They meet in a folder and not in a variable, which a test could leave out of a child's environment.
"""

from __future__ import annotations

import atexit
import json
import os
import re
import signal
import sys
import tokenize
from importlib import import_module
from typing import Any

from .paths import COVERAGE, WORK

_WANTED, _RAN = f"{COVERAGE}/wanted", f"{COVERAGE}/ran"
# `pragma: no cover` isn't here, since a patch could excuse itself with it.
_NEVER_RUN = [
    r"^[ \t]*if (\w+\.)?TYPE_CHECKING:",
    r"^[ \t]*\.\.\.[ \t]*$",
]


def measure() -> None:
    coverage = import_module("coverage")

    with open(_WANTED, "rb") as file:
        include = [re.sub(r"[][*?]", "?", f"{WORK}/{path}") for path in json.load(file)]
    tracer = coverage.Coverage(data_file=None, config_file=False, include=include)
    tracer.set_option("run:disable_warnings", ["no-data-collected", "trace-changed", "already-imported"])
    tracer.start()
    # coverage.py lets only the last one started measure, and the repo's own may leave the changed files out.
    coverage.Coverage.start = lambda self: None
    # Tests replace `open` and the like, and don't always put them back.
    open_file, write, close, encode = os.open, os.write, os.close, json.dumps

    def save() -> None:
        data = tracer.get_data()
        if ran := {path: lines for path in data.measured_files() if (lines := data.lines(path))}:
            fd = open_file(_RAN, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            write(fd, encode(ran).encode() + b"\n")
            close(fd)

    def saving_first(leave: Any) -> Any:
        def save_and_leave(*args: Any, **keywords: Any) -> Any:
            # A pool's worker gets SIGTERM while it exits, which must not interrupt the saving.
            signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
            try:
                save()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
                leave(*args, **keywords)

        return save_and_leave

    def terminate(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    # multiprocessing ends its children in these ways, none of which runs exit handlers.
    atexit.register(save)
    signal.signal(signal.SIGTERM, saving_first(terminate))
    for name in ("_exit", "execv", "execve"):
        setattr(os, name, saving_first(getattr(os, name)))


def watch() -> None:
    import_module("coverage")  # if it is missing, this step should fail and not each process
    os.mkdir(COVERAGE)
    with open(_WANTED, "wb") as file:
        file.write(sys.stdin.buffer.read())


def report() -> None:
    coverage = import_module("coverage")

    analyst = coverage.Coverage(data_file=None, config_file=False)
    analyst.set_option("report:exclude_lines", _NEVER_RUN)
    data = analyst.get_data()
    with open(_RAN, "a+b") as file:
        file.seek(0)
        for line in file:
            data.add_lines(json.loads(line))
    with open(_WANTED, "rb") as file:
        wanted = json.load(file)
    found = {}
    for path, changed in wanted.items():
        try:
            _, statements, _, missing, _ = analyst.analysis2(f"{WORK}/{path}")
            starts = _statement_starts(f"{WORK}/{path}")
        except (coverage.CoverageException, SyntaxError, ValueError, OSError, tokenize.TokenError):
            found[path] = [len(changed), changed]  # what this Python can't read, it hasn't run
            continue
        runnable, unrun = set(statements), set(missing)
        counted = [line for line in changed if starts.get(line) in runnable]
        found[path] = [len(counted), [line for line in counted if starts[line] in unrun]]
    print(json.dumps(found))


def _statement_starts(path: str) -> dict[int, int]:
    """Maps each line that has code to the first line of its statement, by which coverage.py knows it."""
    starts, first = {}, 0
    with tokenize.open(path) as file:
        for token in tokenize.generate_tokens(file.readline):
            if token.type == tokenize.NEWLINE:
                first = 0
            elif token.type != tokenize.COMMENT and token.string.strip():
                first = first or token.start[0]
                starts.update(dict.fromkeys(range(token.start[0], token.end[0] + 1), first))
    return starts
