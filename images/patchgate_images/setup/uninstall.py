"""Runs in a build container: removes the packages named in argv[2:] from the folder argv[1]."""

import re
import sys
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path


def main(site: str, names: list[str]) -> None:
    for found in list(distributions(path=[site])):
        if re.sub(r"[-_.]+", "-", found.name).lower() in names:
            for file in [Path(site, each) for each in found.files or ()]:
                for path in (file, *file.parent.glob(f"__pycache__/{file.stem}.*.pyc")):
                    path.unlink(missing_ok=True)
                # An empty folder would be importable, as a namespace package.
                for folder in (file.parent / "__pycache__", *file.parents):
                    with suppress(OSError):
                        if Path(site) in folder.parents:
                            folder.rmdir()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
