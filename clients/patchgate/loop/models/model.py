"""What every kind of model offers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, Protocol

Conversation = Sequence[tuple[Literal["user", "assistant"], str]]


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    source: str
    """The `name` of the Model that was asked."""
    model_returned: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    usage_withheld: bool = False
    """An endpoint should have counted the tokens and didn't. A command isn't expected to."""
    cut_off: bool = False


class Trouble(Enum):
    PASSING = auto()
    LASTING = auto()
    THIS_PROMPT = auto()


class NoReply(Exception):
    def __init__(self, message: str, trouble: Trouble, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.trouble = trouble
        self.retry_after = retry_after


class Model(Protocol):
    @property
    def name(self) -> str:
        """Safe to print and to store."""

    def ask(self, conversation: Conversation, seconds: float) -> Reply:
        """Tries once, for `seconds` in all. Raises NoReply."""
