"""Makes untrusted text safe to show on a terminal."""

import re

# C0 and C1 controls, line and paragraph separators, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, one_line: bool = False) -> str:
    """Spells control characters as Python would. Tabs stay, and so do newlines unless `one_line` is set."""

    def spell(match: re.Match[str]) -> str:
        return "\n" if match[0] == "\n" and not one_line else match[0].encode("unicode_escape").decode()

    return _UNSAFE.sub(spell, text)
