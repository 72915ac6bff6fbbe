import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from patchgate_runner.engine import Engine
from patchgate_runner.environment import Environments, mirrors, shipped
from patchgate_runner.environment.workshop import workshop
from patchgate_runner.faults import BadDependencies, Cancelled, EngineFault, EnvironmentFault
from support.gates import eventually

DEADLINE = 300
SIX = "six==1.17.0 --hash=sha256:4721f391ed90541fddacab5acf947aa0d3dc7d27b2e1e8eda2be8970586c3274\n"
PACKAGING = "packaging==24.2 --hash=sha256:09abb1bccd265c01f4a3aa3f7a7db064b36514d2cba19a2f694fe6150451a759\n"
WRONG_HASH = f"--hash=sha256:{'0' * 64}\n"

CALLER = """
import sys, pathlib, types
from patchgate.tree import FILE, Entry, Tree
from patchgate_runner.engine import Engine
from patchgate_runner.environment import Environments
from patchgate_runner.gate import Environment

tree = Tree({"requirements.txt": Entry(FILE, "", 1)})
blobs = types.SimpleNamespace(read=lambda digest: sys.argv[2].encode())
progress = types.SimpleNamespace(cancelled=False, phase=lambda *_: None)
print(Environments(Engine(), pathlib.Path(sys.argv[1])).image_for(Environment(), tree, blobs, progress).id)
"""


def test_the_default_image_has_the_tools_and_needs_no_network(default_image, shell):
    output = shell(
        default_image,
        """
        python -c 'import ctypes, lzma, sqlite3, ssl, zoneinfo; zoneinfo.ZoneInfo("Europe/Paris")'
        python3 -c 'import ssl; assert ssl.create_default_context().get_ca_certs()'
        python -c 'import socket as s; s.gethostbyname(s.gethostname()); print(s.gethostbyname("localhost"))'
        python -c 'import ctypes; ctypes.CDLL("libstdc++.so.6"); ctypes.CDLL("libgomp.so.1")'
        which git make bash awk sed grep find diff patch tar gzip xz ps > /dev/null
        dpkg --audit; dpkg-query -W -f '${Status}\n' | sort -u
        locale charmap; id; getent passwd gate | cut -d: -f6; git config safe.directory; pwd; ls -A
        """,
        user="gate",
        network_disabled=True,
    )
    assert output.splitlines() == [
        "127.0.0.1",
        "install ok installed",
        "UTF-8",
        "uid=1000(gate) gid=1000(gate) groups=1000(gate)",
        "/tmp/home",
        "*",
        "/work",
    ]


def test_pytest_starts_from_bytecode_and_finds_the_guest(default_image, shell):
    script = "cd /tmp; echo 'def test_a(): pass' > test_a.py; PYTHONVERBOSE=1 pytest 2>&1"
    output = shell(default_image, script, user="gate")
    assert "1 passed" in output
    assert "import 'patchgate_guest.paths'" in output
    loaded = re.findall(r"# code object from '?(/(?:usr|opt)/[^'\n]+)", output)
    assert len(loaded) > 100
    assert [path for path in loaded if not path.endswith(".pyc")] == []
    assert {"pytest", "_pytest", "iniconfig", "pluggy"} <= default_image.modules
    assert shell(default_image, f"{default_image.python} -c 'print(1)'") == "1\n"


def test_another_data_folder_finds_the_image_and_then_needs_no_engine(default_image, image_for, tmp_path):
    engine = Engine()
    environments = Environments(engine, tmp_path / "other")
    assert image_for(environments) == default_image
    assert not (tmp_path / "other").exists()
    engine.api = None
    assert image_for(environments, {"app.py": ""}) == default_image


def test_a_changed_guest_is_one_new_layer_and_a_lost_image_is_rebuilt(
    index, engine, environments, image_for, shell, tmp_path, monkeypatch
):
    files = {"requirements.txt": index.tools()}
    usual = image_for(environments, files)
    guest = shutil.copytree(shipped.GUEST, tmp_path / "guest")
    (guest / "extra.py").write_text(f"print({index.unique!r})\n")
    monkeypatch.setattr(shipped, "GUEST", guest)
    environments = Environments(engine, tmp_path / "environments")
    image = image_for(environments, files)
    with engine.api() as api:
        old, new = (api.inspect_image(each.id)["RootFS"]["Layers"] for each in (usual, image))
        api.remove_image(image.id)
        environments.forget(image)
        rebuilt = image_for(environments, files)
        output = shell(rebuilt, "python -m patchgate_guest.extra")
        api.remove_image(rebuilt.id)
    assert old[:-1] == new[:-1]
    assert rebuilt.key == image.key != usual.key
    assert output == f"{index.unique}\n"


def test_our_pytest_is_added_around_the_locks_own_pins(default_image, environments, image_for, shell):
    image = image_for(environments, {"locks/test.txt": SIX + PACKAGING}, lock="locks/test.txt")
    script = "pytest --version; python -c 'import six, packaging; print(packaging.__version__)'"
    assert shell(image, script) == shell(default_image, "pytest --version") + "24.2\n"
    assert image.modules == default_image.modules | {"six"}


def test_a_locks_own_pytest_wins_and_scripts_use_the_images_python(index, environments, image_for, shell):
    source = {"pytest.py": "def main(): print('theirs')"}
    lock = index.coverage + index.publish("pytest", "0.1", source, scripts="pytest = pytest:main")
    files = {
        f"{index.unique}/part.py": "",
        f"{index.unique}-1.0.data/scripts/mkdir": "#!/bin/sh\nexit 1",  # the build must not pick it up
        f"{index.unique}/template.py": "{{ not Python",
        f"{index.unique}-1.0.data/scripts/tool": "#!python\nimport sys; print(sys.executable)",
    }
    image = image_for(environments, {"requirements.txt": lock + index.publish(index.unique, files=files)})
    assert shell(image, "pytest; tool", user="gate") == f"theirs\n{image.python}\n"
    assert image.modules == {"coverage", "pytest", index.unique}


def test_a_change_in_an_included_file_gives_another_image(index, environments, image_for, shell):
    for version in ("1.0", "2.0"):
        lock = index.tools() + index.publish(index.unique, version)
        image = image_for(environments, {"requirements.txt": "-r more.txt", "more.txt": lock})
        script = f"python -c 'import {index.unique} as it; print(it.VERSION)'"
        assert shell(image, script) == f"{version}\n"


def test_an_image_is_built_once_for_threads_and_processes(index, engine, image_for, tmp_path):
    lock = index.lock()
    environments = Environments(engine, tmp_path / "shared")
    index.site.open.clear()
    others = [
        subprocess.Popen([sys.executable, "-c", CALLER, tmp_path / name, lock], stdout=subprocess.PIPE)
        for name in ("shared", "own")
    ]
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(image_for, environments, {"requirements.txt": lock}) for _ in range(4)]
        eventually(lambda: (tmp_path / "own" / "locks").exists())
        index.site.open.set()
        ids = {call.result().id for call in calls}
    ids |= {other.communicate(timeout=DEADLINE)[0].decode().strip() for other in others}
    assert len(ids) == 1
    assert index.site.asked.count(("GET", f"/simple/{index.unique}/")) == 1


def test_a_waiter_who_cancels_leaves_the_build_to_the_others(index, environments, image_for, watcher):
    files = {"requirements.txt": index.lock()}
    index.site.open.clear()
    with ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(image_for, environments, files, watcher)
            eventually(lambda: ("environment", "downloading 3 Python packages") in watcher.phases)
            second = pool.submit(image_for, environments, files)
            watcher.cancelled = True
            with pytest.raises(Cancelled):
                first.result(DEADLINE)
        finally:
            index.site.open.set()
        assert index.unique in second.result(DEADLINE).modules


def test_a_build_container_has_no_network_and_goes_with_its_killed_runner(default_image, engine, unique):
    script = """
import sys, time
from patchgate_runner.engine import Engine
from patchgate_runner.environment.workshop import workshop
with Engine().api() as api, workshop(api, *sys.argv[1:]) as shop:
    print(shop.run("cat", "/proc/net/route").count("\\n"), flush=True)
    shop.run("sleep", "1000")
"""
    command = [sys.executable, "-c", script, default_image.id, unique]
    with engine.api() as api, subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert int(process.stdout.readline()) <= 1
            assert api.containers(filters={"name": unique})
        finally:
            process.kill()
        eventually(lambda: not api.containers(all=True, filters={"name": unique}))


def test_a_failed_step_is_reported_and_leaves_no_container(default_image, engine, unique):
    with engine.api() as api:
        with (
            pytest.raises(EnvironmentFault, match="status 3:\nwhy"),
            workshop(api, default_image.id, unique) as shop,
        ):
            shop.run("sh", "-c", "echo why >&2; exit 3")
        assert not api.containers(all=True, filters={"name": unique})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"listed==1.0 {WRONG_HASH}", "wrong hash for listed==1.0"),
        (f"listed==9.9 {WRONG_HASH}", "the package index has no listed==9.9"),
        (f"absent==1.0 {WRONG_HASH}", "absent"),
    ],
)
def test_a_wrong_lock_is_the_trees_fault(index, environments, image_for, line, message):
    index.publish("listed")
    with pytest.raises(BadDependencies, match=message):
        image_for(environments, {"requirements.txt": index.lock() + line})


def test_an_incomplete_lock_is_the_trees_fault(index, environments, image_for):
    index.publish("needed")
    lock = index.lock() + index.publish("needy", requires=["needed"])
    with pytest.raises(BadDependencies, match="needed"):
        image_for(environments, {"requirements.txt": lock})


@pytest.mark.parametrize("status", [401, 403, 404, 503, "down"])
def test_a_broken_index_is_not_the_trees_fault(index, environments, image_for, status):
    lock = index.lock()
    if status == "down":
        index.site.stop()
    else:
        index.site.files = dict.fromkeys(index.site.files, status)
    with pytest.raises(EnvironmentFault, match="UV_DEFAULT_INDEX"):
        image_for(environments, {"requirements.txt": lock})


def test_a_corrupt_wheel_is_not_the_trees_fault_and_is_not_kept(index, environments, image_for):
    index.publish("wobbly", files={"wobbly.py": "other content"})
    path = "/wobbly-1.0-py3-none-any.whl"
    corrupt = index.site.files[path]
    files = {"requirements.txt": index.lock() + index.publish("wobbly")}
    sound, index.site.files[path] = index.site.files[path], corrupt
    with pytest.raises(EnvironmentFault, match=r"(?s)corrupt.*wobbly"):
        image_for(environments, files)
    index.site.files[path] = sound
    assert "wobbly" in image_for(environments, files).modules


def test_a_wrong_hash_stops_the_base_and_names_the_file(serve, engine, image_for, tmp_path, monkeypatch):
    mirror = serve()
    lock = re.sub(r'(?<=sha256 = ")\w+', "0" * 64, shipped.DEBIAN_LOCK.read_text())
    mirror.files = {f"/{quote(path)}": b"other" for path in re.findall(r'path = "(.*?)"', lock)}
    (tmp_path / "debian.toml").write_text(lock)
    monkeypatch.setattr(shipped, "DEBIAN_LOCK", tmp_path / "debian.toml")
    monkeypatch.setattr(mirrors, "APT_FOLDER", tmp_path)
    monkeypatch.setattr(mirrors, "SNAPSHOT_ARCHIVE", mirror.url)
    monkeypatch.setenv(mirrors.MIRROR_VARIABLE, mirror.url)
    with pytest.raises(EnvironmentFault, match=r"pool/main/\S+\.deb from \S+ has the wrong hash"):
        image_for(Environments(engine, tmp_path / "environments"))


def test_a_missing_engine_is_an_engine_fault(image_for, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(EngineFault, match="no Docker engine answers"):
        image_for(Environments(Engine(), tmp_path))
