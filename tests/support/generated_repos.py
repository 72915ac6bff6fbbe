"""Seeded repos and patches that vary everything on which pytest's startup depends."""

import random
from dataclasses import dataclass
from pathlib import Path

PROBE_SOURCE = Path(__file__).with_name("interpreter_probe.py").read_text()

_COMMANDS = ("pytest", "python -m pytest", "python3 -m pytest")
_OPTIONS = (
    "-q",
    "-s",
    "--capture=sys",
    "--assert=plain",
    "--doctest-modules",
    "--junitxml=report.xml",
    "-p no:cacheprovider",
    "-p no:faulthandler",
    "-p local_plugin",
    "-W error",
    "-k 'not deselected'",
    "@arguments.txt",
)
_ENVIRONMENTS = (
    {},
    {},
    {"PYTHONDONTWRITEBYTECODE": "1"},
    {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    {"PYTEST_PLUGINS": "local_plugin"},
    {"PYTHONPATH": "/work/tests"},
    {"PATH": "/work/tests:/usr/local/bin:/usr/bin:/bin"},
)
_STARTUP_MODULES = ("argparse", "shlex", "iniconfig", "sitecustomize")
"""pytest or Python imports these before any file of the repo is read."""
_LATER_MODULES = ("cmd", "bdb", "colorsys")
_BUG_CONDITIONS = (
    "True",
    "hasattr(sys.modules['__main__'], '__file__')",
    "gc.get_freeze_count() == 0",
    "'-c' not in sys.orig_argv",
    "'pytest' in open('/proc/self/cmdline').read()",
    "not any('patchgate' in frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))",
)
_SOURCE = "import gc\nimport sys\nimport traceback\n\n\ndef add(a, b):\n    return {}\n"
_TESTS = """\
import unittest

import pytest

import interpreter_probe
from calc import add


def test_probe():
    interpreter_probe.record_observations("test")


@pytest.mark.parametrize("number", [0, 3])
def test_add(number):
    assert add(2, number) == 2 + number


@pytest.mark.skip
def test_skipped():
    pass


@pytest.mark.xfail
def test_expected_failure():
    assert add(1, 1) == 3


def test_deselected():
    pass


class TestUnit(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 1), 2)
"""


@dataclass(frozen=True)
class Scenario:
    files: dict
    changes: dict
    command: str
    env: dict
    is_preloadable: bool = True
    """False if the patched tree or `env` could affect startup, so that the command must start after the load."""
    shadowed_module: str = ""


def generate_scenario(seed):
    """The tests pass on `files`. `changes` is harmless, adds a bug or adds a module that shadows another."""
    rng = random.Random(seed)
    source_directory = rng.choice(["", "src/", "lib/"])
    test_directory = rng.choice(["tests/", "tests/unit/"])
    source_path = f"{source_directory}calc.py"
    files = {
        source_path: _SOURCE.format("a + b"),
        f"{test_directory}test_calc.py": _TESTS,
        "interpreter_probe.py": PROBE_SOURCE,
        "local_plugin.py": "def pytest_addoption(parser):\n    parser.addoption('--local')\n",
        "arguments.txt": "tests\n",
    }
    if rng.random() < 0.3:
        files |= dict.fromkeys(["tests/__init__.py", f"{test_directory}__init__.py"], "")
    if conftest_path := rng.choice(["", "conftest.py", "tests/conftest.py"]):
        files[conftest_path] = (
            "import interpreter_probe\n\ninterpreter_probe.record_observations('conftest')\n"
        )

    options = [*rng.sample(_OPTIONS, rng.randint(0, 3)), "--import-mode=" + _choose_import_mode(rng)]
    if rng.random() < 0.5:
        options.append("-p interpreter_probe")
    ini_options = [option for option in options if option[0] != "@" and rng.random() < 0.4]
    python_path = "lib" if source_directory == "lib/" else rng.choice(["", ".", "tests"])
    files |= _render_ini_file(rng, {"pythonpath": python_path, "addopts": " ".join(ini_options)})
    command = " ".join([rng.choice(_COMMANDS), *(option for option in options if option not in ini_options)])
    env = rng.choice(_ENVIRONMENTS)
    is_preloadable = not env.keys() & {"PATH", "PYTHONPATH"}

    module = ""
    if seed % 3 == 0:
        changes = {source_path: _SOURCE.format("b + a")}
    elif seed % 3 == 1:
        changes = {source_path: _SOURCE.format(f"a - b if {rng.choice(_BUG_CONDITIONS)} else a + b")}
    else:
        module = rng.choice(_STARTUP_MODULES + _LATER_MODULES)
        directory = rng.choice(["", "src/", "lib/", test_directory])
        path = directory + module + rng.choice([".py", "/__init__.py"])
        changes = {path: rng.choice(["", _render_working_copy(module)])}
        is_preloadable &= module in _LATER_MODULES or directory not in ("", "src/")
    return Scenario(files, changes, command, env, is_preloadable, module)


def _choose_import_mode(rng):
    return rng.choice(["prepend", "prepend", "append", "importlib"])


def _render_ini_file(rng, settings):
    settings = {name: value for name, value in settings.items() if value}
    if rng.random() < 0.25:
        lines = "".join(f'{name} = "{value}"\n' for name, value in settings.items())
        return {"pyproject.toml": f"[tool.pytest.ini_options]\n{lines}"}
    path, section = rng.choice(
        [("pytest.ini", "pytest"), ("tox.ini", "pytest"), ("setup.cfg", "tool:pytest")]
    )
    lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
    return {path: f"[{section}]\n{lines}"} if settings else {}


def _render_working_copy(module):
    """Source that behaves as the standard library's `module`, if there is one."""
    return (
        "import os\nimport pathlib\n\n"
        f"_original = pathlib.Path(os.__file__).with_name('{module}.py')\n"
        "exec(_original.read_text() if _original.exists() else '')\n"
    )
