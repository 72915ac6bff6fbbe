"""The pytest plug-in that reports each test's outcome to the supervisor. PYTEST_DONT_REWRITE

It writes one JSON list a line, which the runner's `sandbox/pytest_report.py` reads. It must work with whichever
pytest a repo pins, so it uses only hooks that have long been stable.
"""

from __future__ import annotations

import _socket
import errno
import json
import os
import struct
from collections.abc import Generator
from fnmatch import fnmatch
from os import getpid  # bound at import, because tests mock `os.getpid`
from traceback import walk_tb
from typing import Any

import pytest

from . import canary, frames, ids, meddling
from .paths import WORK

_MAX_FULL_MESSAGES = 200
"""After this many failures, messages are truncated."""
_SHUFFLE_SEED = 1


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    """Runs before any of the repo's code, and with pytest's capture on."""
    early_config.pluginmanager.register(_Reporter(), "patchgate")


class _Reporter:
    def __init__(self) -> None:
        self._pid = getpid()
        self._is_xdist_worker = "PYTEST_XDIST_WORKER" in os.environ
        self._session: Any = None
        self._hidden_variables: dict[str, str] = {}
        self._pending_passes: dict[str, list[Any]] = {}
        self._test_paths: set[str] = set()
        self._usage: Any = None
        self._message_count = 0
        self._failure_count = 0
        self._last_item: Any = None
        self._attempt_count = 0
        self._has_call_returned = False
        self._encode = json.JSONEncoder(ensure_ascii=False).encode
        self._socket = _socket.socket(_socket.AF_UNIX)
        self._socket.connect(frames.REPORT_SOCKET)
        # With the capture files' descriptors, the supervisor can count a test's output while the test runs.
        descriptors = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("ii", 1, 2))]
        self._socket.sendmsg([b"\n" if self._is_xdist_worker else self._encode_line("start")], descriptors)
        _, options = frames.read_frame(lambda size: self._socket.recv(size, _socket.MSG_WAITALL))
        self._options = json.loads(options)
        self._known_failures = frozenset(self._options["known"])
        self._selected_ids = frozenset(self._options["selected_ids"])

    def _encode_line(self, kind: str, *fields: object) -> bytes:
        return self._encode([kind, self._pid, *fields]).encode(errors="replace") + b"\n"

    def _send_line(self, kind: str, *fields: object) -> None:
        if getpid() == self._pid:  # a test may fork
            self._socket.sendall(self._encode_line(kind, *fields))

    def _send_session_line(self, kind: str, *fields: object) -> None:
        """An xdist worker sends none of these, because its controller receives the same events."""
        if not self._is_xdist_worker:
            self._send_line(kind, *fields)

    # Configuration and collection

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        config.option.continue_on_collection_errors = True
        self._send_session_line("root", os.path.relpath(config.rootpath, WORK))
        _set_shuffle_seed(config.option)
        if self._options.get("whole"):
            config.option.maxfail = 0
        elif self._options.get("fail_fast"):
            config.option.maxfail = 1
        if self._options.get("trace"):
            from .usage import Usage

            self._usage = Usage()
            config.pluginmanager.register(self._usage)
        if self._options["selected_paths"] and getattr(pytest, "version_tuple", (0,))[0] >= 7:
            config.pluginmanager.register(_FileFilter(self._options["selected_paths"]))

    def pytest_sessionstart(self, session: Any) -> None:
        self._session = session

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        yield
        if only := self._options.get("only"):
            from .usage import signature

            is_same_collection = signature(items) == only["signature"]
            items[:] = [items[index] for index in only["positions"]] if is_same_collection else []
        if self._selected_ids:
            items[:] = [item for item in items if ids.is_listed(item.nodeid, self._selected_ids)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """xdist's workers have started by now. A pytest that a test starts must not load this plug-in."""
        plugins = self._hidden_variables["PYTEST_PLUGINS"] = os.environ.pop("PYTEST_PLUGINS", "")
        if other_plugins := [name for name in plugins.split(",") if name not in ("", __name__)]:
            os.environ["PYTEST_PLUGINS"] = ",".join(other_plugins)

    def pytest_unconfigure(self) -> None:
        os.environ.update(self._hidden_variables)
        self._socket.close()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collectreport(self, report: Any) -> Generator[None, Any, None]:
        if not report.passed:
            outcome = "error" if report.failed else "skipped"
            is_declared = report.skipped and _is_test_file(report.longrepr[0], report)
            self._send_session_line(
                "collector", report.nodeid, outcome, self._get_message(report), is_declared
            )
        yield from self._count_failure(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_pycollect_makemodule(self) -> Generator[None, Any, None]:
        """A module whose name matches `python_files` is a test file, even if it can't be imported."""
        if (module := (yield).get_result()) is not None:
            path = _get_path(module)
            patterns = set(map(_get_name, module.config.getini("python_files"))) - {"*.py"}
            if any(fnmatch(_get_name(path), pattern) for pattern in patterns):
                self._report_test_path(path)

    def pytest_itemcollected(self, item: Any) -> None:
        """A Python file that only yields doctests or linter items is source."""
        path = _get_path(item)
        if isinstance(item, pytest.Function) or not path.endswith((".py", ".pyi")):
            self._report_test_path(path)

    def _report_test_path(self, path: str) -> None:
        if path not in self._test_paths:
            self._test_paths.add(path)
            self._send_line("test_path", os.path.relpath(path, WORK))

    def pytest_collection_finish(self, session: Any) -> None:
        if not session.config.option.collectonly:
            self._send_session_line("collected", [item.nodeid for item in session.items])
        self._report_monkeypatches()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._send_session_line("collected", list(ids))

    # Test execution

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        result = yield
        self._report_monkeypatches()
        # xdist's controller has no items.
        if getattr(session, "items", None) and not session.config.option.collectonly and not result.excinfo:
            self._send_line("canary", canary.all_fail(session))

    def _report_monkeypatches(self) -> None:
        for name, source in meddling.replaced():
            self._send_line("meddled", f"replaced {name}", source)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._send_session_line("running", nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        """Every plug-in that retries a test sets it up again."""
        self._attempt_count = self._attempt_count + 1 if item is self._last_item else 1
        self._last_item, self._has_call_returned = item, False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        """The innermost wrapper, so that it sees an exception that another wrapper suppresses."""
        self._has_call_returned = not (yield).excinfo

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        """Attributes of a report also reach xdist's controller, and the copy that pytest makes for a subtest."""
        attempt_count = self._attempt_count
        report = (yield).get_result()
        if report.skipped:
            report.patchgate_declared = _is_skip_declared(call, report)
        if self._attempt_count > 1:
            report.patchgate_retried = True
        # pytest-retry runs the next attempt inside this hook, and then updates the first attempt's report.
        has_retry_passed = self._attempt_count > attempt_count and self._has_call_returned
        if call.excinfo and not has_retry_passed:
            report.patchgate_raised = True
            if report.failed and getattr(call.excinfo.value, "errno", None) == errno.ENOSPC:
                self._send_line("disk_full")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> Generator[None, Any, None]:
        if report.passed and getattr(report, "patchgate_raised", False):
            self._send_session_line("excused", report.nodeid)
        if outcome := _get_outcome(report):
            message = "" if report.passed else self._get_message(report)
            fields = [report.nodeid, outcome, message, getattr(report, "patchgate_declared", False)]
            if (label := _get_subtest_label(report)) is not None:
                # pytest-subtests, unlike pytest 9, may report a subtest only if it fails.
                self._send_session_line("subtest", *fields, label, type(report).__name__ == "SubTestReport")
            elif report.passed:  # a test hasn't passed until it has been torn down
                self._pending_passes[report.nodeid] = [*fields, getattr(report, "patchgate_retried", False)]
            else:
                self._send_session_line("test", *fields, False)
        if report.when == "teardown" and report.nodeid in self._pending_passes:
            self._send_session_line("test", *self._pending_passes.pop(report.nodeid))
        yield from self._count_failure(report)

    def _count_failure(self, report: Any) -> Generator[None, Any, None]:
        """Wraps pytest's own counting, and leaves known failures out of it.

        They then don't affect the exit status. The commands after pytest still run, and a status that something
        else sets, such as a coverage threshold, is still visible.
        """
        session = self._session
        previous_count = session.testsfailed
        yield
        if session.testsfailed > previous_count:
            if ids.is_listed(report.nodeid, self._known_failures):
                session.testsfailed = previous_count
            else:
                self._failure_count += 1

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> Generator[None, Any, None]:
        yield
        if self._selected_ids:  # only the outcomes matter, and the step's later sessions must run
            session.exitstatus = 0
        if self._usage and (facts := self._usage.facts(getattr(session, "items", ()))):
            self._send_session_line("usage", facts)
        maxfail = session.config.option.maxfail
        has_stopped_early = bool(maxfail and session.testsfailed >= maxfail)
        self._send_session_line("finish", int(session.exitstatus), has_stopped_early, self._failure_count)

    def _get_message(self, report: Any) -> str:
        if report.skipped:
            has_reason = isinstance(report.longrepr, tuple)
            return str(report.longrepr[2] if has_reason else getattr(report, "wasxfail", ""))[:200]
        self._message_count += 1
        return str(report.longreprtext)[-4000 if self._message_count <= _MAX_FULL_MESSAGES else -200 :]


class _FileFilter:
    """Limits collection to the files of the selected tests. Its hook's signature needs pytest 7."""

    def __init__(self, relative_paths: list[str]) -> None:
        self._paths = {f"{WORK}/{path}" for path in relative_paths}

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        is_needed = str(collection_path) in self._paths or collection_path.name == "__init__.py"
        return None if is_needed or collection_path.is_dir() else True


def _set_shuffle_seed(options: Any) -> None:
    """Gives pytest-randomly and pytest-random-order one seed for all runs, unless the command names one."""
    if getattr(options, "randomly_seed", None) in ("default", "last"):
        options.randomly_seed = _SHUFFLE_SEED
    if str(getattr(options, "random_order_seed", "")).startswith("default:"):
        options.random_order_seed = f"default:{_SHUFFLE_SEED}"


def _get_path(node: Any) -> str:
    return str(getattr(node, "path", None) or node.fspath)


def _get_name(path: str) -> str:
    return path.rpartition("/")[2]


def _get_outcome(report: Any) -> str:
    """Returns "" for a set-up or tear-down that passed, and for an attempt that will be retried."""
    if report.failed:
        return "error" if report.when in ("setup", "teardown") else "failed"
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    if report.passed and report.when == "call":
        return "xpassed" if hasattr(report, "wasxfail") else "passed"
    return ""


def _get_subtest_label(report: Any) -> str | None:
    context = getattr(report, "context", None)
    if context is None or not hasattr(context, "kwargs"):
        return None
    words = [] if context.msg is None else [str(context.msg)]
    return ", ".join([*words, *(f"{name}={value}" for name, value in context.kwargs.items())])[:200]


def _is_skip_declared(call: Any, report: Any) -> bool:
    """Whether the test itself asked to be skipped, as opposed to the code under test."""
    exception = call.excinfo.value if call.excinfo else None
    if hasattr(report, "wasxfail") and not isinstance(exception, pytest.xfail.Exception):
        return True
    # pytest raises its own skip exception in place of unittest's.
    traceback = (getattr(exception, "__context__", None) or exception).__traceback__ if exception else None
    paths = [frame.f_code.co_filename for frame, _ in walk_tb(traceback)]
    repo_paths = [path for path in paths if path.startswith(WORK)]
    return not repo_paths or _is_test_file(repo_paths[-1], report)


def _is_test_file(path: str, report: Any) -> bool:
    return _get_name(path) in ("conftest.py", _get_name(report.nodeid.partition("::")[0]))
