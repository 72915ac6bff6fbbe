import json
import platform
from dataclasses import make_dataclass, replace
from datetime import datetime

import pytest

from patchgate import __version__
from patchgate.manifest_diff import differences
from patchgate.tree import digest_of
from patchgate_runner.gate import Policy
from patchgate_runner.manifests import compute_gate_hash
from patchgate_runner.spec import parse_gate
from support.gates import HARMLESS, PROJECT, spec
from support.repos import git, write_files


def head(repo):
    return git(repo, "rev-parse", "HEAD").decode().strip()


def test_a_manifest_says_what_the_steps_really_had(client, make_repo):
    facts = 'python -c "import platform, pytest; print(platform.python_version(), pytest.__version__)"'
    gate = spec(f"{facts}; echo $TZ $LANG", environment={"env": {"TZ": "Japan", "KEY": "hunter2"}})
    repo = make_repo(gate)
    result = client.check(repo)
    manifest = result.manifest
    told = [manifest.python, manifest.packages["pytest"], manifest.time_zone, manifest.locale]
    assert result.steps[0].log_tail.split() == told
    assert (manifest.revision, manifest.dirty, manifest.patchgate) == (head(repo), False, __version__)
    assert manifest.snapshot == client.snapshot(repo).digest
    assert manifest.platform.startswith("linux/")
    assert manifest.limits["memory"] == 512 << 20
    assert all((manifest.image, manifest.lock, manifest.base, manifest.gate, manifest.resolved_lock))
    assert datetime.fromisoformat(manifest.recorded_at).tzinfo
    assert "KEY" in manifest.variables
    assert "hunter2" not in repr(manifest)
    assert client.check(repo, no_cache=True).manifest == manifest


def test_dirty_is_about_the_baseline(client, make_repo, diff):
    repo = make_repo(spec("true") | {"a": "1\n"})
    write_files(repo, {"a": "2\n"})
    as_patch, as_baseline = client.check(repo).manifest, client.check(repo, diff(repo, HARMLESS)).manifest
    assert (as_patch.dirty, as_baseline.dirty) == (False, True)
    assert len({as_patch.patch, as_baseline.patch, ""}) == 3


def test_the_revision_is_found_in_any_layout(client, make_repo, tmp_path):
    repo = make_repo(PROJECT)
    git(repo, "worktree", "add", "--quiet", "--detach", tmp_path / "linked")
    git(repo, "pack-refs", "--all")
    for folder in (repo, repo / "tests", tmp_path / "linked"):
        assert client.snapshot(folder).origin.revision == head(repo)
    assert client.snapshot(make_repo(PROJECT, git=False)).origin.revision == ""


def test_a_rejected_patch_has_a_manifest_too(client, make_repo):
    repo = make_repo(PROJECT)
    result = client.check(repo, patch="no patch here")
    assert (result.verdict, result.manifest.revision) == ("rejected", head(repo))


def test_diff_takes_manifests_results_and_ids(cli, make_repo, tmp_path):
    repo = make_repo(spec("true"))
    other = spec("true", limits={"timeout": "1m"}, environment={"env": {"MODE": "x"}})["patchgate.toml"]
    write_files(tmp_path, {"gate.toml": other})
    result = cli("check", repo, "--json").stdout
    saved = {
        "a": cli("manifest", repo).stdout.encode("utf-16"),
        "b": cli("manifest", repo, "--gate", tmp_path / "gate.toml").stdout,
        "result": result,
    }
    write_files(tmp_path, saved)
    assert cli("manifest", "diff", "a", "result", cwd=tmp_path).returncode == 0
    done = cli("manifest", "diff", json.loads(result)["id"], "b", cwd=tmp_path)
    assert done.returncode == 1
    gate, *rest = done.stdout.splitlines()
    assert gate.startswith("gate: ")
    assert rest == ["limits.timeout: 300 -> 60", "variables: only the second has MODE"]


def test_the_host_is_described_without_values(cli, make_repo):
    repo = make_repo(PROJECT)
    done = cli("manifest", repo, "--host", env={"VIRTUAL_ENV": None, "TZ": "Asia/Tokyo", "KEY": "hunter2"})
    host = json.loads(done.stdout)
    assert (host["python"], host["packages"]["pytest"]) == (platform.python_version(), pytest.__version__)
    assert (host["time_zone"], host["revision"]) == ("Asia/Tokyo", head(repo))
    assert "KEY" in host["variables"]
    assert "hunter2" not in done.stdout


def test_the_hosts_python_is_the_repos_own_environment(cli, make_repo):
    metadata = ".venv/lib/python3.9/site-packages/my_pkg-1.0.dist-info/METADATA"
    repo = make_repo({".venv/pyvenv.cfg": "version = 3.9.1\n", metadata: "Name: My_Pkg\nVersion: 1.0\n"})
    host = json.loads(cli("manifest", repo, "--host", env={"VIRTUAL_ENV": None}).stdout)
    assert (host["python"], host["packages"]) == ("3.9.1", {"my-pkg": "1.0"})


def test_builds_from_the_same_inputs_do_not_differ():
    a = {"environment": "e", "image": "1", "recorded_at": "now", "packages": {"six": "1.16"}}
    assert differences(a, a | {"image": "2", "recorded_at": "later"}) == []
    assert differences(a, a | {"packages": {"six": "1.17", "idna": "3"}}) == [
        "packages.idna: none -> 3",
        "packages.six: 1.16 -> 1.17",
    ]


@pytest.mark.parametrize("content", ["", "[1]", '{"verdict": "pass"}'])
def test_a_file_that_is_no_manifest_is_named(cli, tmp_path, content):
    write_files(tmp_path, {"wrong.json": content})
    done = cli("manifest", "diff", "wrong.json", "wrong.json", cwd=tmp_path)
    assert (done.returncode, "wrong.json" in done.stderr) == (2, True)


def make_gate(*steps, **tables):
    return parse_gate(spec(*steps, **tables)["patchgate.toml"].encode(), "snapshot")


def test_the_gate_hash_is_of_the_non_default_settings_under_their_spec_keys():
    """If a field is renamed, map it to its old key in `compute_gate_hash` instead of changing this test."""
    tables = {
        "environment": {"lock": "a.txt", "apt": ["gcc"], "base": "local/base", "env": {"B": "2", "A": "1"}},
        "limits": {"timeout": "60s", "case_timeout": "1s", "cpus": 0.5, "pids": 99}
        | dict.fromkeys(("memory", "disk", "output"), "64MiB"),
        "policy": {key: ["a"] for key in ("known_failures", "protect", "high_risk", "source")}
        | {"canary": "a.diff", "default_high_risk": False, "require_coverage": True, "test_changes": "fail"},
    }
    steps = [
        {"name": "a", "run": "a", "junit": "a.xml"},
        {"name": "b", "run": "b", "cases": "golden", "compare": "json", "tolerance": 0.1},
    ]
    gate_hash = compute_gate_hash(make_gate(*steps, **tables))
    tables["environment"]["env"] = [["A", "1"], ["B", "2"]]
    tables["limits"] |= {"timeout": 60, "case_timeout": 1} | dict.fromkeys(
        ("memory", "disk", "output"), 64 << 20
    )
    assert gate_hash == "v2:" + digest_of(json.dumps(tables | {"step": steps}, sort_keys=True).encode())


def test_the_gate_hash_ignores_explicit_defaults_and_later_added_fields():
    gate = make_gate("true")
    extended_policy = make_dataclass("Renamed", [("added", int, 1)], bases=(Policy,), frozen=True)
    assert compute_gate_hash(make_gate("true", limits={"timeout": "5m", "cpus": 1.0})) == compute_gate_hash(
        gate
    )
    assert compute_gate_hash(replace(gate, policy=extended_policy())) == compute_gate_hash(gate)
    assert compute_gate_hash(replace(gate, policy=extended_policy(added=2))) != compute_gate_hash(gate)


def test_gate_hashes_of_different_formats_are_not_reported_as_different_gates():
    assert "not comparable" in differences({"gate": "aa"}, {"gate": "v2:bb"})[0]
    for first, second in (("aa", "bb"), ("v2:aa", "v2:bb")):
        assert "the gates differ" in differences({"gate": first}, {"gate": second})[0]
