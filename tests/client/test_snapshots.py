"""What a snapshot holds, on real git repos."""

import os
import shutil
import time

import pytest

from patchgate import SnapshotChanged, SnapshotError
from patchgate.snapshots import Snapshotter, stat_cache
from patchgate.tree import EXECUTABLE, FILE, SYMLINK
from support.repos import commit, git, write_files


@pytest.fixture
def snapshotter(tmp_path):
    return Snapshotter(tmp_path / "home")


@pytest.fixture
def reads(monkeypatch):
    """The paths that have been hashed."""
    paths, real = [], stat_cache.read_entry

    def read_entry(folder, path, status):
        paths.append(path)
        return real(folder, path, status)

    monkeypatch.setattr(stat_cache, "read_entry", read_entry)
    return paths


def contents(snapshot):
    return {path: b"".join(snapshot.read(entry.digest)) for path, entry in snapshot.tree.files.items()}


def changed(snapshotter, repo, base=None):
    """Each changed path's content before and after."""
    before, after = snapshotter.take_change(repo, base)
    old, new = contents(before), contents(after)
    return {path: (old.get(path), new.get(path)) for path in before.tree.changes_to(after.tree)}


def add_submodule(repo, source):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", source, "lib")
    commit(repo)


def test_tracked_and_untracked_files_are_in_and_ignored_ones_out(snapshotter, make_repo):
    repo = make_repo({"kept.log": "k", "gone": "g"})
    write_files(repo, {".gitignore": "*.log\n", "new é\n.py": "n", "debug.log": "d", "gone": None})
    assert set(contents(snapshotter.take(repo))) == {".gitignore", "kept.log", "new é\n.py"}


def test_a_plain_folder_loses_its_environments_and_caches(snapshotter, make_repo):
    junk = dict.fromkeys(["e/pyvenv.cfg", "e/lib/x.py", "a/__pycache__/b.pyc", "t/CACHEDIR.TAG"], "")
    folder = make_repo({"a/b.py": "b", "venv/real.py": "r"} | junk, git=False)
    os.mkfifo(folder / "pipe")
    assert contents(snapshotter.take(folder)) == {"a/b.py": b"b", "venv/real.py": b"r"}
    assert changed(snapshotter, folder) == {}
    with pytest.raises(SnapshotError, match="no revision"):
        snapshotter.take(folder, "HEAD")


def test_a_subfolder_has_its_own_root_and_changes(snapshotter, make_repo):
    repo = make_repo({"apps/one/a": "1", "apps/one/same": "s", "b": "1"})
    write_files(repo, {"apps/one/a": "22", "apps/one/same": "s", "b": "22"})
    assert changed(snapshotter, repo / "apps/one") == {"a": (b"1", b"22")}


def test_an_ignored_folder_is_a_plain_one(snapshotter, make_repo):
    repo = make_repo({".gitignore": "build/\n", "build/app/a": "1"})
    for folder, path in (("build", "app/a"), ("build/app", "a")):
        assert [contents(side) for side in snapshotter.take_change(repo / folder)] == [{path: b"1"}] * 2


def test_a_repo_with_no_commit_is_judged_as_it_is(snapshotter, make_repo):
    repo = make_repo({"a": "1"}, git=False)
    git(repo, "init")
    assert [contents(side) for side in snapshotter.take_change(repo)] == [{"a": b"1"}] * 2


def test_modes_and_links_are_kept_on_both_sides(snapshotter, make_repo):
    repo = make_repo({"run": "x"})
    (repo / "link").symlink_to("nowhere")
    commit(repo)
    (repo / "run").chmod(0o755)
    write_files(repo, {"link": None})
    write_files(repo, {"link": "text"})
    before, after = snapshotter.take_change(repo)
    assert [before.tree.files[path].mode for path in ("run", "link")] == [FILE, SYMLINK]
    assert [after.tree.files[path].mode for path in ("run", "link")] == [EXECUTABLE, FILE]
    assert contents(before)["link"] == b"nowhere"


def test_a_link_that_replaced_a_folder_is_not_followed(snapshotter, make_repo):
    repo, outside = make_repo({"d/a": "old"}), make_repo({"a": "private"}, git=False)
    shutil.rmtree(repo / "d")
    (repo / "d").symlink_to(outside)
    assert changed(snapshotter, repo) == {"d": (None, bytes(outside)), "d/a": (b"old", None)}


def test_committed_staged_and_loose_changes_all_count(snapshotter, make_repo):
    odd = 'q"\\\n é'
    repo = make_repo({"a": "1", "b": "1", "c": "1", "d": "1", "same": "1", odd: "1"})
    write_files(repo, {"a": "2"})
    commit(repo)
    write_files(repo, {"b": "2", "staged": "2"})
    git(repo, "add", "--all")
    git(repo, "rm", "--cached", "same")
    write_files(repo, {"c": None, "d": None, "d/inner": "2", odd: "22"})
    edited, added, deleted = (b"1", b"2"), (None, b"2"), (b"1", None)
    assert changed(snapshotter, repo, "HEAD~1") == {
        **dict.fromkeys(["a", "b"], edited),
        **dict.fromkeys(["c", "d"], deleted),
        **dict.fromkeys(["d/inner", "staged"], added),
        odd: (b"1", b"22"),
    }
    assert contents(snapshotter.take(repo, "HEAD~1")) == dict.fromkeys([*"abcd", "same", odd], b"1")


def test_line_ends_filters_and_ignored_modes_make_no_false_change(snapshotter, make_repo):
    repo = make_repo({".gitattributes": "up filter=up -text\n", "crlf": "a\nb\n", "lf": "a\n", "up": "a\n"})
    git(repo, "config", "core.autocrlf", "true")
    git(repo, "config", "core.fileMode", "false")
    git(repo, "config", "filter.up.smudge", "tr a-z A-Z")
    git(repo, "config", "filter.up.clean", "tr A-Z a-z")
    write_files(repo, {"crlf": "a\r\nb\r\n", "up": "A\n"})
    os.utime(repo / "lf", (1, 1))
    (repo / "crlf").chmod(0o755)
    assert changed(snapshotter, repo) == {}
    write_files(repo, {"crlf": "a\r\nc\r\n", "up": "B\n"})
    assert changed(snapshotter, repo) == {"crlf": (b"a\r\nb\r\n", b"a\r\nc\r\n"), "up": (b"A\n", b"B\n")}


def test_a_submodule_brings_its_content_and_its_changes(snapshotter, make_repo):
    repo = make_repo({"a": "1"})
    add_submodule(repo, make_repo({"x": "1"}))
    assert contents(snapshotter.take(repo))["lib/x"] == b"1"
    assert changed(snapshotter, repo) == {}
    write_files(repo, {"lib/x": "22"})
    assert changed(snapshotter, repo) == {"lib/x": (b"1", b"22")}
    commit(repo / "lib")
    assert changed(snapshotter, repo) == {"lib/x": (b"1", b"22")}
    assert contents(snapshotter.take(repo, "HEAD~1")) == {"a": b"1"}


def test_nothing_is_written_in_the_repo(snapshotter, make_repo):
    repo = make_repo({"a": "1", "touched": "1"})
    git(repo, "config", "core.splitIndex", "true")
    write_files(repo, {"a": "22"})
    os.utime(repo / "touched", (1, 1))

    def state():
        return {path: path.lstat().st_ctime_ns for path in (repo, *repo.rglob("*"))}

    before = state()
    assert changed(snapshotter, repo) == {"a": (b"1", b"22")}
    assert state() == before


def test_a_hooks_variables_do_not_choose_the_repo(snapshotter, make_repo, monkeypatch):
    repo, other = make_repo({"a": "1"}), make_repo({"a": "other"})
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    assert changed(snapshotter, repo) == {}


def test_a_data_folder_inside_the_repo_is_left_out(make_repo):
    repo = make_repo({"a": "1", "home/token": "secret"}, git=False)
    assert contents(Snapshotter(repo / "home").take(repo)) == {"a": b"1"}


def test_bad_input_is_named(snapshotter, make_repo):
    repo = make_repo({"a": "1"})
    for base in ("nope", "--output=x", "HEAD~5"):
        with pytest.raises(SnapshotError, match=f"no revision '{base}'"):
            snapshotter.take(repo, base)
    with pytest.raises(SnapshotError, match="is not a folder"):
        snapshotter.take(repo / "a")
    write_files(repo, {os.fsdecode(b"caf\xe9"): ""})
    with pytest.raises(SnapshotError, match=r"caf\\xe9 is not UTF-8"):
        snapshotter.take(repo)


def test_a_file_that_changed_since_the_snapshot_is_noticed(snapshotter, make_repo):
    repo = make_repo({"a": "1"})
    snapshot = snapshotter.take(repo)
    write_files(repo, {"a": "2"})
    with pytest.raises(SnapshotChanged):
        contents(snapshot)


def test_edits_that_keep_size_and_time_are_seen(snapshotter, make_repo):
    folder = make_repo({}, git=False)
    for number in range(100, 300):
        write_files(folder, {"a": str(number)})
        os.utime(folder / "a", (1, 1))
        assert contents(snapshotter.take(folder)) == {"a": b"%d" % number}


def test_another_process_reads_only_changed_files(tmp_path, make_repo, reads):
    repo = make_repo({f"f{number}": str(number) for number in range(400)})
    time.sleep(0.2)  # Files written in this clock tick are never remembered.
    Snapshotter(tmp_path).take(repo)
    write_files(repo, {"f7": "8"})
    reads.clear()
    second = Snapshotter(tmp_path).take(repo)
    assert reads == ["f7"]
    for saved in (tmp_path / "stat-cache").iterdir():
        os.truncate(saved, saved.stat().st_size // 2)
    assert Snapshotter(tmp_path).take(repo).digest == second.digest
