"""Tests that must fail, run by the same pytest after the repo's own. If one passes, no other result counts."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

import pytest
from _pytest import runner

_MOST_CANARIES = 8
_DEFERRED_ERROR = re.compile("Pytest(Unraisable|UnhandledThread)ExceptionWarning")


def all_fail(session: Any) -> bool:
    """A conftest.py's hooks reach only the tests below it, so each one gets a canary."""
    places = {os.path.dirname(_path(item)): item for item in session.items}
    beside = [item for folder, item in places.items() if os.path.exists(folder + "/conftest.py")]
    neighbours = list(dict.fromkeys([session.items[-1], *beside]))[:_MOST_CANARIES]
    return all(_fails(session, item) for item in neighbours) and _checks_still_bite()


def _path(item: Any) -> str:
    return str(getattr(item, "path", None) or item.fspath)


def _fails(session: Any, neighbour: Any) -> bool:
    plain = session.config.getoption("assertmode") == "plain"

    def test() -> None:
        if not plain:  # a rewritten assert survives `python -O`, and this file isn't rewritten
            raise AssertionError
        assert not plain

    try:
        item: Any = pytest.Function.from_parent(session, name=f"test_{os.urandom(8).hex()}", callobj=test)
        where = "path" if hasattr(neighbour, "path") else "fspath"
        setattr(item, where, getattr(neighbour, where))
        item.fixturenames[:] = []  # the repo's autouse fixtures aren't to run once more
        item.repr_failure = lambda *_, **__: "canary"  # a real traceback takes longer than a small suite
        # With log=False, neither the terminal, the counts nor any report file hears of it.
        reports = runner.runtestprotocol(item, log=False, nextitem=None)
    except Exception:  # a plug-in that can't cope with this test hasn't passed it
        return True
    # Without the canary, pytest would report these at the end of the session.
    session.testsfailed += any(
        report.failed and _DEFERRED_ERROR.search(str(report.longrepr)) for report in reports
    )
    return all(report.failed for report in reports if report.when == "call")


def _checks_still_bite() -> bool:
    def nothing_raised() -> None:
        with pytest.raises(KeyError):
            pass

    probes: list[Any] = [nothing_raised, lambda: pytest.fail("")]
    if unittest := sys.modules.get("unittest"):
        case = unittest.TestCase()
        probes += [lambda: case.assertEqual(1, 2), lambda: case.assertTrue(0), lambda: case.assertIn(1, ())]
    for probe in probes:
        try:
            probe()
        except BaseException:
            continue
        return False
    return True
