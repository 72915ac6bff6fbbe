"""Which commit a `base` stands for, on real git histories."""

import json

import pytest

from patchgate import SnapshotError
from patchgate.snapshots import Snapshotter
from support.gates import BROKEN_CALC, PROJECT
from support.repos import commit, git, write_files

NEWER_ON_MAIN = {"tests/test_newer.py": "def test_newer():\n    assert 1 + 1 == 2\n"}


def get_commit(repo, revision):
    return git(repo, "rev-parse", revision).decode().strip()


@pytest.fixture
def repo(make_repo):
    """HEAD is `topic`. It and `main` each have one commit after the tag `fork`."""
    repo = make_repo(PROJECT)
    git(repo, "tag", "fork")
    write_files(repo, NEWER_ON_MAIN)
    commit(repo)
    git(repo, "switch", "--quiet", "--create", "topic", "fork")
    write_files(repo, {"NOTES.md": "topic\n"})
    commit(repo)
    return repo


@pytest.fixture
def list_changes(tmp_path):
    def list_changes(repo, base):
        before, after = Snapshotter(tmp_path / "home").take_change(repo, base)
        return sorted(before.tree.changes_to(after.tree)), before.origin

    return list_changes


def clone_shallowly(repo, destination):
    git(repo, "clone", "--quiet", "--depth=1", "--no-single-branch", repo.as_uri(), destination)
    return destination


def test_a_branch_that_is_behind_is_judged_against_the_merge_base_and_says_so(cli, repo):
    completed = cli("check", repo, "--base", "main")
    assert completed.returncode == 0, completed.stdout + completed.stderr
    assert "merge_base: main has commits that this branch lacks" in completed.stdout
    assert get_commit(repo, "fork")[:12] in completed.stdout

    write_files(repo, {"calc.py": BROKEN_CALC})
    result = json.loads(cli("check", repo, "--base", "main", "--json").stdout)
    assert [reason["code"] for reason in result["reasons"]] == ["regression"]
    assert result["manifest"]["revision"] == get_commit(repo, "fork")


def test_a_patch_is_applied_to_the_base_itself(client, repo):
    result = client.check(repo, {"NOTES.md": "patch\n"}, base="main")
    assert (result.verdict, result.manifest.revision) == ("pass", get_commit(repo, "main"))
    assert "merge_base" not in {note.code for note in result.notes}


def test_unrelated_histories_are_compared_directly_with_a_note(client, repo):
    git(repo, "checkout", "--quiet", "--orphan", "unrelated", "fork")
    write_files(repo, {"NOTES.md": "unrelated\n"})
    commit(repo)
    result = client.check(repo, base="fork")
    assert (result.verdict, result.manifest.revision) == ("pass", get_commit(repo, "fork"))
    assert "unrelated_base" in {note.code for note in result.notes}


def test_an_ancestor_is_used_without_a_note(list_changes, repo):
    paths, origin = list_changes(repo, "fork")
    assert (paths, origin.revision, origin.merge_base_of) == (["NOTES.md"], get_commit(repo, "fork"), "")


def test_uncommitted_changes_on_an_ancestor_of_the_base_are_the_whole_change(list_changes, repo):
    git(repo, "switch", "--quiet", "--detach", "fork")
    write_files(repo, {"tests/helper.py": ""})
    assert list_changes(repo, "main")[0] == ["tests/helper.py"]
    assert list_changes(repo / "tests", "main")[0] == ["helper.py"]


@pytest.mark.parametrize("option", ["--no-edit", "--no-commit"])
def test_commits_merged_from_the_base_are_not_part_of_the_change(list_changes, repo, option):
    git(repo, "merge", "--quiet", option, "main")
    paths, origin = list_changes(repo, "main")
    assert (paths, origin.revision, origin.merge_base_of) == (["NOTES.md"], get_commit(repo, "main"), "")


def test_a_tree_is_compared_directly(list_changes, repo):
    assert list_changes(repo, "main^{tree}")[0] == ["NOTES.md", *NEWER_ON_MAIN]


def test_a_shallow_clone_without_the_merge_base_is_refused_until_it_is_fetched(list_changes, repo, tmp_path):
    clone = clone_shallowly(repo, tmp_path / "clone")
    with pytest.raises(SnapshotError, match="git fetch --unshallow"):
        list_changes(clone, "origin/main")
    git(clone, "fetch", "--quiet", "--unshallow")
    assert list_changes(clone, "origin/main")[0] == ["NOTES.md"]


def test_a_shallow_clone_of_a_merge_commit_is_compared_with_its_parent(list_changes, repo, tmp_path):
    git(repo, "merge", "--quiet", "--no-edit", "main")
    assert list_changes(clone_shallowly(repo, tmp_path / "clone"), "origin/main")[0] == ["NOTES.md"]
