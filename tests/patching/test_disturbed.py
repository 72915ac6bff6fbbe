"""Git's diff, disturbed as models disturb it, gives git's tree or a rejection, and never a third thing."""

import random
import re

import pytest

from patchgate_runner.patching import Rejected
from support.repos import diff, write_files
from support.trees import applied

PATHS = ["main.py", "a/x.py", "b/y.py", "docs/read me.md", "é.txt"]
COMMON = ["\n", "\n", "    return x\n", "}\n", "```\n", "- item\n", "-- a\n", "++ b\n", "@@ x @@\n", " one\n"]
HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


def lines(rng, count, variety):
    return [
        f"def f{rng.randrange(10**9)}():\n" if rng.random() < variety else rng.choice(COMMON)
        for _ in range(count)
    ]


def versions(rng):
    old, new = {}, {}
    for path in rng.sample(PATHS, rng.randint(1, 4)):
        variety = rng.choice([0.1, 0.7])
        before = lines(rng, rng.choice([2, 10, 80]), variety)
        after = list(before)
        for _ in range(rng.randint(1, 5)):
            at = rng.randint(0, len(after))
            after[at : at + rng.randrange(3)] = lines(rng, rng.randint(1, 3), variety)
        end, last, kind = rng.choice(["\n", "\n", "\r\n"]), rng.choice(["", "", "end"]), rng.random()
        if kind > 0.1:
            old[path] = ("".join(before) + last).replace("\n", end).encode()
        # A new file has no line ends of its own to restore the patch's from.
        new[path] = (
            None
            if kind > 0.9
            else ("".join(after) + last).replace("\n", end if kind > 0.1 else "\n").encode()
        )
    return old, {path: content for path, content in new.items() if content != old.get(path)}


def counts(rng, text):
    def off(count):
        return max(0, int(count or 1) + rng.choice([-9, -2, -1, 0, 1, 2, 9]))

    return HEADER.sub(lambda m: f"@@ -{m[1]},{off(m[2])} +{m[3]},{off(m[4])} @@", text)


def numbers(rng, text):
    def moved(start):
        return max(0, int(start) + rng.randint(-12, 12))

    return HEADER.sub(lambda m: f"@@ -{moved(m[1])},{m[2] or 1} +{moved(m[3])},{m[4] or 1} @@", text)


def no_numbers(rng, text):
    return HEADER.sub("@@ @@", text)


def no_titles(rng, text):
    return re.sub(r"(?m)^(diff --git|index|new file|deleted file) .*\n", "", text)


def no_prefixes(rng, text):
    # Without a title, nothing tells a new file in the folder b from one at the top.
    if "/dev/null\n+++ b/b/" in text or "+++ b/a/" in text:
        return text
    return re.sub(
        r"(?m)^(diff --git|---|\+\+\+) (.*)", lambda m: re.sub(r'(?<= )("?)[ab]/', r"\1", m[0]), text
    )


def blank_context(rng, text):
    return re.sub(r"(?m)^ (\r?)$", r"\1", text)


def fences(rng, text):
    parts = re.split(r"(?m)^(?=diff --git)", text) if rng.random() < 0.5 else [text]
    return "".join(f"Next:\n\n```diff\n{part}```\n\n- It is better now\n" for part in parts if part)


def line_ends(rng, text):
    return rng.choice(
        [text.replace("\n", "\r\n"), text.replace("\r\n", "\n"), re.sub(r"\r?\n", "\r\n", text)]
    )


def last_newline(rng, text):
    return re.sub(r"\r?\n\Z", "", text)


DISTURBANCES = [
    counts,
    numbers,
    no_numbers,
    no_titles,
    no_prefixes,
    blank_context,
    fences,
    line_ends,
    last_newline,
]


@pytest.mark.parametrize("seed", range(40))
def test_a_disturbed_diff_gives_the_same_tree_or_a_rejection(seed, tmp_path):
    rng = random.Random(seed)
    old, new = versions(rng)
    write_files(tmp_path, old)
    sound = diff(tmp_path, new).decode()
    assert applied(sound, old) == (new, ())
    taken = 0
    for _ in range(100):
        text = sound
        for disturb in DISTURBANCES:
            text = disturb(rng, text) if rng.random() < 0.35 else text
        try:
            changes, _ = applied(text, old)
        except Rejected:
            continue
        assert changes == new, text
        taken += 1
    assert taken >= 20, "rejecting everything would also pass"
