"""Finds the files that contain a word, to limit which files need parsing."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from patchgate_runner.files import Files

_WORD = re.compile(rb"[\w\x80-\xff]+")
_MAX_SCAN_COUNT = 32


class WordIndex:
    """The first queries scan the files. Later ones use an inverted index, so the total time stays linear."""

    def __init__(self, files: Files, paths: Iterable[str]) -> None:
        self._files = files
        self._paths = paths
        self._results: dict[str, frozenset[str]] = {}

    def find_paths(self, word: str) -> frozenset[str]:
        if word not in self._results:
            encoded = word.encode()
            if len(self._results) < _MAX_SCAN_COUNT:
                matches = (item for item in self._contents.items() if encoded in item[1])
                pattern = re.compile(rb"(?<![\w\x80-\xff])%s(?![\w\x80-\xff])" % re.escape(encoded))
                paths = [path for path, content in matches if pattern.search(content)]
            else:
                paths = self._inverted_index.get(encoded, [])
            self._results[word] = frozenset(paths)
        return self._results[word]

    @cached_property
    def _contents(self) -> dict[str, bytes]:
        return {path: self._files.read(path) or b"" for path in self._paths}

    @cached_property
    def _inverted_index(self) -> dict[bytes, list[str]]:
        index = defaultdict(list)
        for path, content in self._contents.items():
            for word in set(_WORD.findall(content)):
                index[word].append(path)
        return index
