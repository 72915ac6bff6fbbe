import json
import os
from pathlib import Path

import pytest

from patchgate.checks import Probe
from patchgate.errors import InvalidRequest
from patchgate.golden.json_text import with_item, with_member
from patchgate.golden.writing import update
from support import repos
from support.gates import outcomes, ruling, spec

SHOUT = "import os, sys\nprint(os.getcwd(), sys.stdin.read().upper(), *sys.argv[1:])\n"


def project(place, program=SHOUT, build="cp shout.py built.py"):
    return {"shout.py": program} | spec(build, {"run": "python built.py", "cases": place})


def untouched(repo):
    return repos.git(repo, "status", "--porcelain") == b""


def test_a_first_case_in_a_folder_is_recorded_in_the_sandbox_and_passes(make_repo, cli, client):
    repo = make_repo(project("golden"))
    done = cli("golden", "add", "hello", "--input", "-", stdin="héllo", cwd=repo)
    assert done.returncode == 0, done.stderr
    assert (repo / "golden/hello.expected.txt").read_text() == "/work HÉLLO\n"
    repos.commit(repo)
    result = client.check(repo)
    assert (ruling(result), outcomes(result)) == (("pass",), {"hello": ("passed", "passed")})
    assert "already" in cli("golden", "add", "hello", cwd=repo).stderr
    assert cli("golden", "bless", "hello", "--reason", "Quieter", cwd=repo).returncode == 0
    assert (repo / "golden/blessed_changes.json").read_text() == '{\n  "hello": "Quieter"\n}\n'
    (repo / "shout.py").write_text(SHOUT.replace("upper", "lower"))
    assert ruling(client.check(repo)) == ("review", "blessed_by_patch")


def test_a_case_joins_a_json_file_with_its_arguments_and_status(make_repo, cli, client):
    old = '{"cases": [\r\n\t{"name": "a", "stdout": "/work", "exit_code": 3}\r\n]}'
    repo = make_repo(project("t/cases.json", SHOUT + "sys.exit(3)") | {"t/cases.json": old})
    done = cli("golden", "add", "b", "--repo", repo, "--", "-x", "$HOME; ls")
    assert done.returncode == 0, done.stderr
    new = '{"name": "b", "args": ["-x", "$HOME; ls"], "stdout": "/work  -x $HOME; ls\\n", "exit_code": 3}'
    assert (repo / "t/cases.json").read_bytes().decode() == f"{old[:-4]},\r\n\t{new}\r\n]}}"
    repos.commit(repo)
    assert ruling(client.check(repo)) == ("pass",)
    assert cli("golden", "bless", "b", "--reason", "Why", cwd=repo).returncode == 0
    assert json.loads((repo / "t/blessed_changes.json").read_text()) == {"b": "Why"}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (project("golden", "import time; print(int(time.time()))"), "differs between two runs"),
        (project("golden", "1 / 0"), "ZeroDivisionError"),
        (project("golden", build="echo no compiler; false"), "no compiler"),
    ],
)
def test_a_program_that_cannot_serve_leaves_nothing(make_repo, cli, files, said):
    repo = make_repo(files)
    done = cli("golden", "add", "x", cwd=repo)
    assert (done.returncode, said in done.stderr, untouched(repo)) == (1, True, True), done.stderr


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["add", "../x"], "can't name"),
        (["add", "x", "word"], "JSON file"),
        (["add", "x", "--step", "nope"], "only: s2"),
        (["bless", "helo", "--reason", "Why"], "Did you mean 'hello'"),
        (["bless", "hello", "--reason", " "], "one line"),
    ],
)
def test_mistakes_are_named(make_repo, cli, args, said):
    repo = make_repo(project("golden") | {"golden/hello.input.txt": "", "golden/hello.expected.txt": ""})
    done = cli("golden", *args, cwd=repo)
    assert (done.returncode, said in done.stderr, untouched(repo)) == (2, True, True), done.stderr


def test_a_probe_never_passes_and_takes_no_patch(make_repo, client):
    repo = make_repo(project("golden"))
    result = client.check(repo, probe=Probe("s2", stdin=b"a"))
    assert (ruling(result), result.probe.stdout) == (("inconclusive", "probe"), b"/work A\n")
    with pytest.raises(InvalidRequest, match="no patch"):
        client.check(repo, patch="x", probe=Probe("s2"))


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_json_keeps_its_layout(indent):
    def document(*cases):
        return "\ufeff" + json.dumps({"a": {"cases": "]"}, "cases": cases, "z": 1}, indent=indent)

    one, two = {"name": "1", "args": ["}"]}, {"name": "2", "args": ["x"]}
    added = with_item(document(one, one), "cases", two)
    assert added == document(one, one, two)
    assert json.loads(with_item(document(), "cases", two)[1:])["cases"] == [two]
    blessed = with_member(with_member(json.dumps({"a": "1"}, indent=indent), "b", "2"), "a", "3")
    assert blessed == json.dumps({"a": "3", "b": "2"}, indent=indent)


def test_a_failed_write_leaves_no_half_of_a_case(tmp_path, monkeypatch):
    def replace(draft, path):
        if path.name == "b":
            raise OSError("the disk is gone")
        os.replace(draft, path)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OSError, match="gone"):
        update(tmp_path, lambda: {tmp_path / "a": b"1", tmp_path / "b": b"2"})
    assert list(tmp_path.iterdir()) == []
