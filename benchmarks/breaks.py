"""Seeded one-line breaks of the long suite's source. Run as a module, it finds those to leave out."""

import ast
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.contenders.host import Checkout
from benchmarks.workloads import long_suite

COUNT = 20
LEFT_OUT = {474, 2654}
"""The lines whose break plain pytest doesn't notice, or never comes back from."""

_SWAPS = {
    " == ": " != ",
    " != ": " == ",
    " < ": " >= ",
    " > ": " <= ",
    " <= ": " > ",
    " >= ": " < ",
    " + ": " - ",
    " - ": " + ",
    " is None": " is not None",
    " is not None": " is None",
    "if not ": "if ",
}


@dataclass(frozen=True)
class Break:
    line: int
    owner: str
    content: str


def candidates(source: str) -> Iterator[Break]:
    lines = source.splitlines(keepends=True)
    owners = {
        node.lineno: top.name
        for top in ast.parse(source).body
        if isinstance(top, ast.FunctionDef | ast.ClassDef)
        for node in ast.walk(top)
        if isinstance(node, ast.Compare | ast.BinOp | ast.UnaryOp)
    }
    for number in random.Random(0).sample(sorted(owners), len(owners)):
        line = lines[number - 1]
        if found := re.search("|".join(map(re.escape, _SWAPS)), line):
            broken = line.replace(found[0], _SWAPS[found[0]], 1)
            yield Break(number, owners[number], "".join([*lines[: number - 1], broken, *lines[number:]]))


def breaks(source: str) -> list[Break]:
    return [each for each in candidates(source) if each.line not in LEFT_OUT][:COUNT]


def survey() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        workload = long_suite(Path(scratch))
        checkout, caught = Checkout(workload, Path(scratch)), 0

        def pytest(options: str, cpu_seconds: int) -> subprocess.CompletedProcess[str]:
            return checkout.run(f"ulimit -t {cpu_seconds}; ulimit -v 1000000; pytest -qx {options}")

        for each in candidates(workload.text()):
            checkout.write(workload.change(each.content))
            # The tests that are named after the function usually settle it.
            done = pytest(f"-k {each.owner.replace('_', '')}", 6)
            if done.returncode in (0, 5):
                done = pytest("", 60)
            keep = done.returncode == 1 and "MemoryError" not in done.stdout
            print(each.line, each.owner, "caught" if keep else f"leave out ({done.returncode})", flush=True)
            caught += keep
            if caught == COUNT:
                return


if __name__ == "__main__":
    survey()
