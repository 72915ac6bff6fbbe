"""Test directories that only pytest's `testpaths` or a command line reveals."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence

from patchgate_runner.files import Files
from patchgate_runner.guarding.settings import read_pytest_option

_CODE_FILE = re.compile(r"\.(py|pyx|c|cc|cpp|rs|go|js|ts|sh)$")
_TEST_MODULE = re.compile(r"(?:tests?|check)_(.+)\.py|(.+)_tests?\.py")
_SUPPORT_NAME = re.compile(r"_?(helpers?|fixtures|support)")


def find_configured_test_directories(commands: Iterable[Sequence[str]], files: Files) -> frozenset[str]:
    names = read_pytest_option(files, "testpaths")
    for words in commands:
        runners = (
            index for index, word in enumerate(words) if word.endswith(("pytest", "py.test", "unittest"))
        )
        names += words[next(runners, len(words)) + 1 :]
    directories = {posixpath.normpath(name.rpartition("=")[2].removeprefix("/work/")) for name in names}
    return frozenset(each for each in directories & files.tree.folders if not _contains_source(each, files))


def _contains_source(directory: str, files: Files) -> bool:
    """Such a directory is named for its doctests, or for tests that are beside the code."""
    paths = (
        path for path in files.under(directory) if _CODE_FILE.search(path) and files.tree.files[path].size
    )
    names = [posixpath.basename(path) for path in paths]
    tested = [match[1] or match[2] for name in names if (match := _TEST_MODULE.fullmatch(name))]
    others = [
        name.partition(".")[0] for name in names if not _TEST_MODULE.fullmatch(name) and name != "conftest.py"
    ]
    source_count = sum(not (tested and _SUPPORT_NAME.fullmatch(name)) for name in others)
    return source_count >= max(1, len(tested)) or "__init__" in others or not set(others).isdisjoint(tested)
