"""What the code itself shows about a test that a patch breaks or removes."""

from __future__ import annotations

import builtins
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property

from patchgate.tree import Changes
from patchgate_images.guest import ids
from patchgate_runner.files import Files
from patchgate_runner.guarding import ProtectedEdit, ReferenceIndex, find_removed_names
from patchgate_runner.judging.tests import ComparedTest

_WORD = re.compile(r"\w+")
_FILE_NAME = re.compile(r"[\w.-]+")
_QUOTED_WORD = re.compile(r"""['"](\w+)['"]""")
_OPERATOR_ERROR = re.compile(
    r"TypeError: .*(?:unsupported operand|not supported between|object (?:is|has|does) no)"
)
_MISSING_FIXTURE = re.compile(r"fixture '\w+' not found")
_LOOKUP_ERROR = re.compile(r"(?m)\b(?:Attribute|Import|ModuleNotFound|Name|Type|Reference)Error\b.*")
_DEFINITION = re.compile(
    r"(?m)\b(?:function|func|fn|def|class|struct|enum|interface|const|let|var)[ \t]+(\w+)|\b(\w+)\([^()\n]*\)\s?\{"
)
_NON_CODE_SUFFIXES = (".md", ".rst", ".txt", ".json", ".toml", ".yml", ".yaml", ".lock")
_GENERIC_NAMES = frozenset(
    (*vars(builtins), "self", "cls", "pytest", "unittest", "mark", "parametrize", "raises")
)


class CodeEvidence:
    """Analyses only what it is asked about, since most patches break no test."""

    def __init__(
        self,
        old: Files,
        new: Files,
        source_changes: Changes,
        edits: Sequence[ProtectedEdit],
        removed_modules: frozenset[str],
    ) -> None:
        """`removed_modules` are those of the dependencies that the patch drops."""
        self._removed_modules = removed_modules
        self._old, self._new, self._source_changes, self._edits = old, new, source_changes, edits
        self._old_references, self._new_references = ReferenceIndex(old), ReferenceIndex(new)
        self._edited_paths = {edit.path for edit in edits if not edit.is_harmless}

    def is_subject_removed(self, test: ComparedTest) -> bool:
        """Whether the old `test` uses a function, class or module that the patch removes."""
        if not self._removed_names:
            return False
        message = test.after.message if test.after and not test.after.collector else ""
        # A test may reach a function such as `run_export` through the string "export".
        dispatch_keys = {name.partition("_")[2] for name in self._removed_names if name[0] != "_"}
        if self.names_removed_code(message) or not dispatch_keys.isdisjoint(_QUOTED_WORD.findall(message)):
            return True
        names = self._old_references.get_referenced_names(
            test.path, get_test_name(test.before_id), transitive=True
        )
        return self.is_named_after_removed_code(test) or not self._removed_names.isdisjoint(
            names if test.path.endswith(".py") else self._words_removed_from_tests
        )

    def is_named_after_removed_code(self, test: ComparedTest) -> bool:
        """Whether `test` is the doctest of removed code, or a case whose parameter names removed code."""
        path, _, name = ids.get_node_id(test.before_id).partition("::")
        function_name, _, parameters = name.partition("[")
        is_doctest = path.endswith(".py") and test.path in self._source_changes
        words = [*_WORD.findall(parameters), *(function_name.split(".")[-1:] if is_doctest else ())]
        words += _WORD.findall(test.before_id.partition(ids.SUBTEST_QUALIFIER)[2])
        file_names = _FILE_NAME.findall(parameters)
        return not (self._removed_file_names.isdisjoint(file_names) and self._removed_names.isdisjoint(words))

    def names_removed_code(self, failure_message: str) -> bool:
        """Whether the message has an error about a name, operator or plug-in that the patch removes."""
        if self._removed_modules and _MISSING_FIXTURE.search(failure_message):
            return True
        if _OPERATOR_ERROR.search(failure_message) and any(
            name.endswith("__") for name in self._removed_names
        ):
            return True
        words = {word for line in _LOOKUP_ERROR.findall(failure_message) for word in _WORD.findall(line)}
        return any(word in self._removed_names or f"{word}=" in self._removed_names for word in words)

    def uses_changed_code(self, test: ComparedTest) -> bool:
        """Whether the old `test`, its marks or its fixtures use a name that occurs on a changed source line."""
        names = self._old_references.get_referenced_names(test.path, get_test_name(test.id), transitive=True)
        return not (names - _GENERIC_NAMES).isdisjoint(self._changed_words)

    def is_doctest_subject_in_place(self, test: ComparedTest) -> bool:
        """Whether the source file of the old doctest still defines the function or class that it documented."""
        name = re.escape(get_test_name(test.before_id).rpartition(".")[2])
        content = self._new.read(test.path) if test.path in self._source_changes else None
        return bool(content and re.search(rf"\b(?:def|class)\s+{name}\b".encode(), content))

    def is_in_edited_file(self, test: ComparedTest) -> bool:
        return test.path in self._edited_paths

    def is_edited_doctest(self, test: ComparedTest) -> bool:
        """A doctest is part of the source, so its old version never runs on the new code."""
        return test.path in self._source_changes and self.is_in_edited_file(test)

    def has_edited_test_of_removed_code(self) -> bool:
        """For a step that reports no individual tests."""
        edits = (edit for edit in self._edits if edit.test_name and not edit.is_harmless)
        name_sets = (
            self._old_references.get_referenced_names(e.path, e.test_name, transitive=True) for e in edits
        )
        return any(not self._removed_names.isdisjoint(names) for names in name_sets) or (
            not self._removed_names.isdisjoint(self._words_removed_from_tests)
        )

    def is_similar(self, old_test: ComparedTest, new_test: ComparedTest) -> bool:
        """Whether `new_test` may be `old_test` under another name: it uses most of the same names."""
        if not old_test.path.endswith(".py"):
            return old_test.before_id.rpartition("::")[0] == new_test.id.rpartition("::")[0]
        old_names = self._old_references.get_referenced_names(
            old_test.path, get_test_name(old_test.before_id), transitive=False
        )
        old_names = frozenset(name for name in old_names - _GENERIC_NAMES if not name.startswith("assert"))
        new_names = self._new_references.get_referenced_names(
            new_test.path, get_test_name(new_test.id), transitive=True
        )
        return 2 * len(old_names & new_names) > len(old_names)

    @cached_property
    def _removed_names(self) -> frozenset[str]:
        """In languages that have no parser here, definitions are found by their usual keywords."""
        paths = [path for path in self._source_changes if not path.endswith((".py", *_NON_CODE_SUFFIXES))]
        old_text, new_text = (
            "\n".join((files.read(path) or b"").decode(errors="replace") for path in paths)
            for files in (self._old, self._new)
        )
        names = {keyword or function for keyword, function in _DEFINITION.findall(old_text)}
        names.update(posixpath.basename(path).partition(".")[0] for path in paths if not self._new.has(path))
        names.difference_update(_WORD.findall(new_text), ("",))
        return find_removed_names(self._old, self._new, self._source_changes) | self._removed_modules | names

    @cached_property
    def _changed_words(self) -> frozenset[str]:
        words: set[str] = set()
        for path in (path for path in self._source_changes if not path.endswith(_NON_CODE_SUFFIXES)):
            old_lines, new_lines = (
                set((files.read(path) or b"").splitlines()) for files in (self._old, self._new)
            )
            words.update(_WORD.findall(b"\n".join(old_lines ^ new_lines).decode(errors="replace")))
        return frozenset(words)

    @cached_property
    def _removed_file_names(self) -> frozenset[str]:
        return frozenset(
            posixpath.basename(path) for path, entry in self._source_changes.items() if not entry
        )

    @cached_property
    def _words_removed_from_tests(self) -> frozenset[str]:
        """Of the test files that aren't Python."""
        words: set[str] = set()
        for path in {edit.path for edit in self._edits if not edit.path.endswith(".py")}:
            old_words, new_words = (
                set(_WORD.findall((files.read(path) or b"").decode(errors="replace")))
                for files in (self._old, self._new)
            )
            words |= old_words - new_words
        return frozenset(words)


def get_test_name(result_id: str) -> str:
    """Returns the part of a pytest id that follows the file, without parameters."""
    return ids.get_function_id(result_id).partition("::")[2]
