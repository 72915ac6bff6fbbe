"""Shows on standard error what a running check is doing."""

from __future__ import annotations

import os
import sys
import threading
from typing import TYPE_CHECKING, Self

from patchgate.checks import Log, Phase
from patchgate.cli.log_lines import LogLines
from patchgate.printable import printable

if TYPE_CHECKING:
    from rich.status import Status

_QUIET_SECONDS = 0.5
_DOING = {
    "queued": "waiting for a free slot",
    "patch": "applying the patch",
    "environment": "preparing the image",
    "baseline": "testing without the patch",
    "candidate": "testing with the patch",
    "judge": "judging",
}


class Progress:
    """A quick check shows nothing. A slow one gets a spinner on a terminal, and a line a phase elsewhere."""

    def __init__(self, *, verbose: bool, plain: bool) -> None:
        self._spin = not (verbose or plain) and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._visible = verbose
        self._doing, self._shown = "sending the snapshot", ""
        self._spinner: Status | None = None
        self._lines = LogLines(sys.stderr)
        self._lock = threading.Lock()
        self._timer = threading.Timer(_QUIET_SECONDS, self._appear)

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._spinner:
            self._spinner.stop()
        self._lines.end()

    def show(self, event: Phase | Log) -> None:
        with self._lock:
            if isinstance(event, Phase):
                doing = _DOING.get(event.name, event.name)
                self._doing = printable(f"{doing}: {event.detail}" if event.detail else doing, one_line=True)
                self._draw()
                return
            self._lines.add(event)

    def _appear(self) -> None:
        with self._lock:
            self._visible = True
            self._draw()

    def _draw(self) -> None:
        if not self._visible or self._doing == self._shown:
            return
        self._shown = self._doing
        if not self._spin:
            print(f"patchgate: {self._doing}", file=sys.stderr)
            return
        from rich.console import Console
        from rich.text import Text

        if self._spinner:
            self._spinner.update(Text(self._doing))
        else:
            self._spinner = Console(stderr=True).status(Text(self._doing))
            self._spinner.start()
