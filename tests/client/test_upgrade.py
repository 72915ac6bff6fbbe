"""Several builds of Patchgate on one data directory, one after the other and concurrently."""

import json
import sys
import uuid

import pytest

from patchgate import Client, __version__
from patchgate.background import stop_runner
from patchgate.home import runner_file
from support.builds import ROOT, Build, copy_current_build, extract_release
from support.gates import BROKEN_CALC, CALC, PROJECT, eventually, spec
from support.repos import write_files

CURRENT = Build(ROOT)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def copied_build(tmp_path):
    return copy_current_build(tmp_path / "build")


@pytest.fixture
def other_build(copied_build):
    """Its version shows in the manifests of the checks that its runner judges."""
    copied_build.append_line("clients/patchgate/version.py", '__version__ = "9.9.9"')
    return copied_build


@pytest.fixture
def home(tmp_path):
    yield tmp_path / "home"
    stop_runner(tmp_path / "home")


@pytest.fixture
def make_uncached_repo(make_repo):
    return lambda command="true": make_repo({"name": str(uuid.uuid4())} | spec(command))


def read_runner_pid(home):
    return json.loads(runner_file(home).read_text())["pid"]


def count_log_lines(home, text):
    return (home / "runner.log").read_text().count(text) if (home / "runner.log").exists() else 0


def read_passing_result(process):
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == 0, stdout + stderr
    return json.loads(stdout)


def run_passing_check(build, home, repo):
    return read_passing_result(build.start_cli(home, "check", repo, "--json"))


@pytest.mark.parametrize(
    "path",
    ["clients/patchgate/tree.py", "runner/patchgate_runner/gate.py", "images/patchgate_images/new.txt"],
)
def test_changed_code_with_the_same_version_replaces_the_runner(copied_build, home, make_uncached_repo, path):
    repo = make_uncached_repo()
    before = run_passing_check(copied_build, home, repo)
    old_pid = read_runner_pid(home)
    copied_build.append_line(path)
    after = run_passing_check(copied_build, home, repo)
    assert read_runner_pid(home) != old_pid
    assert not after["cached"]
    with Client(home=home) as client:
        assert [check.id for check in client.list()] == [after["id"], before["id"]]


def test_identical_code_at_another_path_keeps_the_runner(copied_build, home, make_uncached_repo):
    repo = make_uncached_repo()
    run_passing_check(CURRENT, home, repo)
    assert run_passing_check(copied_build, home, repo)["cached"]
    assert count_log_lines(home, "is serving") == 1


def test_a_client_that_outlives_an_upgrade_uses_the_upgraded_runner(copied_build, home, make_uncached_repo):
    program = """
import sys, patchgate, patchgate.fingerprint, patchgate.version
patchgate.fingerprint.get_code_fingerprint()
with patchgate.Client() as client:
    with open(patchgate.version.__file__, "a") as file:
        file.write('__version__ = "9.9.9"')
    print(*(client.check(sys.argv[1]).manifest.patchgate for _ in range(3)))
"""
    completed = copied_build.run_cli(home, make_uncached_repo(), program=(sys.executable, "-c", program))
    assert completed.stdout.split() == ["9.9.9"] * 3, completed.stderr
    assert count_log_lines(home, "is serving") == 1


def test_concurrent_builds_each_judge_their_own_checks(other_build, home, make_uncached_repo):
    builds = [CURRENT, other_build] * 3
    processes = [build.start_cli(home, "check", make_uncached_repo("sleep 2"), "--json") for build in builds]
    versions = [read_passing_result(process)["manifest"]["patchgate"] for process in processes]
    assert versions == [__version__, "9.9.9"] * 3
    assert count_log_lines(home, "is serving") <= len(builds)


def test_a_connected_client_never_submits_to_another_build(other_build, home, make_uncached_repo):
    with Client(home=home) as client:
        client.check(make_uncached_repo())
        run_passing_check(other_build, home, make_uncached_repo())
        assert client.check(make_uncached_repo()).manifest.patchgate == __version__


def test_a_busy_runner_is_replaced_only_after_its_checks_end(other_build, home, make_uncached_repo):
    with Client(home=home) as client:
        blocking = client.submit(make_uncached_repo("sleep 280"))
        old_pid = read_runner_pid(home)
        process = other_build.start_cli(home, "check", make_uncached_repo(), "--json")
        assert any("Waiting for its unfinished checks" in line for line in process.stderr)
        assert read_runner_pid(home) == old_pid
        assert other_build.run_cli(home, "cancel", blocking.id).returncode == 0
    assert read_passing_result(process)["manifest"]["patchgate"] == "9.9.9"


def test_stop_hands_unfinished_checks_to_the_waiting_build(other_build, home, make_uncached_repo):
    with Client(home=home) as client:
        blocking = client.submit(make_uncached_repo("sleep 280"))
        process = other_build.start_cli(home, "diff", make_uncached_repo(), "--patch", "/dev/null")
        assert "`patchgate stop`" in process.stderr.readline()
        assert stop_runner(home)
        assert "rejected" in process.communicate(timeout=120)[1]
        assert json.loads(runner_file(home).read_text())["version"] == "9.9.9"
        eventually(lambda: client.get(blocking.id).state == "running")


@pytest.mark.parametrize("first", ["release", "current"])
def test_the_release_and_this_build_both_finish(release, home, make_uncached_repo, first):
    processes = {}
    for name in sorted(("release", "current"), key=lambda name: name != first):
        build = release if name == "release" else CURRENT
        processes[name] = build.start_cli(home, "check", make_uncached_repo("sleep 6"), "--json")
        eventually(lambda: count_log_lines(home, '"accepted"'))
    results = {name: read_passing_result(process) for name, process in processes.items()}
    assert results["current"]["manifest"]["patchgate"] == __version__
    assert count_log_lines(home, "is serving") == (2 if first == "release" else 1)


def test_a_token_can_be_created_while_the_background_runner_is_up(home):
    assert CURRENT.run_cli(home, "history").returncode == 0
    completed = CURRENT.run_cli(home, "token", "create", "ci", "--json")
    assert json.loads(completed.stdout)["address"] == "127.0.0.1:7600"


def assert_contains(actual, expected):
    """`actual` may have more keys than `expected`, at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def test_history_tokens_locks_and_manifests_of_the_release_stay_usable(
    release, home, make_repo, start_runner, tmp_path
):
    repo = make_repo(PROJECT | {"requirements.txt": "six\n"})
    token = json.loads(release.run_cli(home, "token", "create", "ci", "--json").stdout)["token"]
    assert release.run_cli(home, "lock", repo).returncode == 0
    write_files(tmp_path, {"old.json": release.run_cli(home, "manifest", repo).stdout})
    write_files(repo, {"calc.py": BROKEN_CALC})
    assert release.run_cli(home, "check", repo).returncode == 1
    write_files(repo, {"calc.py": CALC})
    old_history = release.run_cli(home, "history", "--all", "--json").stdout.splitlines()
    assert len(old_history) == 2
    stop_runner(home)

    new_history = CURRENT.run_cli(home, "history", "--all", "--json").stdout.splitlines()
    assert_contains([*map(json.loads, new_history)], [*map(json.loads, old_history)])
    assert CURRENT.run_cli(home, "lock", "--check", repo).returncode == 0

    write_files(tmp_path, {"new.json": CURRENT.run_cli(home, "manifest", repo).stdout})
    lines = CURRENT.run_cli(
        home, "manifest", "diff", "old.json", "new.json", cwd=tmp_path
    ).stdout.splitlines()
    # The image contains the guest, which is part of Patchgate.
    assert [line for line in lines if not line.startswith(("environment:", "image:", "variables:"))] == [
        "gate: not comparable (the two versions of Patchgate hash a gate differently)",
        f"patchgate: 0.1.0 -> {__version__}",
    ]

    stop_runner(home)
    with Client(start_runner(home=home).address, token=token) as client:
        assert client.check(make_repo(spec("true"))).verdict == "pass"


def test_ledgers_and_watch_histories_of_the_release_stay_usable(release, home, make_repo, tmp_path):
    write_files(tmp_path, {"jobs.json": json.dumps([{"id": "note", "prompt": "Write.", "target": "notes"}])})
    repo = make_repo({"notes": "old\n"} | spec("grep -v wrong notes"))
    watch = ("watch", tmp_path / "jobs.json", "--repo", repo, "--history", tmp_path / "history")
    ledger = ("ledger", tmp_path / "history" / "ledger.jsonl", "--json")
    assert release.run_cli(home, *watch, "--once", env={"MODEL_COMMAND": "echo right"}).returncode == 0

    old_summary, new_summary = (
        json.loads(build.run_cli(home, *ledger).stdout) for build in (release, CURRENT)
    )
    assert old_summary["verified"] == 1
    assert_contains(new_summary, old_summary)
    # Status 1 is an alert, which needs the release's record that the job passed.
    assert CURRENT.run_cli(home, *watch, "--once", env={"MODEL_COMMAND": "echo wrong"}).returncode == 1
    assert ["note", ".F", "fail"] in map(
        str.split, CURRENT.run_cli(home, *watch, "--show").stdout.splitlines()
    )
