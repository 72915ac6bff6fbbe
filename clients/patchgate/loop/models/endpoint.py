"""An OpenAI-compatible endpoint, through the official SDK."""

from __future__ import annotations

import asyncio
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import openai

from patchgate.loop.models.model import Conversation, NoReply, Reply, Trouble


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str = field(repr=False)
    key: str = field(repr=False)
    model: str
    temperature: float | None
    max_tokens: int | None

    @property
    def name(self) -> str:
        return f"{self.model} at {urlsplit(self.base_url).netloc.rpartition('@')[2]}"

    def ask(self, conversation: Conversation, seconds: float) -> Reply:
        try:
            # The SDK's own timeout starts again with each byte, and some proxies send spaces while they wait.
            return self._reply(asyncio.run(asyncio.wait_for(self._post(conversation), seconds)))
        except TimeoutError:
            raise NoReply(f"no reply within {seconds:.3g} s", Trouble.PASSING) from None
        except openai.APIStatusError as error:
            message = f"HTTP {error.status_code}: {self._quoted(error.response.text)}"
            raise NoReply(message, _trouble(error), _retry_after(error.response.headers)) from None
        except openai.APIError as error:
            raise NoReply(self._quoted(f"{error} {error.__cause__ or ''}"), Trouble.PASSING) from None

    async def _post(self, conversation: Conversation) -> Any:
        with _no_openai_settings():
            # A local server needs no key, but the SDK insists on one.
            sdk = openai.AsyncOpenAI(
                base_url=self.base_url, api_key=self.key or "none", max_retries=0, timeout=None
            )
        messages: list[Any] = [{"role": role, "content": text} for role, text in conversation]
        async with sdk:
            response = await sdk.chat.completions.with_raw_response.create(
                model=self.model,
                messages=messages,
                temperature=openai.omit if self.temperature is None else self.temperature,
                max_tokens=self.max_tokens or openai.omit,
            )
            return response.http_response

    def _reply(self, response: Any) -> Reply:
        """Gateways answer 200 with an error or a web page, and the SDK checks no shapes."""
        try:
            body = response.json()
            choice = body["choices"][0]
            text = (choice["message"].get("content") or "").encode(errors="replace").decode()
            ending = choice.get("finish_reason")
            usage = body.get("usage") or {}
            counts: list[Any] = [usage.get("prompt_tokens"), usage.get("completion_tokens")]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise NoReply(f"not a chat completion: {self._quoted(response.text)}", Trouble.PASSING) from None
        if ending == "error":
            raise NoReply("it failed in the middle of its reply", Trouble.PASSING)
        # Servers that don't count often fill in zeros.
        counted = all(type(count) is int for count in counts) and counts[0] > 0 and counts[1] >= bool(text)
        return Reply(
            text,
            self.name,
            str(body["model"]) if body.get("model") else None,
            prompt_tokens=counts[0] if counted else None,
            completion_tokens=counts[1] if counted else None,
            usage_withheld=not counted,
            cut_off=ending in ("length", "max_tokens", "model_length", "content_filter"),
        )

    def _quoted(self, text: str) -> str:
        return " ".join((text.replace(self.key, "[key]") if self.key else text).split())[:300]


@contextmanager
def _no_openai_settings() -> Iterator[None]:
    """The SDK would send OpenAI's organization and custom headers, which may hold keys, to any endpoint."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _trouble(error: openai.APIStatusError) -> Trouble:
    if error.status_code in (400, 413, 422):
        return Trouble.THIS_PROMPT
    passing = error.status_code in (408, 409, 429) or error.status_code >= 500
    return Trouble.PASSING if passing and error.code != "insufficient_quota" else Trouble.LASTING


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(value)) if math.isfinite(float(value)) else None
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
