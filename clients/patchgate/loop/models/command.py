"""A shell command that reads a prompt and prints a patch."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from patchgate.loop.models.model import Conversation, NoReply, Reply, Trouble

_LONGEST_REPLY = 16 << 20
_NOT_RUNNABLE = (126, 127)


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    line: str = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)

    def ask(self, conversation: Conversation, seconds: float) -> Reply:
        parts = (
            f"Your last reply:\n\n{text}" if role == "assistant" else text for role, text in conversation
        )
        # Files, not pipes, which a child that the command leaves behind would hold open.
        with tempfile.TemporaryFile() as prompt, tempfile.TemporaryFile() as output:
            prompt.write("\n\n".join(parts).encode(errors="surrogateescape"))
            prompt.seek(0)
            with subprocess.Popen(
                self.line,
                shell=True,
                stdin=prompt,
                stdout=output,
                env=self.environment,
                start_new_session=True,
            ) as process:
                try:
                    status = process.wait(seconds)
                except subprocess.TimeoutExpired:
                    raise NoReply(f"no reply within {seconds:.3g} s", Trouble.PASSING) from None
                finally:
                    if process.returncode is None:
                        with suppress(ProcessLookupError):
                            os.killpg(process.pid, signal.SIGKILL)
            if status:
                trouble = Trouble.LASTING if status in _NOT_RUNNABLE else Trouble.PASSING
                raise NoReply(f"it exited with status {status}", trouble)
            output.seek(0)
            text = output.read(_LONGEST_REPLY).decode(errors="surrogateescape")
            return Reply(text, self.name, self.name, cut_off=bool(output.read(1)))
