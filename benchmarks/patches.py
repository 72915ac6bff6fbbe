"""Times the reading and applying of one large patch in each form, and of one ten times its size."""

import statistics
import time

import click

from patchgate.patch import Patch
from patchgate.tree import digest_of
from patchgate_runner.patching import apply
from support.trees import tree_of

LINES_A_HUNK = 50


def workload(hunks: int) -> tuple[bytes, bytes, dict[str, str]]:
    """The old file, the new one, and the patch in each form. Every third line is blank."""
    old = [f"    value_{n} = compute({n})\n" if n % 3 else "\n" for n in range(hunks * LINES_A_HUNK)]
    new, bodies, blocks = list(old), {}, []
    for at in range(LINES_A_HUNK // 2, len(old), LINES_A_HUNK):
        new[at] = f"    value_{at} = None\n"
        above, below = old[at - 3 : at], old[at + 1 : at + 4]
        bodies[at - 2] = " " + " ".join(above) + f"-{old[at]}+{new[at]} " + " ".join(below)
        search, replace = ("".join(side[at - 3 : at + 4]) for side in (old, new))
        blocks.append(f"big.py\n```\n<<<<<<< SEARCH\n{search}=======\n{replace}>>>>>>> REPLACE\n```\n")
    names = "--- a/big.py\n+++ b/big.py\n"
    chunks = "".join(f"@@\n{body}" for body in bodies.values())
    forms = {
        "diff": names + "".join(f"@@ -{n},7 +{n},7 @@\n{body}" for n, body in bodies.items()),
        "diff, all numbers wrong": names + "".join(f"@@ -1,2 +1,2 @@\n{body}" for body in bodies.values()),
        "SEARCH/REPLACE": "".join(blocks),
        "Begin Patch": f"*** Begin Patch\n*** Update File: big.py\n{chunks}*** End Patch\n",
    }
    return "".join(old).encode(), "".join(new).encode(), forms


def measure(hunks: int, rounds: int) -> dict[str, float]:
    old, new, forms = workload(hunks)
    blobs: dict[str, bytes] = {}
    tree = tree_of({"big.py": old}, blobs)
    medians = {}
    for form, text in forms.items():
        patch, seconds = Patch(text.encode()), []
        for _ in range(rounds):
            started = time.process_time()
            applied = apply(tree, patch, blobs.__getitem__)
            seconds.append(time.process_time() - started)
            if applied.contents != {digest_of(new): new}:
                raise click.ClickException(f"{form} gave the wrong file")
        medians[form] = statistics.median(seconds)
    return medians


@click.command(help=__doc__)
@click.option("--hunks", default=1000, show_default=True, help=f"The file has {LINES_A_HUNK} lines for each.")
@click.option("--rounds", default=5, show_default=True)
def main(hunks: int, rounds: int) -> None:
    small, large = measure(hunks, rounds), measure(10 * hunks, rounds)
    print(f"| Median CPU time | {hunks:,} hunks | {10 * hunks:,} hunks | Ratio |\n|---|---|---|---|")
    for form, seconds in small.items():
        print(
            f"| {form} | {seconds * 1000:.0f} ms | {large[form] * 1000:.0f} ms | {large[form] / seconds:.1f} |"
        )


if __name__ == "__main__":
    main()
