"""Learns what a golden step's program does with a new input."""

from __future__ import annotations

import time
from collections.abc import Callable

from patchgate.errors import PatchgateError
from patchgate.reports import evidence
from patchgate.results import ProbeOutput, Result, Verdict

_NOT_RUN = (126, 127)


class NotRecorded(PatchgateError):
    """The program's behaviour can't serve as a case."""

    exit_code = 1


def steady_output(run: Callable[[], Result], *, must_succeed: bool, with_stderr: bool) -> ProbeOutput:
    """Runs the program twice, and refuses a crash or any difference."""
    first = _output(run())
    if first.exit_code < 0 or first.exit_code in _NOT_RUN or (must_succeed and first.exit_code):
        code = first.exit_code
        ending = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        rule = ", and a case in a folder must exit with 0" if must_succeed else ""
        raise NotRecorded(_told(f"Nothing was recorded: the program {ending}{rule}.", _text(first.stderr)))
    time.sleep(1)  # a program that prints the time of day must not agree with itself
    second = _output(run())
    seen = [
        ("exit status", b"%d" % first.exit_code, b"%d" % second.exit_code),
        ("output", first.stdout, second.stdout),
        *[("standard error", first.stderr, second.stderr)] * with_stderr,
    ]
    for what, one, other in seen:
        if one != other:
            pairs = zip([*one.split(b"\n"), b"(end)"], [*other.split(b"\n"), b"(end)"], strict=False)
            lines = next((pair for pair in pairs if pair[0] != pair[1]), ())
            message = (
                f"Nothing was recorded: the {what} differs between two runs, so the case would be flaky."
            )
            raise NotRecorded(_told(message, _text(b"\n".join(lines))))
    return first


def _output(result: Result) -> ProbeOutput:
    if result.probe:
        return result.probe
    message = "Nothing was recorded: " + "; ".join(reason.message for reason in result.reasons)
    if result.verdict is Verdict.ERROR:
        raise PatchgateError(message)
    raise NotRecorded(_told(message, "".join(step.log_tail for step in evidence.red_steps(result))))


def _told(message: str, output: str) -> str:
    return "\n    ".join([message, *evidence.excerpt(output, head=5, tail=15)])


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
