"""Decodes the content of Python string literals, so that equal values compare equal however they are written."""

from __future__ import annotations

import re
import unicodedata

_COMMON_ESCAPES = r"""[\n\\'"abfnrtv]|[0-7]{1,3}|x[0-9a-fA-F]{2}"""
_BYTES_ESCAPE = re.compile(rf"\\({_COMMON_ESCAPES})")
_TEXT_ESCAPE = re.compile(rf"\\({_COMMON_ESCAPES}|u[0-9a-fA-F]{{4}}|U[0-9a-fA-F]{{8}}|N\{{[^}}]{{1,100}}\}})")
_SIMPLE_ESCAPES = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}


def decode_string_content(content: str, prefix: str) -> str:
    """`content` excludes the quotes and any interpolation. `prefix` is in lower case, such as "rb"."""
    if "f" in prefix or "t" in prefix:
        content = content.replace("{{", "{").replace("}}", "}")
    if "r" in prefix:
        return content
    return (_BYTES_ESCAPE if "b" in prefix else _TEXT_ESCAPE).sub(_decode_escape, content)


def _decode_escape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape in _SIMPLE_ESCAPES:
        return _SIMPLE_ESCAPES[escape]
    try:
        if escape[0] == "N":
            return unicodedata.lookup(escape[2:-1])
        return chr(int(escape, 8) if escape[0].isdigit() else int(escape[1:], 16))
    except (KeyError, ValueError, OverflowError):
        return match[0]
