"""A stub that omits a binary file's content is dropped for a cache file, and rejected for any other."""

import pytest

from patchgate_runner.patching import Rejected
from support.trees import CALC, DIFF, FIXED, applied

FILES = {
    "calc.py": CALC,
    "__pycache__/calc.cpython-312.pyc": b"\0",
    "tests/fixtures/__pycache__/orphan.cpython-312.pyc": b"\0",
    "vendor/tool.py": "",
    "vendor/tool.pyc": b"\0",
    "tests/.coverage": b"\0",
    "logo.png": b"\0",
}


def format_git_stub(path):
    mode, old = ("", f"a/{path}") if path in FILES else ("new file mode 100644\n", "/dev/null")
    return f"diff --git a/{path} b/{path}\n{mode}index 0000000..5f3a9c1\nBinary files {old} and b/{path} differ\n"


def format_plain_stub(path):
    return f"Binary files old/{path} and new/{path} differ\n"


def format_only_in_stub(path):
    return "Only in {}: {}\n".format(*f"new/{path}".rsplit("/", 1))


def format_stub_with_names(path):
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\nBinary files differ\n"


FORMATTERS = [format_git_stub, format_stub_with_names, format_plain_stub, format_only_in_stub]


@pytest.mark.parametrize("format_stub", FORMATTERS)
@pytest.mark.parametrize(
    "path",
    [
        "__pycache__/calc.cpython-312.pyc",
        "tests/__pycache__/test_calc.cpython-313-pytest-9.0.2.pyc",
        "calc.pyc",
        ".coverage",
        "docs/.DS_Store",
        ".mypy_cache/3.13/cache.db",
        ".calc.py.swp",
    ],
)
def test_a_cache_stub_is_dropped_and_listed(format_stub, path):
    for text in (format_stub(path) + DIFF, DIFF + format_stub(path)):
        changes, repairs = applied(text, FILES)
        assert changes == {"calc.py": FIXED.encode()}
        assert [path in repair for repair in repairs] == [True]


@pytest.mark.parametrize("format_stub", FORMATTERS)
@pytest.mark.parametrize(
    "path",
    [
        "logo.png",
        "cache/model.bin",
        "sourceless.pyc",
        "vendor/tool.pyc",
        "tests/.coverage",
        "tests/fixtures/__pycache__/orphan.cpython-312.pyc",
        "__pycache__/../logo.png",
    ],
)
def test_a_stub_for_another_file_is_rejected(format_stub, path):
    with pytest.raises(Rejected, match="git diff --binary"):
        applied(DIFF + format_stub(path), FILES)


@pytest.mark.parametrize("start", ["Binary\xa0files", "\x1b[1mBinary files"])
def test_a_damaged_stub_does_not_create_an_empty_file(start):
    stub = f"diff --git a/new.png b/new.png\nnew file mode 100644\n{start} /dev/null and b/new.png differ\n"
    with pytest.raises(Rejected, match="is missing"):
        applied(stub + DIFF, FILES)


def test_a_patch_with_only_cache_stubs_is_empty():
    with pytest.raises(Rejected) as caught:
        applied(format_git_stub(".coverage"), FILES)
    assert caught.value.code == "empty"


@pytest.mark.parametrize("path", ["__pycache__/calc.cpython-312.pyc", "__pycache__/untracked.pyc"])
def test_a_deleted_cache_file_is_deleted_if_the_repo_has_it(path):
    stub = f"diff --git a/{path} b/{path}\ndeleted file mode 100644\nBinary files a/{path} and /dev/null differ\n"
    expected = {"calc.py": FIXED.encode()} | ({path: None} if path in FILES else {})
    assert applied(stub + DIFF, FILES)[0] == expected
