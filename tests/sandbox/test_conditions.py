"""What a step finds in its container."""

import os
import py_compile
import uuid

from support.gates import BROKEN_CALC, CALC, HARMLESS, PROJECT, outcomes, ruling, spec

EVERYDAY = """
import getpass, multiprocessing, os, pathlib, socket, subprocess, sys
import pytest

@pytest.mark.parametrize("host", ["localhost", socket.gethostname()])
def test_loopback(host):
    with socket.create_server(("", 0)) as server:
        socket.create_connection((host, server.getsockname()[1])).close()

def test_user():
    (pathlib.Path.home() / ".rc").write_text(getpass.getuser())

def test_permissions_bind(tmp_path):
    (tmp_path / "f").touch(mode=0)
    with pytest.raises(PermissionError):
        (tmp_path / "f").read_text()

def test_shared_memory():
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert pool.map(abs, [-1]) == [1]

def test_script_in_tmp(tmp_path):
    (tmp_path / "s").write_text("#!/bin/sh\\necho hi > /dev/stdout")
    (tmp_path / "s").chmod(0o755)
    assert subprocess.check_output(tmp_path / "s") == b"hi\\n"

def test_thread_pools_follow_the_cpu_limit():
    assert os.environ["OMP_NUM_THREADS"] == os.environ["PYTEST_XDIST_AUTO_NUM_WORKERS"] == "1"

def test_confined():
    assert os.getresuid() == (1000, 1000, 1000)
    assert "CapPrm:\\t0000000000000000" in open("/proc/self/status").read()
    assert [name for _, name in socket.if_nameindex() if name.startswith("eth")] == []
    assert not os.access("/usr/lib", os.W_OK)
    assert not os.path.exists("/work/.git")

def test_the_supervisor_is_out_of_reach():
    import resource
    with pytest.raises(PermissionError):
        open("/proc/1/fd/1", "wb")
    with pytest.raises(PermissionError):
        resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))
"""


def test_what_suites_take_for_granted_works(judge):
    result = judge({"test_it.py": EVERYDAY})
    assert [test.message for test in result.tests] == [""] * 9
    assert ruling(result) == ("pass",)


def test_stale_bytecode_never_hides_a_patch(judge, tmp_path):
    (tmp_path / "calc.py").write_text(CALC)
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(tmp_path / "calc.py", tmp_path / "calc.pyc", invalidation_mode=unchecked)
    files = PROJECT | {"__pycache__/calc.cpython-311.pyc": (tmp_path / "calc.pyc").read_bytes()}
    assert ruling(judge(files, {"calc.py": BROKEN_CALC})) == ("fail", "regression")


def test_make_rebuilds_an_output_that_was_left_in_the_snapshot(judge):
    files = {"source": "good\n", "built": "good\n", "Makefile": "built: source\n\tcp source built\n"}
    assert ruling(judge(files | spec("make", "grep good built"), {"source": "bad!\n"})) == (
        "fail",
        "step_failed",
    )


def test_modes_links_and_swapped_kinds_arrive(client, make_repo, diff):
    repo = make_repo(
        {"run": "#!/bin/sh\n", "old/file": ""} | spec("./link && test -e old && test ! -d old/x"), git=False
    )
    (repo / "run").chmod(0o755)
    os.symlink("run", repo / "link")
    patch = "diff --git a/old/file b/old/file\ndeleted file mode 100644\n"
    patch += "diff --git a/old b/old\nnew file mode 100644\n"
    assert ruling(client.check(repo, patch=patch)) == ("pass",)


def test_nothing_is_left_from_one_run_for_the_next(judge):
    files = spec("test ! -e /tmp/mark && test ! -e mark && touch mark /tmp/mark /dev/shm/mark")
    for _ in range(4):
        assert ruling(judge(files, {"salt": uuid.uuid4().hex})) == ("pass",)


def test_the_gates_variables_reach_its_steps(judge):
    test = "import os\n\ndef test_it():\n    assert os.environ['APP_MODE'] == 'test'\n"
    result = judge({"test_it.py": test} | spec(environment={"env": {"APP_MODE": "test"}}), HARMLESS)
    assert outcomes(result) == {"test_it.py::test_it": ("passed", "passed")}
