"""Edits a JSON document in place, so that the rest of its text, and its diff, stay as they were."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

_BETWEEN = re.compile(r"[\s,:\ufeff]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class _Token:
    value: object
    start: int
    end: int


def with_item(text: str, key: str, item: dict[str, object]) -> str:
    """Appends to the list under `key` in the top object, laid out like the item before it."""
    start = _members(text)[key].start
    tokens, _ = _inside(text, start)
    model = text[tokens[-1].start : tokens[-1].end] if tokens else ""
    indent = None
    if nested := re.match(r"\{\s*\n([ \t]*)", model):
        indent = nested[1].removeprefix(_margin(text, tokens[-1].start))
    return _appended(text, start, json.dumps(item, ensure_ascii=False, indent=indent), stride=1)


def with_member(text: str, key: str, value: str) -> str:
    """Sets `key` in the top object."""
    written = json.dumps(value, ensure_ascii=False)
    if old := _members(text).get(key):
        return text[: old.start] + written + text[old.end :]
    return _appended(text, text.index("{"), f"{json.dumps(key, ensure_ascii=False)}: {written}", stride=2)


def _members(text: str) -> dict[object, _Token]:
    tokens, _ = _inside(text, text.index("{"))
    return {key.value: value for key, value in zip(tokens[::2], tokens[1::2], strict=True)}


def _inside(text: str, start: int) -> tuple[list[_Token], int]:
    """The keys and values of the valid list or object that opens at `start`, and where it closes."""
    tokens, at = [], start + 1
    while (gap := _BETWEEN.match(text, at)) and text[(at := gap.end())] not in "]}":
        value, end = _DECODER.raw_decode(text, at)
        tokens.append(_Token(value, at, end))
        at = end
    return tokens, at


def _appended(text: str, start: int, entry: str, stride: int) -> str:
    tokens, close = _inside(text, start)
    newline = "\r\n" if "\r\n" in text else "\n"
    if not tokens:
        outer = _margin(text, start)
        return f"{text[: start + 1]}{newline}{outer}{outer or '  '}{entry}{newline}{outer}{text[close:]}"
    last, end = tokens[-stride].start, tokens[-1].end
    before = text[len(text[:last].rstrip()) : last]
    entry = entry.replace("\n", newline + _margin(text, last))
    return f"{text[:end]},{before or ' '}{entry}{text[end:]}"


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]
