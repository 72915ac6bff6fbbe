"""The `patchgate` command, and the one place where its failures become messages and exit statuses."""

from __future__ import annotations

import gc
import io
import os
import sys
from typing import NoReturn

from patchgate.errors import InvalidRequest, PatchgateError
from patchgate.printable import printable

_INTERRUPTED = 130
_BROKEN_PIPE = 141


def main() -> NoReturn:
    gc.set_threshold(50_000)  # imports and large results make many objects, and hardly any cycles
    # Python and click both exit with 1 when something goes wrong, and here 1 blames the patch.
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = _complain("interrupted", _INTERRUPTED)
    except BrokenPipeError:
        _drop_output()
        status = _BROKEN_PIPE
    except PatchgateError as error:
        status = _complain(str(error), error.exit_code)
    except OSError as error:
        _drop_output()
        status = _complain(str(error), PatchgateError.exit_code)
    except Exception:
        import traceback

        report = f"this is a bug in Patchgate, and says nothing about the patch.\n{traceback.format_exc()}"
        status = _complain(report, PatchgateError.exit_code)
    gc.freeze()  # or Python would walk them all once more as it exits
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    import click

    from patchgate.cli.verbs import patchgate

    try:
        with patchgate.make_context("patchgate", arguments) as context:
            patchgate.invoke(context)
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.UsageError as error:
        shown = io.StringIO()
        error.show(shown)
        print(printable(shown.getvalue()), end="", file=sys.stderr)
        return InvalidRequest.exit_code
    except click.ClickException as error:
        status = error.exit_code if error.exit_code > 1 else PatchgateError.exit_code
        return _complain(error.format_message(), status)
    return 0


def _complain(message: str, status: int) -> int:
    try:
        print(f"patchgate: {printable(message.rstrip())}", file=sys.stderr, flush=True)
    except OSError:
        _drop_output(2)
    return status


def _drop_output(descriptor: int = 1) -> None:
    """Python flushes once more on exit, and would put a status of its own in place of ours if that failed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
