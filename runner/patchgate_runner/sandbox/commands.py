"""How a step's command is started, and the environment it finds."""

from __future__ import annotations

import math
import re
import shlex

_PLAIN = re.compile(r"""(?:[\w@%+=:,./ \t-]|'[^']*'|"[^"$`\\]*")+""")
_THREAD_CAPS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "GOMAXPROCS",
    "PYTHON_CPU_COUNT",
    "PYTEST_XDIST_AUTO_NUM_WORKERS",
)


def words_of(command: str) -> list[str]:
    """The command's words if it needs no shell, and else nothing."""
    words = shlex.split(command) if _PLAIN.fullmatch(command) else []
    return words if words and "=" not in words[0] else []


def is_only_pytest(command: str) -> bool:
    words = words_of(command)
    return words[:1] == ["pytest"] or words[:3] in (["python", "-m", "pytest"], ["python3", "-m", "pytest"])


def step_environment(cpus: float, own: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """The same conditions on every run, then the gate's own values."""
    env = {
        "HOME": "/tmp/home",
        "USER": "gate",
        "LOGNAME": "gate",
        "PWD": "/work",
        "TZ": "UTC",
        "LANG": "C.UTF-8",
        "PYTHONHASHSEED": "0",
        **dict.fromkeys(_THREAD_CAPS, str(math.ceil(cpus))),
        **dict(own),
    }
    env["PYTEST_PLUGINS"] = ",".join(filter(None, ("patchgate_guest.plugin", env.get("PYTEST_PLUGINS"))))
    return env
