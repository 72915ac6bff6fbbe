"""Nothing that exists for speed changes a result: not a warm container, not an early import, not the cache."""

import re
import uuid
from pathlib import Path

import iniconfig
import pytest

from support.gates import BROKEN_CALC, CALC, PROJECT, containers, eventually, outcomes, ruling, spec

FACTS = """
import atexit, json, os, sys, time

def test_facts():
    env = {name: value for name, value in os.environ.items() if name not in ("PYTEST_CURRENT_TEST", "_")}
    facts = [set("abcdef"), time.tzname, os.getcwd(), sorted(os.listdir(".")), sys.argv, sorted(env.items())]
    facts += [sys.path, sys.flags, sys.stdout.encoding, [type(each).__name__ for each in sys.meta_path]]
    facts += [json.__file__, json.__cached__, json.__path__, vars(json.__loader__)]
    atexit.register(print, "FACTS", facts)
"""
INICONFIG = {
    f"src/iniconfig/{file.name}": file.read_text() for file in Path(iniconfig.__path__[0]).glob("*.py")
}
OWN_COPY = "import iniconfig\n\ndef test_it():\n    assert getattr(iniconfig, 'VALUE', 1) == 1\n"
STRICT = "[pytest]\nfilterwarnings = error\n"
EDITED = {"calc.py": CALC + "# edited\n"}

GATES = {
    "the pytest script": ("pytest -q", {"test_it.py": FACTS, "src/a.py": ""}, EDITED, "pass"),
    "python -m pytest": ("python -m pytest -q", {"test_it.py": FACTS}, EDITED, "pass"),
    "an edit that keeps the size": ("pytest -q", {}, {"calc.py": BROKEN_CALC}, "fail"),
    "the repo's copy of what pytest imports": (
        "pytest -q",
        INICONFIG | {"test_it.py": OWN_COPY},
        {"src/iniconfig/__init__.py": INICONFIG["src/iniconfig/__init__.py"] + "VALUE = 2\n"},
        "fail",
    ),
    "a warning at compile time": (
        "pytest -q",
        {"pytest.ini": STRICT, "tests/test_old.py": "def test_old():\n    assert '\\d'\n"},
        EDITED,
        "inconclusive",
    ),
    "a plain command": ("python -c 'import calc; print(set(dir(calc)))'", {}, EDITED, "pass"),
    "golden cases": (
        {"run": "python -c 'import calc; print(calc.add(2, 3))'", "cases": "golden"},
        {"golden/a.input.txt": "", "golden/a.expected.txt": "5\n"},
        {"calc.py": BROKEN_CALC},
        "fail",
    ),
}


def seen(result):
    logs = [re.sub(r" in \d.*s", "", step.log_tail) for step in result.steps]
    return ruling(result), outcomes(result), [step.exit_code for step in result.steps], logs


@pytest.mark.parametrize(("step", "files", "changes", "verdict"), GATES.values(), ids=GATES)
def test_warm_cold_and_cached_agree(runner, client, make_repo, diff, step, files, changes, verdict):
    step = step if isinstance(step, dict) else {"run": step}
    repo = make_repo(PROJECT | files | spec(step) | {"salt": uuid.uuid4().hex})
    patch = diff(repo, changes)
    # Behind a shell, pytest starts as it does anywhere.
    behind_a_shell = spec(step | {"run": f"true; {step['run']}"})["patchgate.toml"].encode()
    cold = client.check(repo, patch=patch, gate=behind_a_shell)

    used = {each["Id"] for each in containers(runner)}
    client.check(repo)
    eventually(
        lambda: any(each["State"] == "running" and each["Id"] not in used for each in containers(runner))
    )
    warm, cached = (client.check(repo, patch=patch) for _ in range(2))

    assert (cold.verdict, cold.cached, warm.cached, cached.cached) == (
        verdict,
        False,
        False,
        verdict == "pass",
    )
    assert seen(warm) == seen(cold)
    assert seen(cached) == seen(warm)
