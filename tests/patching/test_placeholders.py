"""An ellipsis that replaces real code is `elided` in every format. Other uses of it are applied."""

import difflib

import pytest

from patchgate_runner.patching import Rejected
from patchgate_runner.patching.binary import blob_id
from support.trees import applied

BODY = "        lines = self.path.read_text()\n        return lines.split()\n"
METHOD = f"    def load(self):\n{BODY}"
SOURCE = f'''\
LIMITS = {{
    "rows": 10,
    "columns": 20,
}}


class Closeable(Protocol):
    def close(self):
        ...


class Store:
{METHOD}
    def flush(self):
        pass

    def save(self, lines):
        """Write the lines."""
        text = " ".join(lines)
        try:
            self.path.write_text(text)
        except OSError:
            log(text)
        return text
'''
SCRIPT = "function load(path) {\n  const text = read(path);\n  return text;\n}\n\nconst LIMIT = 1;\n"


def format_replies(path, old, new):
    diff = "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{path}", f"b/{path}"))
    return [
        f"The complete `{path}`:\n```\n{new}```\n",
        f"```diff\n{diff}```\n",
        f"{path}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n",
        f"*** Begin Patch\n*** Update File: {path}\n{diff[diff.index('@@') :]}*** End Patch\n",
    ]


def assert_elided(path, old, new):
    for reply in format_replies(path, old, new):
        with pytest.raises(Rejected) as caught:
            applied(reply, {path: old})
        assert caught.value.code == "elided", reply


def assert_applied(path, old, new):
    for reply in format_replies(path, old, new):
        assert applied(reply, {path: old})[0] == {path: new.encode()}


@pytest.mark.parametrize(
    "placeholder",
    [
        "...",
        "…",
        "....",
        ". . .",
        "(...)",
        "[...]",
        "<...>",
        "Ellipsis",
        "return ...",
        '"""..."""',
        "...  # as it was",
    ],
)
def test_a_placeholder_for_a_function_body_is_elided(placeholder):
    assert_elided("store.py", SOURCE, SOURCE.replace(BODY, f"        {placeholder}\n"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (METHOD, "    def load(self): ...\n"),
        (METHOD, "    def load(\n        self, mode\n    ): ...\n"),
        (METHOD, "    ...\n"),
        (BODY, '        """Read the lines."""\n        ...\n'),
        (BODY, "        check(self)\n        lock(self)\n        log(self)\n        ...\n"),
        ('        text = " ".join(lines)\n', "        ...\n"),
        ("            self.path.write_text(text)\n", "            ...\n"),
        (SOURCE[SOURCE.index(METHOD) :], "    ...\n"),
        (SOURCE[SOURCE.index("class Store") :], "...\n"),
        (SOURCE[: SOURCE.index("\n\n")], "LIMITS = {...}"),
        ('    "rows": 10,\n', "    ...\n"),
    ],
)
def test_a_placeholder_for_other_python_code_is_elided(old, new):
    assert_elided("store.py", SOURCE, SOURCE.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            METHOD,
            f"    @overload\n    def load(self) -> list: ...\n"
            f"    @t.overload\n    def load(self):\n        ...\n{METHOD}",
        ),
        (METHOD, "    @abc.abstractmethod\n    def load(self):\n        ...\n"),
        (f"class Store:\n{METHOD}", "class Store(typing.Protocol[T]):\n    def load(self): ...\n"),
        (METHOD, f"{METHOD}\n    def on_load(self): ...\n"),
        (METHOD, "    def on_load(self): ...\n"),
        ("        pass\n", "        ...\n"),
        ("    def close(self):\n        ...\n", "    def close(self, force): ...\n"),
        ("class Store:", "class StoreError(Exception): ...\n\n\nclass Store:"),
        (BODY, '        """\n        >>> load()\n        ...\n        """\n        return []\n'),
        (BODY, "        return self.array[\n            ...,\n            0,\n        ]\n"),
        (BODY, "        return Field(\n            ...,\n            title='x',\n        )\n"),
        ("        return text\n", "        with self.lock:\n            ...\n        return len(text)\n"),
    ],
)
def test_an_ellipsis_that_hides_no_code_is_applied(old, new):
    assert_applied("store.py", SOURCE, SOURCE.replace(old, new))


def test_a_stub_file_may_replace_bodies():
    assert_applied("store.pyi", SOURCE, SOURCE.replace(BODY, "        ...\n"))


@pytest.mark.parametrize("body", ["{\n  ...\n}", "{ ... }", "{ /* ... */ }", "{\n  …\n}"])
def test_a_placeholder_in_another_language_is_elided(body):
    assert_elided("store.js", SCRIPT, f"function load(path) {body}\n\nconst LIMIT = 2;\n")


def test_spread_syntax_and_a_yaml_document_end_are_applied():
    assert_applied(
        "store.js", SCRIPT, "function load(path) {\n  return { ...path };\n}\n\nconst LIMIT = 1;\n"
    )
    assert_applied("a.yaml", "a: 1\nb: 2\nc: 3\n", "a: 1\n...\n")


@pytest.mark.parametrize("body", ["...", "# no changes needed\n        pass"])
def test_git_diff_is_exempt_only_if_its_blob_id_is_correct(body):
    new = SOURCE.replace(BODY, f"        {body}\n")
    lines = difflib.unified_diff(SOURCE.splitlines(True), new.splitlines(True), "a/store.py", "b/store.py")
    old_id, new_id = (blob_id(text.encode())[:7] for text in (SOURCE, new))
    patch = f"diff --git a/store.py b/store.py\nindex {old_id}..{new_id} 100644\n{''.join(lines)}"
    assert applied(patch, {"store.py": SOURCE})[0] == {"store.py": new.encode()}
    with pytest.raises(Rejected, match="stands in for code"):
        applied(patch.replace(new_id, "1234567"), {"store.py": SOURCE})
