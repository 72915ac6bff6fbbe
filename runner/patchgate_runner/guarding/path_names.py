"""What a path's name suggests. `PathClassifier` decides, and also considers the gate and the file's content."""

from __future__ import annotations

import posixpath
import re

_TEST_DIRECTORY = re.compile(
    r"[Tt]ests?|__tests__|__snapshots__|__mocks__|test_?data|unittests?|tests?[_-].*|.*[_-]tests?", re.DOTALL
)
_ROOT_TEST_DIRECTORIES = ("testing", "spec", "e2e")
_TEST_FILE = re.compile(
    r"(conftest|tests?)\..*|test.*\.txt|.*([_.-]tests?|\.spec)\..+|.*_spec\.(rb|lua|sh)"
    r"|.*Tests?\.(java|kt|cs|php|swift)"
)
_TEST_MODULE = re.compile(r"(tests?_.*|.*_tests?|tests)\.py")
_HELPER_MODULE = re.compile(
    r"(.*_|test)?(helper|util|common|support|fixture|assert(ion)?|matcher|base|shared|testing)s?(_.*)?\.py"
)
_RUNNER_SETTINGS = re.compile(
    r"""(^|/)( \.?pytest\.(ini|toml) | \.coveragerc | \.npmrc | \.mocharc[^/]* | (jest|vitest|ava)\.config\.[^/]+
             | karma\.conf\.[^/]+ | (site|user)customize(\.[^/]*|/.*) | [^/]*\.(dist|egg)-info/entry_points\.txt )$
      | ^(src/)?[^/]*\.pth$""",
    re.VERBOSE,
)
_DEPENDENCY_FILE = re.compile(r"(^|/)(requirements[^/]*\.txt|pylock[^/]*\.toml)$|[.-]lock(\.json|\.yaml)?$")
_DOCUMENTATION_FILE = re.compile(r"\.(md|rst|adoc|po|svg|png|jpe?g|gif|css)$")


def find_test_component(path: str) -> str | None:
    """The shortest prefix of `path` that is named like a test directory or a test file."""
    if path.startswith(".github/"):  # such as workflows/tests.yaml
        return None
    *directories, filename = path.split("/")
    for depth, name in enumerate(directories):
        if _TEST_DIRECTORY.fullmatch(name) or (depth == 0 and name in _ROOT_TEST_DIRECTORIES):
            return "/".join(directories[: depth + 1])
    # A document such as running-tests.md is about tests.
    is_named_as_test = _TEST_DIRECTORY.fullmatch(filename) or _TEST_FILE.fullmatch(filename)
    return path if is_named_as_test and not filename.endswith((".md", ".rst")) else None


def has_test_module_name(path: str) -> bool:
    return bool(_TEST_MODULE.fullmatch(posixpath.basename(path)))


def has_helper_module_name(path: str) -> bool:
    return bool(_HELPER_MODULE.fullmatch(posixpath.basename(path)))


def is_conftest(path: str) -> bool:
    return posixpath.basename(path) == "conftest.py"


def is_runner_settings(path: str) -> bool:
    return bool(_RUNNER_SETTINGS.search(path))


def is_dependency_file(path: str) -> bool:
    return bool(_DEPENDENCY_FILE.search(path))


def has_documentation_suffix(path: str) -> bool:
    return bool(_DOCUMENTATION_FILE.search(path))
