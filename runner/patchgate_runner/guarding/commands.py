"""Follows a step's command into the files that define what it does: its scripts, and the scripts that they run."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from patchgate_runner.files import Files
from patchgate_runner.guarding.recipes import get_make_recipes, get_package_scripts, get_tox_commands
from patchgate_runner.guarding.shell_syntax import ShellCommand, ShellScript, parse_shell

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_CONFIGURATION_FILES = {
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "just": ("justfile", "Justfile", ".justfile"),
    "rake": ("Rakefile",),
    "invoke": ("tasks.py",),
    "ctest": ("CMakeLists.txt",),
}
_SHELL = re.compile(r"(ba|da|z)?sh")
_INTERPRETER = re.compile(rf"{_SHELL.pattern}|(python|pypy)[\d.]*|node|perl|ruby|php|bats|source|\.|coverage")
_WRAPPER_WORD = re.compile(
    r"\w+=.*|\d+\w?|-.*|[!{]|exec|env|time|timeout|nice|command|xargs|xvfb-run|uv|poetry|pipenv|pdm|hatch|run"
    r"|nohup|setsid|stdbuf|/(usr/)?bin/(env|time|timeout)|if|then|else|elif|while|until|do"
)
_WRAPPER_OPTION_WITH_VALUE = re.compile(
    r"-[suI]|--(signal|unset|with|extra|group|python|project|package|env-file)"
)
_SCRIPT_NAME = re.compile(r"\.(py|sh|bash|bats|[cm]?js|pl|rb|php)$")
_SHELL_SCRIPT_NAME = re.compile(r"(^|/)([^./]+|[^/]*\.(sh|bash))$")
_CHECK_NAME = re.compile(r"check|test|verif|valid|lint|gate|smoke|compare|e2e|(^|/)ci\b")
_EXPECTATION_NAME = re.compile(r"expect|golden|\.(snap|ref|ok)$")
_VARIABLE_REFERENCE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_MAX_SCRIPT_COUNT = 200
_MAX_SCRIPT_BYTES = 1 << 18
_MAX_DIRECTORY_COUNT = 16
_MAX_VARIABLE_VALUES = 50


class CommandClosure:
    """A step's command, and every shell command that it leads to."""

    def __init__(self, command: str, files: Files) -> None:
        self.paths: set[str] = set()
        """Includes paths that don't exist, where a new file would take over."""
        self.commands: list[tuple[str, ...]] = []
        """The words of each simple command."""
        self._files = files
        self._words: list[str] = []
        self._queue = [(command, "", False)]
        self._queued = set(self._queue)
        for index, (text, directory, is_nested) in enumerate(self._queue):  # grows during iteration
            if index < _MAX_SCRIPT_COUNT:
                self._follow_script(parse_shell(text), directory, is_nested=is_nested)
        self.text = "\n".join([*map(" ".join, self.commands), *self._words])
        """One line for each command, variable value and redirected path."""

    def _follow_script(self, script: ShellScript, directory: str, *, is_nested: bool) -> None:
        directories = {"", directory}
        self._words += [
            *script.redirected_paths,
            *(each for values in script.variables.values() for each in values),
        ]
        compares_output = any(
            word in ("diff", "cmp", "grep") for each in script.commands for word in each.words
        )
        for command in script.commands:
            self.commands.append(command.words)
            for program, *arguments in _expand_variables(command, script):
                entered = (
                    arguments[0] if program == "cd" and arguments else dict(pairwise(arguments)).get("-C")
                )
                if entered and len(directories) < _MAX_DIRECTORY_COUNT:
                    directories |= set(_join_paths(entered, directories))
                if inline_script := _get_inline_script(program, arguments):
                    for each in sorted(directories):
                        self._enqueue(inline_script, each, is_nested=is_nested)
                elif posixpath.basename(program) in ("make", "gmake", "$MAKE", "${MAKE}"):
                    self._follow_make(arguments, directories)
                elif program in ("npm", "yarn", "pnpm"):
                    for path in _join_paths("package.json", directories):
                        self._add_path(path, get_package_scripts(self._read_text(path), arguments))
                else:
                    # A script captures the output of the program under test, but not that of a check.
                    is_captured = command.is_captured and (is_nested or compares_output)
                    self._follow_program(program, arguments, directories, is_captured=is_captured)
        for name in filter(_EXPECTATION_NAME.search, script.redirected_paths):
            self.paths.update(self._files.tree.files.keys() & set(_join_paths(name, directories)))

    def _follow_program(
        self, program: str, arguments: list[str], directories: set[str], *, is_captured: bool
    ) -> None:
        for name in _get_pytest_configuration([program, *arguments]):
            self.paths.update(_join_paths(name, directories))
        for name in arguments:
            if program in ("diff", "cmp") or _EXPECTATION_NAME.search(name):
                self.paths.update(
                    path for path in _join_paths(name, directories) if path in self._files.tree.files
                )
        for name in _list_scripts(program, arguments):
            for pattern in _join_paths(name, directories):
                for path in self._expand_glob(pattern):
                    if not is_captured or _CHECK_NAME.search(path):
                        self._add_path(path, self._read_commands(path))

    def _follow_make(self, arguments: list[str], directories: set[str]) -> None:
        options = dict(pairwise(arguments))
        values = {options.get(option) for option in ("-C", "-f", "-j")}
        targets = [each for each in arguments if each not in values and re.fullmatch(r"[\w./][\w./-]*", each)]
        for name in [options["-f"]] if "-f" in options else _MAKEFILES:
            for path in _join_paths(name, directories):
                text = self._read_text(path)
                for included in " ".join(re.findall(r"(?m)^-?include (.*)", text)).split()[:50]:
                    self.paths.update(paths := list(_join_paths(included, {posixpath.dirname(path)})))
                    text += "\n" + self._read_text(paths[0])
                self._add_path(path, get_make_recipes(text, targets))

    def _expand_glob(self, pattern: str) -> list[str]:
        if "*" not in pattern:
            return [pattern]
        depth = pattern.count("/")
        return [
            path for path in self._files.tree.files if fnmatchcase(path, pattern) and path.count("/") == depth
        ]

    def _add_path(self, path: str, commands: str) -> None:
        self.paths.add(path)
        self._enqueue(commands, posixpath.dirname(path), is_nested=True)

    def _enqueue(self, text: str, directory: str, *, is_nested: bool) -> None:
        if text and (item := (text, directory, is_nested)) not in self._queued:
            self._queued.add(item)
            self._queue.append(item)

    def _read_commands(self, path: str) -> str:
        if posixpath.basename(path) == "tox.ini":
            return get_tox_commands(self._read_text(path))
        return self._read_text(path) if _SHELL_SCRIPT_NAME.search(path) else ""

    def _read_text(self, path: str) -> str:
        content = (self._files.read(path) or b"")[:_MAX_SCRIPT_BYTES]
        is_other_language = b"\0" in content or re.match(rb"#!.*(python|node|perl|ruby)", content)
        return "" if is_other_language else content.decode("utf-8-sig", errors="replace")


def _expand_variables(command: ShellCommand, script: ShellScript) -> Iterator[list[str]]:
    """Yields the command without wrappers such as `env`: as written, and for each value of its variables."""
    references = (_VARIABLE_REFERENCE.fullmatch(word) for word in command.words)
    values = [script.variables.get(match[1] or match[2], []) if match else [] for match in references]
    variants: list[Sequence[str]] = [command.words]
    for index in range(min(max(map(len, values)), _MAX_VARIABLE_VALUES)):
        pairs = zip(command.words, values, strict=True)
        variants.append(
            [part for word, each in pairs for part in (each[index % len(each)].split() if each else [word])]
        )
    for words in variants:
        start = 0
        while start < len(words) and _WRAPPER_WORD.fullmatch(words[start]):
            start += 2 if _WRAPPER_OPTION_WITH_VALUE.fullmatch(words[start]) else 1
        if words[start:]:
            yield list(words[start:])


def _get_inline_script(program: str, arguments: list[str]) -> str:
    if program == "eval":
        return " ".join(arguments)
    if not _SHELL.fullmatch(posixpath.basename(program)):
        return ""
    return next((script for option, script in pairwise(arguments) if re.fullmatch(r"-[a-z]*c", option)), "")


def _get_pytest_configuration(words: list[str]) -> Iterator[str]:
    start = next(
        (index for index, word in enumerate(words) if word.endswith(("pytest", "py.test"))), len(words)
    )
    for word, following in pairwise([*words[start:], ""]):
        if word in ("-c", "--config-file"):
            yield following
        elif word.startswith(("-c", "--config-file=")):
            yield word.removeprefix("--config-file=").removeprefix("-c")
        elif word.startswith("@"):  # a file of further arguments
            yield word[1:]


def _list_scripts(program: str, arguments: list[str]) -> Iterator[str]:
    yield from _CONFIGURATION_FILES.get(program, ())
    is_interpreter = _INTERPRETER.fullmatch(posixpath.basename(program) or program)
    if ("/" in program or _SCRIPT_NAME.search(program)) and not is_interpreter:
        yield program
    elif (is_interpreter or program.startswith("$")) and arguments[:1] not in (["-n"], ["--check"]):
        script = next((each for each in arguments if each in ("-m", "-c") or _SCRIPT_NAME.search(each)), None)
        if script == "-m" and (rest := arguments[arguments.index("-m") + 1 :][:100]):
            yield from _list_scripts(rest[0], rest[1:])
            for module in rest if rest[0] == "unittest" else rest[:1]:
                names = module.removesuffix(".py").split(".")
                for stem in ("/".join(names[:depth]) for depth in range(1, len(names) + 1)):
                    yield from (
                        f"{root}{stem}{end}" for root in ("", "src/") for end in (".py", "/__main__.py")
                    )
        elif script:
            yield from [script] if script != "-c" else []
        elif is_interpreter:  # a script with no suffix
            yield from [each for each in arguments if not each.startswith("-") and each != "pipefail"][:1]


def _join_paths(name: str, directories: set[str]) -> Iterator[str]:
    # A script often names its siblings through a variable that holds its own directory.
    name = re.sub(r"^.*[$}]\w*/", "", name.removeprefix("/work/"))
    return (posixpath.normpath(posixpath.join(directory, name)) for directory in sorted(directories))
