"""Looks up blocks of lines and anchors in one file, without a scan of the file for each."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from patchgate_runner.patching.edits import BOM, Hunk, Rejected, bare, map_lines, split_lines

_STEPS_A_LINE = 20
_VOTES_A_LINE = 20
_MAX_NEIGHBORS = 500


class _Index:
    """Where each line occurs. A list for every line, rather than for repeated ones, keeps the collector busy."""

    def __init__(self, keys: list[bytes]) -> None:
        self.last = dict(zip(keys, range(len(keys)), strict=True))
        self._repeated: dict[bytes, array[int]] = defaultdict(lambda: array("I"))
        for at, key in enumerate(keys):
            if self.last[key] != at or key in self._repeated:
                self._repeated[key].append(at)

    def __getitem__(self, key: bytes) -> Sequence[int]:
        return self._repeated.get(key) or ([self.last[key]] if key in self.last else [])


class File:
    def __init__(self, path: str, content: bytes, hide_bom: bool) -> None:
        """A patch that doesn't mention the file's BOM is applied behind it."""
        self.path = path
        self.bom = BOM if hide_bom and content.startswith(BOM) else b""
        self.lines = split_lines(content[len(self.bom) :])
        self._steps = _STEPS_A_LINE * (len(self.lines) + 100_000)
        self._anchored: dict[bytes, Sequence[int]] = {}
        self._scope_ends: dict[int, int] = {}

    def holds(self, block: list[bytes], start: int) -> bool:
        """Line ends don't count."""
        there = self.lines[start : start + len(block)] if start >= 0 else []
        return there == block or list(map(bare, there)) == list(map(bare, block))

    def find(self, block: list[bytes]) -> list[int]:
        """Every place that holds `block`; failing that, every place that does but for trailing white space."""
        keys = [line.rstrip() for line in block]
        offset, rarest = min(enumerate(keys), key=lambda item: len(self._places[item[1]]))
        places = self._places[rarest]
        self._spend(len(places) * (1 + len(keys) // 10))
        starts = [
            at - offset
            for at in places
            if at >= offset and self._keys[at - offset : at - offset + len(keys)] == keys
        ]
        return [start for start in starts if self.holds(block, start)] or starts

    def find_line(self, line: bytes) -> Sequence[int]:
        """Return the indexes of the lines that equal `line`, ignoring indentation."""
        return self._stripped[line.strip()]

    def get_lexical_neighbors(self, line: bytes) -> list[bytes]:
        """Return a bounded number of distinct, stripped lines that sort next to `line`."""
        index = bisect_left(self._sorted, line)
        return self._sorted[max(0, index - _MAX_NEIGHBORS) : index + _MAX_NEIGHBORS]

    def is_at_stated_line(self, hunk: Hunk) -> bool:
        return hunk.start is not None and bool(hunk.old) and self.holds(hunk.old, hunk.start)

    def is_under_anchors(self, hunk: Hunk, start: int) -> bool:
        """Git's anchor lies above the hunk's context; a model's may lie in it."""
        return self.is_under(hunk.anchors, start) or self.is_under(hunk.anchors, start + hunk.lead)

    def nearest(self, block: list[bytes], hint: int) -> int:
        """The place that most of the block's lines point to, whatever their indentation."""
        votes = defaultdict(float, {min(hint, max(0, len(self.lines) - 1)): 0.0})
        for offset, line in enumerate(block):
            places = self._stripped[line.strip()]
            middle = bisect_left(places, hint + offset)
            for at in places[max(0, middle - _VOTES_A_LINE) : middle + _VOTES_A_LINE]:
                votes[max(0, at - offset)] += 1 / len(places)
        if len(votes) == 1 and not any(votes.values()):
            # No line is there whole, so the longest start that one shares with the file must do.
            at = bisect_left(self._sorted, first := block[0].strip())
            shared = {text: _shared(text, first) for text in self._sorted[max(0, at - 1) : at + 1]}
            if shared and shared[best := max(shared, key=shared.__getitem__)] > len(first) // 3:
                return min(self._stripped[best], key=lambda at: abs(at - hint))
            if holders := [at for at, line in enumerate(self.lines) if first in line]:
                return min(holders, key=lambda at: abs(at - hint))
        return max(votes, key=lambda start: (votes[start], -abs(start - hint)))

    def anchored(self, anchor: bytes) -> Sequence[int]:
        """The lines that are `anchor`, else those that start with it: git cuts it at 80 bytes."""
        if anchor not in self._anchored:
            found = self._stripped[anchor]
            if not found:
                first, last = (bisect_left(self._sorted, anchor + end) for end in (b"", b"\xff"))
                found = sorted(at for text in self._sorted[first:last] for at in self._stripped[text])
                self._spend(len(found))
            self._anchored[anchor] = found
        return self._anchored[anchor]

    def is_under(self, anchors: Sequence[bytes], at: int) -> bool:
        """Whether a line lies in the indented block of each anchor."""
        for anchor in reversed(anchors):
            lines = self.anchored(anchor)
            if not (count := bisect_right(lines, at)) or at > self._scope_end(lines[count - 1]):
                return False
            at = lines[count - 1]
        return True

    def _scope_end(self, anchor: int) -> int:
        if anchor not in self._scope_ends:
            depth, end = _indent(self.lines[anchor]), anchor + 1
            while end < len(self.lines) and (
                _indent(line := self.lines[end]) > depth or line.lstrip()[:1] in b"(){}#"
            ):
                end += 1
            self._spend(end - anchor)
            self._scope_ends[anchor] = end
        return self._scope_ends[anchor]

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise Rejected(
                "ambiguous",
                f"the context for {self.path!r} recurs too often to search. Give exact line numbers",
            )

    @cached_property
    def _keys(self) -> list[bytes]:
        return map_lines(bytes.rstrip, self.lines)

    @cached_property
    def _places(self) -> _Index:
        return _Index(self._keys)

    @cached_property
    def _stripped(self) -> _Index:
        return _Index(map_lines(bytes.strip, self.lines))

    @cached_property
    def _sorted(self) -> list[bytes]:
        return sorted(self._stripped.last)


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def _shared(one: bytes, other: bytes) -> int:
    return next(
        (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )
