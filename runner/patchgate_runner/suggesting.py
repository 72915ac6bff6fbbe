"""Suggests a first gate spec from what a repo holds."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from patchgate.errors import InvalidRequest
from patchgate_runner.environment.pyproject import required_python

Read = Callable[[str], str]
"""A file's text, or nothing if there is no such file."""

_DEFAULT_PYTHON = "3.11.2"
_OTHER_PYTHONS = ("3.12", "3.13", "3.14", "3.10", "3.9")
_PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_UNITTEST_FILE = re.compile(r"(^|/)test[^/]*\.py$")
_SCRIPT = re.compile(r"\.[cm]?js$")
_CPP = (".cpp", ".cc", ".cxx")
_NODE_TEST = "node --test --test-reporter=junit --test-reporter-destination=report.xml"


@dataclass(frozen=True, slots=True)
class _Step:
    why: str
    name: str
    run: str
    junit: str = ""
    cases: str = ""
    apt: tuple[str, ...] = ()


def suggest_spec(paths: Collection[str], read: Read, program: str = "") -> str:
    """`program` is the command for golden cases. Raises InvalidRequest if there is nothing to go by."""
    paths = sorted(path for path in paths if "node_modules/" not in path)
    suites = [*_python_suite(paths, read), *_node_suite(paths, read)]
    steps = [*suites, *_make_suite(paths, read, bool(suites)), *_golden(paths, read, program)]
    if not steps:
        raise InvalidRequest(
            "Found no pytest or unittest files, golden cases, `node --test` files or Makefile with a test "
            'target. Write patchgate.toml by hand; this is enough:\n[[step]]\nrun = "your test command"'
        )
    blocks = ["# The gate that every patch must get through. Commit this file."]
    environment = [*_base(read)]
    in_base = set() if environment else {"make"}
    if apt := sorted({name for step in steps for name in step.apt} - in_base):
        environment.append(f"apt = {json.dumps(apt)}  # Debian packages")
    if environment:
        blocks.append("\n".join(["[environment]", *environment]))
    for step in steps:
        keys = {"name": step.name, "run": step.run, "junit": step.junit, "cases": step.cases}
        lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value]
        blocks.append("\n".join([f"# {step.why}", "[[step]]", *lines]))
    blocks.append('# These are the defaults.\n# [limits]\n# timeout = "5m"\n# memory = "512MiB"')
    return "\n\n".join(blocks) + "\n"


def _base(read: Read) -> Iterator[str]:
    with suppress(ValueError, TypeError, AttributeError):
        allowed = SpecifierSet(required_python(tomllib.loads(read("pyproject.toml"))))
        # An image's tag stands for the latest release of that series.
        fitting = [version for version in ("3.11", *_OTHER_PYTHONS) if f"{version}.99" in allowed]
        if _DEFAULT_PYTHON not in allowed and fitting:
            yield f'base = "python:{fitting[0]}-slim-bookworm"  # requires-python rules out {_DEFAULT_PYTHON}'


def _python_suite(paths: list[str], read: Read) -> Iterator[_Step]:
    usual = [path for path in paths if _PYTEST_FILE.search(path)]
    configured = any(
        "python_files" in read(name) for name in ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
    )
    # unittest also finds tests.py and testcalc.py, which pytest would pass over.
    unusual = not configured and any(
        _UNITTEST_FILE.search(path)
        and not _PYTEST_FILE.search(path)
        and re.search(r"TestCase\b.*?def test", read(path), re.DOTALL)
        for path in paths
    )
    if usual or unusual or configured:
        run = "pytest -q -o 'python_files=test*.py *_test.py'" if unusual else "pytest -q"
        yield _Step("pytest reports each test, those written for unittest too.", "tests", run)


def _node_suite(paths: list[str], read: Read) -> Iterator[_Step]:
    named = (path for path in paths if "test" in path and _SCRIPT.search(path))
    if "node --test" in read("package.json") or any("node:test" in read(path) for path in named):
        why = "Each test in the JUnit report counts. There is no network, so npm can't install anything."
        yield _Step(why, "node", _NODE_TEST, junit="report.xml", apt=("nodejs",))


def _make_suite(paths: list[str], read: Read, has_suite: bool) -> Iterator[_Step]:
    makefile = read("GNUmakefile") or read("makefile") or read("Makefile")
    for target in ("test", "check"):
        if rule := re.search(rf"^{target}\s*:(?!=).*(?:\n(?:\t.*|\r?))*", makefile, re.MULTILINE):
            repeats_suite = re.search(r"py\.?test|unittest|\b(tox|nox|npm|node|coverage)\b", rule[0], re.I)
            if not (has_suite and repeats_suite):
                yield _Step(
                    "Its exit status decides.", "make", f"make {target}", apt=("make", *_compilers(paths))
                )
            return


def _golden(paths: list[str], read: Read, program: str) -> Iterator[_Step]:
    places = [path for path in paths if posixpath.basename(path) == "golden_cases.json"]
    places += sorted(
        {found[1] for path in paths if (found := re.match(r"((?:.*?/)?golden)/.*\.input\.txt$", path))}
    )
    if not places:
        return
    sources = [path for path in paths if path.endswith((".c", *_CPP)) and "test" not in path]
    scripts = [path for path in paths if re.fullmatch(r"(?!test|conftest|setup\.)[^/]+\.py", path)]
    if len(scripts) > 1:
        scripts = [path for path in scripts if "__main__" in read(path)]
    mains = [path for path in sources if re.search(r"\bmain\s*\(", read(path))]
    if len(mains) == 1 and not program and not scripts:
        compilers = _compilers(sources)
        program = shlex.quote(f"./{posixpath.splitext(mains[0])[0]}")
        build = f"{compilers[0]} -O2 {shlex.join(sources)} -o {program} -lm"
        yield _Step("The golden cases run what this builds.", "build", build, apt=compilers)
    elif len(scripts) == 1 and not program and not mains:
        program = f"python {shlex.quote(scripts[0])}"
    if not program:
        raise InvalidRequest(
            f"{places[0]} has golden cases, and it isn't clear which program they are for. "
            "Name it, as in: patchgate init --run 'python app.py'"
        )
    for place in places:
        name = "golden" if len(places) == 1 else place
        yield _Step(
            "Runs once for each case, and must print what the case expects.",
            name,
            program,
            cases=place,
            apt=_compilers(sources),
        )


def _compilers(paths: list[str]) -> tuple[str, ...]:
    if any(path.endswith(_CPP) for path in paths):
        return ("g++",)
    return ("gcc", "libc6-dev") if any(path.endswith(".c") for path in paths) else ()
