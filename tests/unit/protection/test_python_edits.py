"""The allow-list for edits to Python test modules."""

import time
import zlib

import pytest

from support.static_analysis import get_partition, list_unproven_edits

PATH = "tests/test_calc.py"
OLD = '''import os
import pytest
import calc
from calc import add, Box
from helpers import maybe_skip, Mixin

CASES = [(1, 1, 2), (2, 2, 4)]
LIMITS = [1, 2]
slow = pytest.mark.skip(reason="slow")

def test_add():
    """Adds."""
    assert add(2, 3) == 5
    assert len("ab") in LIMITS

@pytest.mark.parametrize("a, b, total", CASES)
def test_table(a, b, total):
    assert add(a, b) == total

@pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.xfail)])
def test_rows(n, database):
    with pytest.raises(TypeError):
        add(n, None)

@slow
def test_items(errors):
    items = calc.items()
    for item in items:
        assert item

class Base:
    def test_shared(self):
        assert self.value()

@pytest.mark.skipif(calc.OLD, reason="old")
class TestBox(Base, Mixin):
    def test_size(self, tmp_path):
        assert Box(1).size == 1
'''
FILES = {
    "calc.py": "def add(a, b):\n    return a + b\nclass Box:\n    pass\ndef reset():\n    global OLD\n    OLD = 1\n",
    "tests/helpers.py": "import pytest\ndef maybe_skip():\n    pytest.skip()\n"
    "class Mixin:\n    def test_mixed(self):\n        assert 1\n"
    "@pytest.fixture(autouse=True)\ndef lenient():\n    pass\n",
    "tests/patcher.py": "import calc\ncalc.add = max\n",
    "tests/conftest.py": "import pytest\n@pytest.fixture\ndef database(url):\n    pass\n"
    "@pytest.fixture\ndef errors():\n    found = []\n    yield found\n    assert not found\n",
    PATH: OLD,
}
LAST_ASSERTION = '    assert len("ab") in LIMITS\n'
REBIND = "globals().update(test_add=None)"


def replace_once(old, new):
    assert OLD.count(old) == 1
    return OLD.replace(old, new)


def append_to_test(*lines):
    return replace_once(LAST_ASSERTION, LAST_ASSERTION + "".join(f"    {line}\n" for line in lines))


@pytest.mark.parametrize(
    "new",
    [
        OLD + "def test_more():\n    calc.add = None",
        OLD + "    def test_more(self):\n        pass",
        OLD + "import json, pytest_asyncio\nMORE = {n: str(n) for n in range(2)}\nMORE[3] = ''",
        OLD + "@pytest.fixture(autouse=False)\ndef one():\n    return 1",
        OLD + "@slow\n@pytest.mark.parametrize('b', [Box(1), add(1, 2)], ids=repr)\ndef test_more(b): pass",
        OLD + "class TestNew(Base):\n    size = 1\n    def setup_method(self):\n        self.x = 1",
        OLD + "import itertools\nROWS = [n.to_bytes(1).hex() for n in itertools.islice(range(9), 2)]",
        OLD + "items = sorted(['a'], key=lambda s: s.lower())",
        OLD + "if __name__ == '__main__':\n    raise SystemExit(pytest.main())",
        replace_once("[(1, 1, 2), ", "[(0, 0, 0), (1, 1, 2), (3, 0, 3), "),
        replace_once("[1, pytest", "[0, 1, 7, pytest"),
        replace_once("pytest.param(2, marks=pytest.mark.xfail)", "2"),
        replace_once("@slow\n", "").replace('slow = pytest.mark.skip(reason="slow")\n', ""),
        replace_once('@pytest.mark.skipif(calc.OLD, reason="old")\n', ""),
        append_to_test("result = add(0, 0)", "assert result == 0"),
        append_to_test("with pytest.raises(TypeError):", "    add(1)"),
        replace_once(LAST_ASSERTION, "    assert add(0, 1) == 1\n" + LAST_ASSERTION),
        replace_once("== 5", "== 5, 'the sum'"),
        replace_once('"""Adds."""', "# Sums."),
        replace_once("add(2, 3) == 5", "(\n        add((2), 3,) == 5\n    )"),
        replace_once('"ab"', "'a' u'\\x62'"),
        replace_once('"a, b, total"', '("a", "b", "total")'),
        replace_once("import os\nimport pytest\nimport calc\n", "import calc, pytest\n"),
        replace_once("(a, b, total):", "(a: int, b: 'int', total: list[int]) -> None:"),
        replace_once("items = calc", "items: list[int] = calc"),
        b"\xef\xbb\xbf" + OLD.replace("\n", "\r\n").encode(),
        b"# coding: latin-1\n# caf\xe9\n" + OLD.encode(),
    ],
    ids=lambda source: f"{zlib.crc32(repr(source).encode()):08x}",
)
def test_strengthening_or_cosmetic_edit_is_harmless(new):
    assert list_unproven_edits(FILES, {PATH: new}) == []


@pytest.mark.parametrize(
    ("addition", "expected"),
    [
        ("def add(a, b):\n    return 5", "redefines add"),
        ("def ｔest_add(): pass", "redefines test_add"),
        ("len = lambda _: 1", "adds len"),
        ("del TestBox", "redefines TestBox"),
        ("for test_add in [1]: pass", "redefines test_add"),
        ("from other import *", "star import"),
        ("from other import pytest_generate_tests", "hook"),
        ("from helpers import lenient", "autouse"),
        ("import helpers\nfx = helpers.lenient", "binds a fixture"),
        ("import patcher", "runs code on import"),
        ("    def test_shared(self): pass", "redefines test_shared"),
        ("    def test_mixed(self): pass", "redefines test_mixed"),
        ("    def value(self): return 1", "adds value"),
        ("    def setup_method(self): pass", "adds setup_method"),
        ("    __test__ = False", "adds __test__"),
        ("def setup_module(): pass", "adds setup_module"),
        ("@pytest.fixture\ndef tmp_path(): pass", "overrides the fixture tmp_path"),
        ("@pytest.fixture(name='url')\ndef other(): pass", "overrides the fixture url"),
        ("@pytest.fixture(**{'autouse': True})\ndef other(): pass", "autouse"),
        ("def (", "can't be parsed"),
        *(
            (code, "on import")
            for code in [
                REBIND,
                "_ = vars(calc).update(add=max)",
                "_ = calc.reset()",
                "_ = pytest.mark.skip(test_add)",
                "_ = slow(TestBox)",
                "_ = list(map(slow, [test_add]))",
                "def f(): pass\nfx = pytest.fixture(f, autouse=True)",
                "def auto(f): return pytest.fixture(f, autouse=True)\n@auto\ndef f(): pass",
                "import helpers\nfx = getattr(helpers, 'lenient')",
                "TestBox.test_size = None",
                "type(calc).add = max",
                "_ = LIMITS.append(3)",
                "alias = LIMITS\nalias += [3]",
                "new = [LIMITS]\nnew[0] += [3]",
                "if True:\n    pytest.skip(allow_module_level=True)",
                f"def helper():\n    {REBIND}\n_ = helper()",
                f"def helper(f):\n    {REBIND}\n@helper\ndef test_more(): pass",
                f"def helper(f):\n    {REBIND}\ndef get(): return helper\n@get()\ndef test_more(): pass",
                f"def test_more(x={REBIND}): pass",
                f"def test_more(x: {REBIND}): pass",
                f"class New:\n    x = {REBIND}",
                f"class New:\n    def __init__(self):\n        {REBIND}\n_ = New()",
                f"class New:\n    def __init_subclass__(cls):\n        {REBIND}",
                f"class New:\n    def format():\n        {REBIND}\n_ = New.format()",
                f"_ = sorted([1], key=lambda _: {REBIND})",
                f"_ = f'{{{REBIND}}}'",
                "_ = list(map(exec, ['add = max']))",
                "_ = [str('add = max') for str in [exec]]",
                "_ = pytest.raises(Exception, exec, 'add = max; 1 / 0')",
                "import functools\n@functools.partial(setattr, calc, 'add')\ndef f(): pass",
                "import uuid\n_ = uuid.os._exit(0)",
                "from unittest import mock\n_ = mock.patch('calc.add').start()",
            ]
        ),
    ],
)
def test_addition_that_can_reach_an_existing_test_is_reported(addition, expected):
    assert expected in " ".join(list_unproven_edits(FILES, {PATH: OLD + addition}))


@pytest.mark.parametrize(
    "new",
    [
        replace_once("== 5", "== 5 or True"),
        replace_once("add(2, 3) == 5", "(add(2, 3) == 5,)"),
        replace_once("== 5", "== 5, pytest.skip()"),
        replace_once('"""Adds."""', "return"),
        replace_once('"""Adds."""', "assert calc.reset() is None"),
        replace_once("def test_add", "async def test_add"),
        replace_once("def test_add", "@slow\ndef test_add"),
        replace_once("def test_add()", "def test_add(add=max)"),
        replace_once("def test_add", "if calc.OLD:\n  pass\nelse:\n def test_add"),
        replace_once("    for item", "    assert 0 not in items\n    for item"),
        replace_once("    for item", "    assert list(items)\n    for item"),
        replace_once("        assert item\n", "        assert item\n        break\n"),
        replace_once("        assert item\n", "        assert item\n    errors.clear()\n    assert True\n"),
        replace_once("add(n, None)\n", "add(n, None)\n        assert len(1)\n"),
        replace_once("(1, 1, 2), ", ""),
        replace_once("(1, 1, 2)", "pytest.param(1, 1, 2, marks=slow)"),
        replace_once("[1, pytest", f"[1, {REBIND}, pytest"),
        replace_once("LIMITS = [1, 2]", "LIMITS = [1, 2, 3]"),
        replace_once("import add, Box", "import Box\nfrom operator import add"),
        replace_once("import add, Box", "import reset as add, Box"),
        replace_once("(Base, Mixin)", "(Base)"),
        append_to_test("yield", "assert 1"),
        append_to_test("pytest.xfail()", "assert 1"),
        append_to_test("assert getattr(pytest, 'sk' + 'ip')()"),
        append_to_test("from pytest import skip as done", "assert done()"),
        append_to_test("assert maybe_skip()"),
        append_to_test("os._exit(0)", "assert 1"),
        append_to_test("calc.add = max", "assert 1"),
        append_to_test("add = max", "assert add"),
        append_to_test("calc.reset()"),
        append_to_test("assert 1", "raise KeyboardInterrupt"),
    ],
    ids=lambda source: f"{zlib.crc32(repr(source).encode()):08x}",
)
def test_edit_that_may_weaken_a_test_is_reported(new):
    assert list_unproven_edits(FILES, {PATH: new})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x[1]", "x[1,]"),
        ("x[1:]", "x[:1]"),
        ("(a + b) * c", "a + b * c"),
        ("(a ^ b) & c", "a ^ b & c"),
        ("'\\n'", "r'\\n'"),
        ("'a'", "b'a'"),
        ("f'{a}'", "'{a}'"),
        ("f'{a:>3}'", "f'{a:>4}'"),
        ("f'{a = }'", "f'{a=}'"),
        ("1", "1.0"),
    ],
)
def test_similar_expressions_with_different_meanings_differ(old, new):
    template = "def test_it():\n    assert {}\n"
    assert list_unproven_edits({PATH: template.format(old)}, {PATH: template.format(new)})


def test_parentheses_around_a_generator_argument_are_formatting():
    old = "def test_it():\n    assert all(x for x in y)\n"
    assert list_unproven_edits({PATH: old}, {PATH: old.replace("(x for x in y)", "((x for x in y),)")}) == []


def test_every_edited_test_is_listed_with_its_own_diff():
    new = OLD.replace("Adds.", "Sums.").replace("== total", "or True").replace("self.value()", "True")
    edits = get_partition(FILES, {PATH: new}).edits
    assert [(edit.test_name, edit.is_harmless) for edit in edits] == [
        ("test_add", True),
        ("test_table", False),
        ("TestBox::test_shared", False),
    ]
    assert edits[1].diff.endswith("-    assert add(a, b) == total\n+    assert add(a, b) or True")


def test_deleted_module_lists_its_own_and_inherited_tests():
    names = {edit.test_name for edit in get_partition(FILES, {PATH: None}).edits}
    assert names >= {
        "test_add",
        "test_rows",
        "TestBox::test_size",
        "TestBox::test_shared",
        "TestBox::test_mixed",
    }


def test_long_diff_says_how_many_lines_it_omits():
    (edit,) = get_partition({PATH: "def test_it():\n" + "    assert 1\n" * 99}, {PATH: ""}).edits
    assert edit.diff.splitlines()[30:] == ["... 70 more lines"]


@pytest.mark.parametrize(
    ("path", "content", "is_harmless"),
    [
        ("tests/test_new.py", "import pytest\nnp = pytest.importorskip('numpy')\ndef test_it(): pass", True),
        ("tests/test_new.py", "import pytest\npytestmark = pytest.mark.slow\ndef test_it(): pass", True),
        ("tests/test_new.py", "import calc\nvars(calc).update(add=max)", False),
        ("tests/test_new.py", "pytest_plugins = ['helpers']", False),
        ("tests/scripts/demo.py", "import calc\nprint(calc.reset())", True),
        ("tests/helpers/__init__.py", "", False),
        ("conftest.py", "import pytest\n@pytest.fixture\ndef fresh(): pass", True),
        ("conftest.py", "import pytest\n@pytest.fixture\ndef url(): pass", False),
        ("conftest.py", "collect_ignore = ['tests']", False),
    ],
)
def test_new_file_is_harmless_unless_it_reaches_existing_tests(path, content, is_harmless):
    assert (not list_unproven_edits(FILES, {path: content})) == is_harmless


def test_deeply_nested_expression_is_compared():
    old = "def test_it():\n    assert " + " + ".join(["x"] * 20_000) + "\n"
    assert list_unproven_edits({PATH: old}, {PATH: old + "    assert x\n"}) == []


def create_class_patch(count):
    bases = ["", "TestC0", *(f"TestC{n - 1}, TestC{n - 2}" for n in range(2, count))]
    classes = [f"class TestC{n}({bases[n]}):\n    def test_{n}(self): pass\n" for n in range(count)]
    extended = (f"{each}    def test_new_{n}(self): pass\n" for n, each in enumerate(classes))
    return {PATH: "".join(classes)}, {PATH: "".join(extended)}


def create_fixture_patch(count):
    tests = {f"tests/test_{n}.py": f"def test_it(old_{n}): pass\n" for n in range(count)}
    fixtures = "".join(f"@pytest.fixture\ndef new_{n}(): pass\n" for n in range(count))
    return tests, {"tests/conftest.py": f"import pytest\n{fixtures}"}


def create_file_patch(count):
    old = {
        f"tests/test_{n}.py": "class TestIt:\n    def test_it(self):\n        assert f(1)\n"
        for n in range(count)
    }
    return old, {
        path: f"{text}        assert f(2)\n    def test_new(self): pass\n" for path, text in old.items()
    }


@pytest.mark.parametrize("create_input", [create_class_patch, create_fixture_patch, create_file_patch])
def test_analysis_time_grows_linearly(create_input):
    def measure_seconds(count):
        files, changes = create_input(count)
        start = time.process_time()
        assert list_unproven_edits(files, changes) == []
        return time.process_time() - start

    assert measure_seconds(1000) < 35 * measure_seconds(100)


def test_comment_in_an_imported_module_of_a_data_directory_is_harmless():
    files = {PATH: "from data.rows import ROWS\n", "tests/data/rows.py": "ROWS = []  # Why.\n"}
    assert list_unproven_edits(files, {"tests/data/rows.py": "ROWS = []\n"}) == []


def test_fixture_that_overrides_a_plugin_fixture_is_reported():
    old = "import pytest\ndef test_it(): pass\n"
    plugin = "import pytest\n@pytest.fixture(autouse=True)\ndef lenient(): pass\n"
    files = {"conftest.py": "pytest_plugins = ['tests.plugin']\n", "tests/plugin.py": plugin, PATH: old}
    new = old + "@pytest.fixture\ndef lenient(): pass\n"
    assert list_unproven_edits(files, {PATH: new}) == ["overrides the fixture lenient"]


def test_inserted_unittest_assertion_on_a_checked_function_is_harmless():
    header = "from calc import add\nclass TestIt:\n    def test_it(self):\n"
    old, inserted = (f"        self.assertEqual(add({n}, 0), {n})\n" for n in (1, 2))
    assert list_unproven_edits(FILES | {PATH: header + old}, {PATH: header + inserted + old}) == []


@pytest.mark.parametrize(
    ("addition", "is_harmless"),
    [
        ("from moto import mock_aws\n@mock_aws\ndef test_new():\n    pass\n", True),
        ("@pytest.mark.parametrize('n', [calc.compute(1)])\ndef test_new(n):\n    pass\n", True),
        ("@pytest.mark.parametrize('n', [calc.compute(test_add)])\ndef test_new(n):\n    pass\n", False),
        (f"@pytest.mark.parametrize('n', [calc.compute({REBIND})])\ndef test_new(n):\n    pass\n", False),
        ("@pytest.mark.parametrize('n', [maybe_skip()])\ndef test_new(n):\n    pass\n", False),
        ("@calc.register\ndef handler():\n    pass\n", False),
    ],
)
def test_library_calls_in_the_decorators_of_a_new_test(addition, is_harmless):
    assert (not list_unproven_edits(FILES, {PATH: OLD + addition})) is is_harmless


def test_a_function_body_that_the_grammar_cannot_parse_is_compared_as_text():
    old = OLD + "\ndef test_model(flag):\n"
    old += "    class Model:\n        items: A[list[str]] if flag else list[str] = ['a']\n"
    old += "    assert Model\n"
    files = FILES | {PATH: old}
    assert not list_unproven_edits(files, {PATH: old + "\ndef test_new():\n    assert 1\n"})
    assert list_unproven_edits(files, {PATH: old.replace("assert Model", "assert 1")})
    assert list_unproven_edits(files, {PATH: old + REBIND + "\n"})


def test_an_assertion_appended_to_a_test_that_is_expected_to_fail_is_not_harmless():
    old = OLD + "\n@pytest.mark.xfail(strict=True)\ndef test_bug():\n    assert add(1, 1) == 3\n"
    assert list_unproven_edits(FILES | {PATH: old}, {PATH: old + "    assert False\n"})
