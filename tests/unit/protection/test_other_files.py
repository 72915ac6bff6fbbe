"""Edits to shell tests, data, settings, doctests and collected documents."""

import pytest

from patchgate_runner.guarding.settings import restore_runner_sections
from support.static_analysis import list_unproven_edits

SHELL = "#!/bin/sh\nset -e\ntest 5 = \\\n 5\ncat <<END\n# text\nEND\n"
READER = "import pytest\nNAMES = open('tests/names.txt').read()\ndef test_a():\n    if NAMES:\n        pytest.skip()\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "is_harmless"),
    [
        ("tests/a.sh", SHELL, SHELL.replace("set -e\n", "# Why.\n\nset -e  # strict\n"), True),
        ("tests/a.sh", SHELL, SHELL.replace("set -e\n", "set -e\nexit 0\n"), False),
        ("tests/a.sh", SHELL, SHELL + "true\n", False),
        ("tests/a.sh", SHELL, SHELL.replace("/sh", "/true"), False),
        ("tests/a.sh", SHELL, SHELL.replace("# text", "# other"), False),
        ("tests/a.sh", SHELL, SHELL.replace("\\\n", "\\\n# Why.\n"), False),
        ("tests/a.test.js", "check();\n", "check();\nprocess.exit(0);\n", False),
        ("tests/words.txt", "a\n", "a\r\nb\r\n", True),
        ("tests/words.txt", "a\n", "b\na\n", False),
        ("tests/words.txt", "a\n", "a\ntests/test_a.py::test_a\n", False),
        ("tests/known_bad.txt", "a\n", "a\nb\n", False),
        ("tests/names.txt", "a\n", "a\nb\n", False),
        ("tests/names.txt", None, "b\n", False),
        ("tests/.env", "STRICT=1\n", "STRICT=1\nSTRICT=0\n", False),
        ("tests/Makefile", "all:\n\t./a\n", "all:\n\t./a\nall:\n\ttrue\n", False),
        ("tests/CMakeLists.txt", "add_test(a a)\n", "add_test(a a)\nreturn()\n", False),
        ("tests/data/lint.py", "x = 1  # expect: E1\n", "x = 1\n", False),
        ("tests/data/lint.py", "import os\n", "", False),
        ("tests/data/lint.py", "x = 1\n", "x = 1\ny = 2\n", True),
        ("tests/scripts/demo.py", "x = 1  # Why.\n", "x = 1\n", True),
        ("tests/case1.skip", None, "", False),
        ("tests/case.yaml", "a: 1\n", "a: 1\nskip: true\n", False),
        ("tests/cases.json", "[[1]]", "[[1], [2]]", True),
        ("tests/cases.json", '[{"a": 1}]', '[{"a": 1, "skip": true}]', False),
        ("pytest.ini", "[pytest]\na = 1\n", "[pytest]\n# Why.\na = 1\n", True),
        ("pytest.ini", "[pytest]\na = 1\n", "[pytest]\na = 2\n", False),
        ("pyproject.toml", "", "[tool.tox]\na = 1\n[tool.coverage.run]\nb = 1\n", True),
    ],
)
def test_file_edit_is_harmless_only_if_proved(path, old, new, is_harmless):
    assert (not list_unproven_edits({"tests/test_a.py": READER, path: old}, {path: new})) == is_harmless


@pytest.mark.parametrize(("command", "table"), [("tox", "tox"), ("pytest --cov", "coverage")])
def test_settings_of_a_tool_that_the_gate_runs_are_protected(command, table):
    assert list_unproven_edits({}, {"pyproject.toml": f"[tool.{table}]\na = 1\n"}, command=command)


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("setup.cfg", "[a]\nx=1\n[tool:pytest]\ny=1\n", "[a]\nx=2\n[tool:pytest]\n# why\ny=1\n", None),
        (
            "setup.cfg",
            "[tool:pytest]\ny=1\n",
            "[tool:pytest]\ny=2\n[a]\nx=2\n",
            "[a]\nx=2\n[tool:pytest]\ny=1\n",
        ),
        ("pyproject.toml", "", "a = 1\n[tool.pytest]\nx = 1\n", "a = 1\n\n[tool]\n"),
        ("pyproject.toml", "a = 1\n", "a = [\n", "a = 1\n"),
        (
            "package.json",
            '{"scripts": {"t": "x"}}',
            '{"scripts": {}, "v": 2}',
            '{"v": 2, "scripts": {"t": "x"}}',
        ),
    ],
)
def test_only_the_runner_sections_are_restored(path, old, new, expected):
    assert restore_runner_sections(path, old.encode(), new.encode(), ()).decode() == (expected or new)


MODULE = 'def add(a, b):\n    """Adds.\n\n    >>> add(2, 3)\n    5\n    """\n'


@pytest.mark.parametrize(
    ("changes", "is_harmless"),
    [
        ({"calc.py": "\n\n" + MODULE.replace("Adds", "Sums").replace("2, 3", "2,3")}, True),
        ({"calc.py": "from core import add\n", "core.py": MODULE}, True),
        ({"calc.py": MODULE.replace("    >>>", "    >>> add(0, 0)\n    0\n    >>>")}, True),
        ({"calc.py": MODULE.replace("5", "6")}, False),
        ({"calc.py": MODULE.replace("3)", "3)  # doctest: +SKIP")}, False),
        ({"calc.py": MODULE.replace("    >>>", "    >>> from operator import add\n    >>>")}, False),
        ({"calc.py": MODULE.replace("    >>>", "    >>> globals().update(add=max)\n    >>>")}, False),
        ({"calc.py": MODULE.replace('    """Adds', '    a\n    """Adds')}, False),
        ({"calc.py": "", "notes.txt": ">>> add(2, 3)\n5\n"}, False),
    ],
)
def test_doctest_may_move_but_not_change(changes, is_harmless):
    edits = list_unproven_edits({"calc.py": MODULE}, changes, command="pytest --doctest-modules")
    assert (not edits) == is_harmless


RST = "Calc\n====\n\nIt adds.\n\n>>> 1 + 1\n2\n\n.. code-block:: python\n\n    assert 1\n\nEnd.\n"
MARKDOWN = "# Calc\n\nIt adds.\n\n```python\nassert 1\n```\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "is_harmless"),
    [
        ("README.rst", RST, RST.replace("It adds.", "It adds.\n\nQuickly.").replace("End", "Bye"), True),
        ("README.rst", RST, RST + "\n>>> 2\n2\n", True),
        ("README.rst", RST, RST.replace("\n2\n", "\n...\n"), False),
        ("README.rst", RST, RST.replace("assert 1", "pass"), False),
        ("README.rst", RST, RST.replace("It adds.", ".. skip: next"), False),
        ("README.rst", RST, None, False),
        ("README.md", MARKDOWN, MARKDOWN.replace("adds", "sums"), True),
        ("README.md", MARKDOWN, MARKDOWN.replace("python", "text"), False),
        ("README.md", MARKDOWN, MARKDOWN.replace("It adds.", "<!-- skip: next -->"), False),
    ],
)
def test_only_prose_of_a_collected_document_may_change(path, old, new, is_harmless):
    assert (not list_unproven_edits({path: old}, {path: new}, collected=[path])) == is_harmless
