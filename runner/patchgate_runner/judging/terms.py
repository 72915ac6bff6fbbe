"""What a judgement takes into account besides the two runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from patchgate_runner.judging.findings import Key


@dataclass(frozen=True, slots=True)
class Terms:
    is_protected: Callable[[str], bool] = lambda _: False
    lenient: bool = False
    """The later run has the patch's own tests, so they may be fewer, and skip or fail as they declare."""
    has_source_only_run: bool = False
    """Another comparison runs the old tests on the patched source, and finds what that source does to them."""
    old_known_failures: frozenset[str] = frozenset()
    """The known failures of the gate before the patch, if the patch may have changed them."""
    flaky_before: frozenset[Key] = frozenset()
    flaky_after: frozenset[Key] = frozenset()
