"""Reads and writes durations such as "1h30m"."""

import re

UNITS = {"h": 3600, "m": 60, "s": 1}


def parse(text):
    if not re.fullmatch(r"(\d+[a-z])+", text):
        raise ValueError(f"not a duration: {text!r}")
    seconds = 0
    for count, unit in re.findall(r"(\d+)([a-z])", text):
        if unit not in UNITS:
            raise ValueError(f"unknown unit: {unit!r}")
        seconds += int(count) * UNITS[unit]
    return seconds


def spell(seconds):
    parts = []
    for unit, size in UNITS.items():
        count, seconds = divmod(seconds, size)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"
