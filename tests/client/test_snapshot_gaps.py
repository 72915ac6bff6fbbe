"""What a snapshot leaves out or can't have, and that the result says so."""

import os

import pytest

from patchgate import is_secret
from patchgate.snapshots import Snapshotter
from support.gates import CALC, PROJECT, ruling, spec
from support.repos import commit, git, write_files

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nbm90IGEga2V5\n-----END OPENSSH PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nbm9uZQ==\n-----END CERTIFICATE-----\n"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"
SECRETS = {".env": "TOKEN=hunter2\n", "deploy/server key": KEY}


@pytest.fixture
def snapshotter(tmp_path):
    return Snapshotter(tmp_path / "home")


def notes(result):
    return {note.code: note.message for note in result.notes}


def add_submodule(repo, source, path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", source, path)
    commit(repo)


@pytest.mark.parametrize(
    ("path", "content", "secret"),
    [
        (".env", "", True),
        ("api/.env.production", "", True),
        ("prod.env", "", True),
        ("home/.aws/credentials", "", True),
        ("id_ed25519", "", True),
        ("anything", "\ufeff" + KEY.replace("\n", "\r\n"), True),
        ("both.pem", "subject=x\n" + CERTIFICATE + KEY, True),
        ("account.json", '{"private_key": "-----BEGIN PRIVATE KEY-----\\n"}', True),
        (".npmrc", "//example.invalid/:_authToken=abc\n", True),
        (".npmrc", "//example.invalid/:_authToken=${TOKEN}\n", False),
        (".env.example", "", False),
        (".env.test.js", "", False),
        (".environment", "", False),
        ("id_ed25519.pub", "", False),
        ("ca.pem", CERTIFICATE, False),
        ("secrets.py", "", False),
        ("tests/test_keys.py", f'KEY = """\n{KEY}"""\n', False),
    ],
)
def test_the_rule_for_secrets(path, content, secret):
    assert is_secret(path, content.encode()) is secret


@pytest.mark.parametrize("way", ["patch", "working tree", "plain folder"])
def test_untracked_secrets_stay_here_and_are_named(client, make_repo, diff, way):
    repo = make_repo(spec("test ! -e .env && test ! -e deploy && test -e a"), git=way != "plain folder")
    write_files(repo, SECRETS | {"a": way})
    result = client.check(repo, patch=None if way == "working tree" else diff(repo, {"b": ""}))
    assert ruling(result) == ("pass",)
    assert ".env, deploy/server key" in notes(result)["secrets_left_out"]
    assert "hunter2" not in repr(result)


def test_a_secret_is_in_once_git_tracks_it(snapshotter, make_repo):
    repo = make_repo(PROJECT)
    write_files(repo, SECRETS)
    left_out = snapshotter.take(repo)
    assert (left_out.tree.files.keys(), left_out.origin.dirty) == (PROJECT.keys(), False)
    git(repo, "add", ".env")
    snapshot = snapshotter.take(repo)
    assert (".env" in snapshot.tree.files, snapshot.origin.secrets) == (True, ("deploy/server key",))


def test_a_saved_scan_still_knows_the_secrets(tmp_path, make_repo):
    repo = make_repo(SECRETS | {"large": bytes(3 << 20)}, git=False)
    for _ in range(3):
        snapshot = Snapshotter(tmp_path).take(repo)
        assert (list(snapshot.tree.files), snapshot.origin.secrets) == (["large"], tuple(SECRETS))


def test_untracked_caches_and_environments_are_no_change(snapshotter, make_repo):
    repo = make_repo(PROJECT)
    write_files(
        repo, {"tests/__pycache__/a.pyc": "", "venv/pyvenv.cfg": "", "venv/lib/b.py": "", "venv.py": ""}
    )
    before, after = snapshotter.take_change(repo)
    assert list(before.tree.changes_to(after.tree)) == ["venv.py"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_overlooks_is_a_change(snapshotter, make_repo, flag):
    repo = make_repo(PROJECT)
    git(repo, "update-index", flag, *PROJECT)
    assert not snapshotter.take(repo).origin.dirty
    write_files(repo, {"calc.py": "edited\n"})
    before, after = snapshotter.take_change(repo)
    assert list(before.tree.changes_to(after.tree)) == ["calc.py"]
    assert b"".join(before.read(before.tree.files["calc.py"].digest)).decode() == CALC
    assert snapshotter.take(repo).origin.dirty


@pytest.mark.parametrize("base", [None, "HEAD"])
def test_the_container_has_all_of_a_checkout_and_none_of_its_history(client, make_repo, base):
    gate = spec(
        "./link && test -L link && test -e data/fixture && test -e vendor/lib.py",
        'test -z "$(find . -name .git)" && ! git log && ! grep -r "the [f]ix" .',
    )
    repo = make_repo({"old.py": "the fix"})
    files = {
        "old.py": None,
        "run": "#!/bin/sh\n",
        ".gitattributes": "data export-ignore\n",
        "data/fixture": "",
    }
    write_files(repo, gate | files)
    (repo / "run").chmod(0o755)
    os.symlink("run", repo / "link")
    add_submodule(repo, make_repo({"lib.py": ""}), "vendor")
    result = client.check(client.snapshot(repo, base=base))
    assert ruling(result) == ("pass",)
    assert "empty_submodule" not in notes(result)


def test_an_empty_submodule_and_an_lfs_pointer_are_named(client, make_repo, tmp_path):
    repo = make_repo(spec("true") | {"model.bin": POINTER})
    add_submodule(repo, make_repo({"lib.py": ""}), "third party/lib")
    git(tmp_path, "clone", "--quiet", repo, "clone")
    said = notes(client.check(tmp_path / "clone"))
    assert "third party/lib" in said["empty_submodule"]
    assert "model.bin" in said["lfs_pointer"]


def test_an_edit_in_a_large_repo_arrives_whether_or_not_the_baseline_has(client, make_repo):
    repo = make_repo(spec("test $(cat 1) != bad") | {str(number): f"{number}\n" for number in range(600)})
    for content, verdict in (("good", "pass"), ("bad", "fail")):
        write_files(repo, {"1": content})
        assert client.check(repo).verdict == verdict
