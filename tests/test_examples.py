"""Each example gives the verdicts that its README lists, and `init` finds a gate for it."""

import re
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
ROWS = re.findall(
    r"^\| `(\S+\.diff)` \| `(\w+)` \|.*\| `(\w+)` \|$", (EXAMPLES / "README.md").read_text(), re.M
)
BROKEN = {
    "stats-median.diff": "even median",
    "slug-accents.diff": "drops accents",
    "wrap-unblessed.diff": "long-word",
}


def test_every_patch_is_listed():
    assert {name for name, _, _ in ROWS} == {path.name for path in (EXAMPLES / "patches").iterdir()}


@pytest.mark.parametrize(("patch", "example", "verdict"), ROWS)
def test_a_patch_gets_its_verdict(client, patch, example, verdict):
    result = client.check(EXAMPLES / example, patch=(EXAMPLES / "patches" / patch).read_bytes())
    assert result.verdict == verdict, result.reasons
    assert all(test.baseline in ("passed", "missing") for test in result.tests)
    if patch in BROKEN:
        (broken,) = (test.id for test in result.tests if test.candidate != "passed")
        assert broken.endswith(BROKEN[patch])


@pytest.mark.parametrize(("example", "tests"), [("stats", 5), ("wrap", 3), ("slug", 3)])
def test_init_writes_a_gate_that_passes(cli, tmp_path, example, tests):
    repo = shutil.copytree(EXAMPLES / example, tmp_path / example, ignore=lambda *_: ["patchgate.toml"])
    done = cli("init", repo)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{tests} passed" in done.stdout
