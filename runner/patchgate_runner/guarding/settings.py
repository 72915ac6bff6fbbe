"""The test runner's sections of configuration files that it shares with other tools."""

from __future__ import annotations

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import tomli_w

from patchgate_runner.files import Files

Keys = tuple[str, ...]

_PYPROJECT = (
    ("tool", "pytest"),
    ("project", "entry-points", "pytest11"),
    ("tool", "poetry", "plugins", "pytest11"),
)
_PACKAGE = (("scripts",), ("jest",), ("mocha",), ("ava",), ("config",))
PYTEST_FILES = (
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
)
_SHARED = ("pyproject.toml", "package.json", "setup.cfg", "tox.ini")


def is_shared_configuration(path: str) -> bool:
    return posixpath.basename(path) in _SHARED


def read_pytest_option(files: Files, name: str) -> list[str]:
    """The words of an option's value, from all of pytest's configuration files at the root."""
    words: list[str] = []
    for path in PYTEST_FILES:
        text = (files.read(path) or b"").decode("utf-8-sig", errors="replace")
        if name not in text:
            continue
        with suppress(ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
            if path.endswith(".toml"):
                document = tomllib.loads(text)
                tables = (("pytest",), ("tool", "pytest"), ("tool", "pytest", "ini_options"))
                values = [_get_value(document, (*keys, name)) for keys in tables]
            else:
                parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
                parser.read_string(text)
                values = [parser[section].get(name) for section in parser.sections() if "pytest" in section]
            for value in filter(None, values):
                words += value.split() if isinstance(value, str) else map(str, value)
    return words


def restore_runner_sections(path: str, old: bytes, new: bytes, tools: Collection[str]) -> bytes:
    """`new` with the old sections of the test runner and of `tools`, which may hold "coverage" and "tox".

    Returns `new` itself if those sections are unchanged. A file that doesn't exist is empty.
    """
    try:
        before, after = old.decode("utf-8-sig"), new.decode("utf-8-sig")
        if path.endswith(".toml"):
            sections = (*_PYPROJECT, *(("tool", name) for name in sorted(tools)))
            merged = _restore_tables(tomllib.loads(before), tomllib.loads(after), sections, tomli_w.dumps)
        elif path.endswith(".json"):
            merged = _restore_tables(
                json.loads(before or "{}"), json.loads(after or "{}"), _PACKAGE, json.dumps
            )
        else:
            (old_runner_lines, _), (new_runner_lines, others) = (
                _split_ini(before, tools),
                _split_ini(after, tools),
            )
            merged = (
                None
                if _strip_comments(old_runner_lines) == _strip_comments(new_runner_lines)
                else "\n".join([*others, *old_runner_lines, ""])
            )
    except (
        ValueError,
        TypeError,
        AttributeError,
        RecursionError,
    ):  # what the runner reads from it is unknown
        return old
    return new if merged is None else merged.encode()


def _restore_tables(old: Any, new: Any, sections: tuple[Keys, ...], dump: Callable[[Any], str]) -> str | None:
    changed = [keys for keys in sections if _get_value(old, keys) != _get_value(new, keys)]
    for keys in changed:
        table = new
        for key in keys[:-1]:
            table = table.setdefault(key, {})
        table.pop(keys[-1], None)
        if (value := _get_value(old, keys)) is not None:
            table[keys[-1]] = value
    return dump(new) if changed else None


def _get_value(table: Any, keys: Keys) -> Any:
    for key in keys:
        table = None if table is None else table.get(key)
    return table


def _split_ini(text: str, tools: Collection[str]) -> tuple[list[str], list[str]]:
    """The runner's lines and the others. Section headers are recognized as pytest's parser recognizes them."""
    runner_lines: list[str] = []
    others: list[str] = []
    section = others
    for line in text.splitlines():
        if line.startswith("[") and (heading := re.split("[#;]", line)[0].rstrip()).endswith("]"):
            section = (
                runner_lines if "pytest" in heading or heading[1:].partition(":")[0] in tools else others
            )
        section.append(line)
    return runner_lines, others


def _strip_comments(lines: list[str]) -> list[str]:
    return [line.rstrip() for line in lines if line.strip() and line.lstrip()[0] not in "#;"]
