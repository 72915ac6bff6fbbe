"""The runner's log: one JSON object a line, or plain lines on a terminal."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_check: ContextVar[str | None] = ContextVar("check", default=None)
_FIELDS = ("owner", "verdict", "reasons", "seconds")


@contextmanager
def about(check_id: str) -> Iterator[None]:
    """All that is logged inside the block carries the check's id."""
    token = _check.set(check_id)
    try:
        yield
    finally:
        _check.reset(token)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(plain=sys.stderr.isatty()))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


class _Lines(logging.Formatter):
    def __init__(self, plain: bool) -> None:
        super().__init__()
        self._plain = plain

    def format(self, record: logging.LogRecord) -> str:
        head = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        given = {"check": _check.get()} | {name: getattr(record, name, None) for name in _FIELDS}
        fields = {name: value for name, value in given.items() if value is not None}
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        if not self._plain:
            return json.dumps(head | fields | trace)
        line = " ".join([*head.values(), *(f"{name}={value}" for name, value in fields.items())])
        return "\n".join([line, *trace.values()])
