"""What is timed: a repo, the command that tests it, and patches to it."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from support import repos
from support.pypi import unpack_sdist

CACHE = Path(__file__).parents[1] / ".cache" / "bench"


@dataclass(frozen=True)
class Change:
    path: str
    content: str
    diff: str


@dataclass(frozen=True)
class Workload:
    repo: Path
    command: str
    source: str
    """The file that patches change."""
    mistake: tuple[str, str] | None = None
    """Text in the source, and a replacement that the command notices."""

    def change(self, content: str) -> Change:
        """A patch that no cache can have seen."""
        content += f'BUILD = "{uuid.uuid4()}"\n'
        return Change(self.source, content, repos.diff(self.repo, {self.source: content}).decode())

    def text(self) -> str:
        return (self.repo / self.source).read_text()

    def harmless(self) -> Change:
        return self.change(self.text())

    def breaking(self) -> Change:
        return self.change(self.text().replace(*self.mistake, 1))


def commit(workload: Workload, files: dict[str, str], more_spec: str = "") -> Workload:
    spec = f"[[step]]\nrun = {json.dumps(workload.command)}\n{more_spec}"
    repos.write_files(workload.repo, files | {"patchgate.toml": spec})
    repos.commit(workload.repo)
    return workload


_CASES = "".join(f"\n\ndef test_add_{n}():\n    assert add({n}, 1) == {n + 1}\n" for n in range(20))
_CALC = {"calc.py": "def add(a, b):\n    return a + b\n", "test_calc.py": f"from calc import add\n{_CASES}"}


def no_op(folder: Path) -> Workload:
    return commit(Workload(folder / "repo", "true", "calc.py"), _CALC)


def small(folder: Path) -> Workload:
    return commit(Workload(folder / "repo", "pytest -q", "calc.py", ("a + b", "a - b")), _CALC)


def _released(
    release: str, sha256: str, source: str, right: str, wrong: str, more_spec: str = ""
) -> Callable[[Path], Workload]:
    def lay_out(folder: Path) -> Workload:
        repo = unpack_sdist(*release.split(), sha256, folder)
        return commit(Workload(repo, "pytest -q", source, (right, wrong)), {}, more_spec)

    return lay_out


SUITES = {
    "cachetools": _released(
        "cachetools 6.2.0",
        "38b328c0889450f05f5e120f56ab68c8abaf424e1275522b138ffc93253f7e32",
        "src/cachetools/__init__.py",
        "if size > maxsize:",
        "if size >= maxsize:",
    ),
    "six": _released(
        "six 1.17.0",
        "ff70335d468e7eb6ec65b95b99d3a2836546063f63acc5171de367e834932a81",
        "six.py",
        'return s.encode("latin-1")',
        'return s.encode("utf-8")',
    ),
    "sqlparse": _released(
        "sqlparse 0.5.3",
        "09f67787f56a0b16ecdbde1bfc7f5d9c3371ca683cfeaa8e6ff60b4807ec9272",
        "sqlparse/utils.py",
        "return val",
        "return val.upper()",
    ),
}

long_suite = _released(
    "more-itertools 10.8.0",
    "f638ddf8a1a0d134181275fb5d58b086ead7c6a72429ad725c67503f13ba30bd",
    "more_itertools/more.py",
    "if len(chunk) != n:",
    "if len(chunk) == n:",
)
