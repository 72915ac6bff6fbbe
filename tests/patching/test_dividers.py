"""A SEARCH/REPLACE block may contain lines of '=' besides its divider."""

import pytest

from patchgate_runner.patching import Rejected
from support.trees import applied

CONFLICT = "<<<<<<< HEAD\nlimit = 1\n=======\nlimit = 2\n>>>>>>> topic\n"


def format_block(path, search, replacement):
    return f"{path}\n```\n<<<<<<< SEARCH\n{search}=======\n{replacement}>>>>>>> REPLACE\n```\n"


def get_rejection_code(reply, files):
    with pytest.raises(Rejected) as caught:
        applied(reply, files)
    return caught.value.code


@pytest.mark.parametrize("length", [3, 5, 6, 7, 8, 9, 30])
@pytest.mark.parametrize("path", ["guide.rst", "guide.md"])
@pytest.mark.parametrize(
    ("search", "replacement"),
    [
        ("Install\n{0}\n\nUse pip.\n", "Install\n{0}\n\nUse uv.\n"),
        ("Install\n{0}\n", "Set up\n{0}\n"),
        ("Install\n{0}\n\nUse pip.\n", "See the wiki for the steps.\n"),
        ("Use pip.\n", "Use pip.\n\nUpgrade\n{0}\n\nUse pip again.\n"),
        ("{0}\nProject\n{0}\n", "{0}\nProgram\n{0}\n"),
        (
            "Install\n{0}\n\nUse pip.\n\nLicense\n{0}\n\nMIT\n",
            "Install\n{0}\n\nUse uv.\n\nLicense\n{0}\n\nBSD\n",
        ),
    ],
)
def test_underlines_are_text_and_a_second_application_is_detected(length, path, search, replacement):
    document = "{0}\nProject\n{0}\n\nInstall\n{0}\n\nUse pip.\n\nLicense\n{0}\n\nMIT\n"
    document, search, replacement = (text.format("=" * length) for text in (document, search, replacement))
    reply, expected = format_block(path, search, replacement), document.replace(search, replacement)
    assert applied(reply, {path: document})[0] == {path: expected.encode()}
    is_rewrite = replacement.startswith(("See", "Set"))
    expected_codes = ("already_applied", "no_match") if is_rewrite else ("already_applied",)
    assert get_rejection_code(reply, {path: expected}) in expected_codes


def test_conflict_markers_are_resolved():
    reply = format_block("a.py", CONFLICT, "limit = 2\n")
    assert applied(reply, {"a.py": f"x = 0\n{CONFLICT}y = 0\n"})[0] == {"a.py": b"x = 0\nlimit = 2\ny = 0\n"}


def test_a_new_file_may_have_an_underline():
    assert applied(format_block("new.rst", "", "Install\n=======\n"))[0] == {"new.rst": b"Install\n=======\n"}


def test_a_docstring_may_gain_an_underline():
    new = '"""Tools.\n\nExample\n=======\n"""\n'
    assert applied(format_block("a.py", '"""Tools."""\n', new), {"a.py": '"""Tools."""\n'})[0] == {
        "a.py": new.encode()
    }


def test_a_block_may_match_an_underline_that_an_earlier_block_added():
    reply = format_block("a.md", "one\n", "Install\n=======\ntwo\n")
    reply += format_block("a.md", "Install\n=======\ntwo\n", "Install\n=======\nthree\n")
    assert applied(reply, {"a.md": "one\n"})[0] == {"a.md": b"Install\n=======\nthree\n"}


@pytest.mark.parametrize(
    ("path", "content", "search", "replacement", "expected_code"),
    [
        ("a.rst", "Install\n=======\nUse pip.\n", "Install\n=======\nUse pop.\n", "Gone.\n", "ambiguous"),
        ("a.rst", "Install\n========\nUse pip.\n", "Install\n=======\nUse pip.\n", "Gone.\n", "ambiguous"),
        ("a.rst", "Usage\n=====\nUse pip.\n", "Usage\n=====\nUse pop.\n", "Gone.\n", "no_match"),
        ("a.rst", "Usage\n=====\n", "Install\n=======\n", "Support\n=======\n", "no_match"),
        ("a.md", "a\n=======\nb\n=======\nc\n", "a\n=======\nb\n", "d\n", "ambiguous"),
        ("a.py", "x = 1\n", "x = 1\n", "x = 2\n=======\n", "ambiguous"),
        ("a.py", "x = 1\n", "x = 1\n", "x = 2\n=======\nx = 3\n", "ambiguous"),
    ],
)
def test_an_undecidable_or_unmatched_block_is_rejected(path, content, search, replacement, expected_code):
    assert get_rejection_code(format_block(path, search, replacement), {path: content}) == expected_code
