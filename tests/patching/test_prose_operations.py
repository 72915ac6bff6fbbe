"""A reply that deletes or renames a file only in prose is rejected. Other uses of those words are ignored."""

import textwrap

import pytest

from patchgate_runner.patching import Rejected
from support.trees import CALC, DIFF, FIXED, applied

FILES = {"calc.py": CALC, "src/compat.py": "X = 1\n", "legacy/a.py": "A = 1\n", "notes": "n\n"}
FENCED_DIFF = f"```diff\n{DIFF}```\n"
DELETION = "*** Begin Patch\n*** Delete File: src/compat.py\n*** End Patch\n"
RENAME = "diff --git a/src/compat.py b/src/shim.py\nrename from src/compat.py\nrename to src/shim.py\n"
DELETION_SENTENCES = [
    "Delete `src/compat.py`.",
    "Also, delete src/compat.py since nothing imports it.",
    "I removed the now-unused `compat.py` file.",
    "I've also deleted **src/compat.py**, as it isn't needed.",
    "Delete `src/compat.py` because it is not used.",
    "This patch fixes the sign and removes `src/compat.py`.",
    "Then remove the file `src/compat.py` from the repository.",
    "`src/compat.py` is no longer needed and can be deleted.",
    "`src/compat.py` is not used any more, so delete it.",
    "`src/compat.py` is obsolete. Delete it.",
    "I fixed the cycle by deleting `src/compat.py`.",
    "Make sure to delete `src/compat.py`.",
    "You'll also need to remove `src/compat.py`.",
    "You can now delete `src/compat.py`.",
    "The file src/compat.py should be removed.",
    "### `src/compat.py` (deleted)",
    "**src/compat.py**: delete this file",
    "**src/compat.py**\n\n(delete this file)",
    "2. Delete: src/compat.py",
    "Deleted files:\n\n- `src/compat.py`",
    "Run `git rm src/compat.py` afterwards.",
]
RENAME_SENTENCES = [
    "Rename `src/compat.py` to `src/shim.py`.",
    "I moved compat.py to src/shim.py.",
    "`src/compat.py` has been renamed to `src/shim.py`.",
    "Renamed: src/compat.py -> src/shim.py",
    "Run `git mv src/compat.py src/shim.py`.",
]


@pytest.mark.parametrize(
    ("sentence", "edit", "expected_advice"),
    [(sentence, DELETION, "*** Delete File: src/compat.py") for sentence in DELETION_SENTENCES]
    + [(sentence, RENAME, "*** Move to:") for sentence in RENAME_SENTENCES],
)
def test_an_operation_needs_an_edit_that_carries_it_out(sentence, edit, expected_advice):
    for reply in (f"{FENCED_DIFF}\n{sentence}\n", f"{sentence}\n\n{FENCED_DIFF}", sentence):
        with pytest.raises(Rejected) as caught:
            applied(reply, FILES)
        assert (caught.value.code, expected_advice in caught.value.message) == ("malformed", True)
    assert applied(f"{sentence}\n\n{FENCED_DIFF}{edit}", FILES)[0]["src/compat.py"] is None


@pytest.mark.parametrize(
    "sentence", ["Delete the `legacy/` directory.", "Remove `src/compat.py` and `legacy/a.py`."]
)
def test_every_named_file_must_be_deleted(sentence):
    with pytest.raises(Rejected, match=r"to delete 'legacy/a\.py'"):
        applied(f"{sentence}\n{FENCED_DIFF}{DELETION}", FILES)


@pytest.mark.parametrize(
    "sentence",
    [
        "I removed the wrong sign from `calc.py`.",
        "Remove the unused import in `src/compat.py` some day.",
        "I removed `src/compat.py` from the list of suspects.",
        "Remove the `src/compat.py` import.",
        "This removes `src/compat.py`'s last caller.",
        "`src/compat.py`: removed nothing.",
        "The helper in `src/compat.py` was removed.",
        "Don't delete `src/compat.py`.",
        "I did not remove `src/compat.py`, since others import it.",
        "Rather than deleting `src/compat.py`, I fixed the sign.",
        "You could delete `src/compat.py`.",
        "We can delete `src/compat.py`, in a follow-up.",
        "Delete `src/compat.py` if nothing imports it.",
        "Should I delete `src/compat.py`?",
        "Deleting `src/compat.py` breaks the build.",
        "The clean target deletes `src/compat.py`.",
        "I moved the check from `src/compat.py` to `calc.py`.",
        "I renamed `total` in `calc.py` to `result`.",
        "Move `src/compat.py` to use the new API some day.",
        "I removed notes.",
        "I removed `src/compat.py` and `legacy/a.py` from the package data.",
        "The old code deleted `src/compat.py`, so the next run crashed.",
        "`reset()` should delete `src/compat.py`.",
        "To reproduce: delete `src/compat.py` and run the app.",
        "Removing `src/compat.py`, as you suggested, breaks the CLI.",
        "The installer will move `src/compat.py` to `/etc/app`.",
        "I moved the helper from `src/compat.py` to `calc.py`.",
        "There is no reason to delete `src/compat.py`.",
        "I decided against deleting `src/compat.py`.",
        "It crashes after deleting `src/compat.py`.",
        "Delete `build.log`.",
        "Removed:\n- the wrong sign in `calc.py`",
        "<think>\nDelete `src/compat.py`.\n</think>",
        "```text\nDelete src/compat.py.\n```",
    ],
)
def test_other_uses_of_the_words_are_ignored(sentence):
    assert applied(f"{sentence}\n\n{FENCED_DIFF}", FILES)[0] == {"calc.py": FIXED.encode()}


def test_a_file_that_is_deleted_and_written_again_is_rewritten():
    reply = f"Delete `calc.py` and start over.\n\ncalc.py\n```python\n{FIXED}```\n"
    assert applied(reply, FILES)[0] == {"calc.py": FIXED.encode()}


def test_a_targets_content_is_not_prose():
    assert applied("Delete `calc.py`.\n", FILES, "TODO.md")[0] == {"TODO.md": b"Delete `calc.py`.\n"}


@pytest.mark.parametrize(
    "message",
    [
        "Drop src/compat.py, it is no longer linted",
        "calc.py:\n```\nx = 1\n```",
        "--- a/notes\n+++ b/notes\n@@ -1 +1 @@\n-n\n+m",
    ],
)
def test_commit_message_in_git_show_output_is_skipped(message):
    header = f"commit {'a' * 40} (HEAD -> main)\nAuthor: A <a@example.com>\nDate:   Mon Jan 4 2027\n"
    patch = f"{header}\n{textwrap.indent(message, '    ')}\n\ndiff --git a/calc.py b/calc.py\n{DIFF}"
    assert applied(patch, FILES)[0] == {"calc.py": FIXED.encode()}
