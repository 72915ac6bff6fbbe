"""Runs in a build container: finishes the Python packages that the host unpacked in the folder argv[1].

It runs under -I -S and only reads the packages, so none of their code runs. Prints their top-level names.
Further arguments are more folders to compile.
"""

import base64
import compileall
import csv
import hashlib
import json
import os
import pkgutil
import py_compile
import re
import sys
from pathlib import Path

# The second form is what uv writes for a path that is long or has a space.
_HOST_INTERPRETER = re.compile(rb"\A(#!.*python.*\n|#!/bin/sh\n'''exec' .*\n' '''\n)")
# Left for Python to compile on import: packages' own tests, and the lexers that pytest doesn't use, which are
# over half of all that comes with it.
_SELDOM_IMPORTED = re.compile(r"/tests/|/pygments/lexers/(?!(__init__|_mapping|python|diff|special)\.py)")


def point_scripts_here(record: Path) -> None:
    with record.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    for row in rows:
        script = record.parent.parent / row[0]
        if row[0].startswith("../../../bin/") and script.is_file():
            content = _HOST_INTERPRETER.sub(f"#!{sys.executable}\n".encode(), script.read_bytes())
            script.write_bytes(content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            row[1:] = [f"sha256={digest}", str(len(content))]
    with record.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def top_level_names(site: Path) -> list[str]:
    names = {module.name for module in pkgutil.iter_modules([str(site)])}
    names.update(path.name for path in site.iterdir() if path.is_dir())  # namespace packages
    return sorted(name for name in names if name.isidentifier() and name != "__pycache__")


def main(site: Path, *others: Path) -> None:
    for record in site.glob("*.dist-info/RECORD"):
        point_scripts_here(record)
    # Wheels hold templates and files for other Pythons, so some may not compile; pip ignores that too.
    for folder in (site, *others):
        compileall.compile_dir(
            folder,
            quiet=2,
            force=True,
            rx=_SELDOM_IMPORTED,
            workers=min(os.cpu_count() or 1, 4) if folder == site else 1,
            invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
        )
    print(json.dumps(top_level_names(site)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
