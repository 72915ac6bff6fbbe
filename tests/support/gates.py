"""A small project, and shorthand for judging changes to it."""

import json
import time

import docker

from patchgate_runner.machine import runner_name
from patchgate_runner.sandbox.sandbox import RUNNER_LABEL

CALC = "def add(a, b):\n    return a + b\n\n\ndef half(n):\n    return n // 2\n"
BROKEN_CALC = CALC.replace("a + b", "a - b")
TESTS = (
    "from calc import add, half\n\n\n"
    "def test_add():\n    assert add(2, 3) == 5\n\n\n"
    "def test_half():\n    assert half(4) == 2\n"
)
PROJECT = {"calc.py": CALC, "tests/test_calc.py": TESTS}
HARMLESS = {"NOTES.md": "Nothing to see.\n"}
TEST_ADD = "tests/test_calc.py::test_add"


def spec(*steps, **tables):
    """spec("make", {"run": "./sum", "cases": "golden"}, limits={"timeout": "2s"}) gives a gate spec's files."""

    def value(item):
        if isinstance(item, dict):
            return "{" + ", ".join(f"{key} = {value(each)}" for key, each in item.items()) + "}"
        return json.dumps(item)

    sections = [(f"[{name}]", table) for name, table in tables.items()]
    for number, step in enumerate(steps, 1):
        sections.append(
            ("[[step]]", {"name": f"s{number}"} | ({"run": step} if isinstance(step, str) else step))
        )
    lines = [[title, *(f"{key} = {value(item)}" for key, item in table.items())] for title, table in sections]
    return {"patchgate.toml": "".join(f"{line}\n" for section in lines for line in section)}


def ruling(result):
    """The verdict, then the codes of its reasons."""
    return (result.verdict, *dict.fromkeys(reason.code for reason in result.reasons))


def outcomes(result):
    return {test.id: (test.baseline, test.candidate) for test in result.tests}


def containers(runner):
    engine = docker.from_env().api
    try:
        return engine.containers(all=True, filters={"label": f"{RUNNER_LABEL}={runner_name(runner.home)}"})
    finally:
        engine.close()


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.05)
    return found
