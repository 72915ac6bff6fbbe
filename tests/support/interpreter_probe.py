"""Copied into a repo under test. It records what that repo's code can observe, and prints it at exit.

It imports only built-in and already loaded modules until then, so that it doesn't change what it measures.
"""

import _signal
import atexit
import gc
import os
import sys
import time

_observations = {}


def _read_file(path):
    with open(path, "rb") as file:
        return file.read().decode()


def _get_type_name(value):
    return getattr(value, "__qualname__", type(value).__qualname__)


def _list_stack_frames():
    frames, frame = [], sys._getframe()
    while frame:
        frames.append(f"{frame.f_code.co_filename}:{frame.f_code.co_name}")
        frame = frame.f_back
    return frames


def _measure_head_start():
    """Seconds from this process's start to the writing of this file. Negative if the file came first."""
    start_ticks = int(_read_file("/proc/self/stat").rpartition(")")[2].split()[19])
    process_age = time.clock_gettime(time.CLOCK_BOOTTIME) - start_ticks / os.sysconf("SC_CLK_TCK")
    return process_age - (time.time() - os.stat(__file__).st_ctime)


def record_observations(label):
    gc_counters = [gc.get_count(), [generation["collections"] for generation in gc.get_stats()]]
    main = sys.modules["__main__"]
    status = dict(line.split(":", 1) for line in _read_file("/proc/self/status").splitlines())
    modules = {name: getattr(module, "__dict__", {}) for name, module in list(sys.modules.items())}
    _observations[label] = {
        "gc_counters": gc_counters,
        "gc_settings": [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), len(gc.callbacks)],
        "session_leader": os.getsid(0) == os.getpid(),
        "argv": [sys.argv[:], getattr(sys, "orig_argv", None), _read_file("/proc/self/cmdline")],
        "process_name": status["Name"],
        "main_names": list(vars(main)),
        "main_file": [getattr(main, "__file__", None), getattr(main.__spec__, "name", None)],
        "main_loader": _get_type_name(main.__loader__),
        "stack": _list_stack_frames(),
        "stdin": [os.readlink("/proc/self/fd/0"), sys.__stdin__.seekable(), sys.__stdin__.encoding],
        "descriptors": sorted(os.listdir("/proc/self/fd")),
        "flags": [str(sys.flags), sys.getrecursionlimit(), sys.gettrace() is None, sys.getprofile() is None],
        "signals": [_get_type_name(_signal.getsignal(number)) for number in range(1, 32)],
        "signal_masks": [status["SigBlk"], status["SigPnd"], status["ShdPnd"]],
        "import_hooks": [_get_type_name(hook) for hook in (*sys.meta_path, *sys.path_hooks)],
        "config_parse": _get_type_name(modules["_pytest.config"]["Config"].__dict__["parse"]),
        "sys_path": sys.path[:],
        "importer_cache": [
            f"{path}:{_get_type_name(each)}" for path, each in sys.path_importer_cache.items()
        ],
        "modules": [f"{name}:{names.get('__file__')}" for name, names in modules.items()],
        "environ": sorted(f"{name}={value}" for name, value in os.environ.items()),
        "initial_environ": sorted(_read_file("/proc/self/environ").split("\0")),
        "files": sorted(os.listdir(".")) + sorted(set(os.listdir("/tmp")) - {"pytest-of-gate"}),
        "set_order": list(set("abcdefgh")),
    }


def _print_observations(head_start):
    """In hexadecimal, since the runner masks the gate's variables in the output."""
    os.write(1, f"\nPROBE {repr((head_start, _observations)).encode().hex()}\n".encode())


record_observations("import")
if "PYTEST_XDIST_WORKER" not in os.environ:
    atexit.register(_print_observations, _measure_head_start())
