import json
from types import SimpleNamespace

from click.testing import CliRunner

from patchgate_runner.cli.verify import verify
from patchgate_runner.environment import Environments, lockfile
from support import repos
from support.gates import BROKEN_CALC, PROJECT, spec
from support.runner import run_cli

# The engine writes the first three, and the kernel fills the folders.
LISTING = r"""
find / -xdev ! -path /etc/hostname ! -path /etc/hosts ! -path /etc/resolv.conf -printf '%p %m %U %l\n' | sort
find / -xdev -type f ! -path /etc/hostname ! -path /etc/hosts -exec md5sum {} + | sort
"""


def test_two_builds_from_one_lock_have_equal_manifests_and_files(
    make_repo, client, engine, image_for, shell, monkeypatch
):
    """The first build is the shared runner's. The second is what `patchgate verify` makes of nothing."""
    files = PROJECT | {"requirements.txt": "six\n"} | spec(environment={"apt": ["tree"]})
    repo = make_repo(files)
    first = client.check(repo).manifest
    repos.write_files(repo, {lockfile.PATH: first.resolved_lock})
    repos.commit(repo)
    first = client.check(repo).manifest
    assert first.debian.keys() == {"tree"}
    assert '[debian]\n"tree_' in first.resolved_lock
    repos.write_files(repo, {"calc.py": BROKEN_CALC})

    listings = []
    remove = Environments.remove_salted

    def list_then_remove(environments):
        rebuilt = image_for(environments, files | {lockfile.PATH: first.resolved_lock}, apt=("tree",))
        listings.append(shell(rebuilt, LISTING))
        remove(environments)

    monkeypatch.setattr(Environments, "remove_salted", list_then_remove)
    done = CliRunner().invoke(verify, [str(repo), "--json"], catch_exceptions=False)

    assert done.exit_code == 0, done.output
    second = json.loads(done.stdout)["manifest"]
    assert second["image"] != first.image
    for field in (
        "environment",
        "base",
        "lock",
        "python",
        "packages",
        "debian",
        "platform",
        "resolved_lock",
        "snapshot",
    ):
        assert second[field] == getattr(first, field)
    original = shell(SimpleNamespace(id=first.image), LISTING)
    assert set(listings[0].splitlines()) ^ set(original.splitlines()) == set()
    with engine.api() as api:
        assert second["image"] not in api.images(all=True, quiet=True)


def test_verify_needs_a_commit(make_repo):
    done = run_cli("verify", make_repo(PROJECT, git=False))
    assert done.returncode == 2
    assert "git doesn't track" in done.stderr
