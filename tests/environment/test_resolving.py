"""Unlocked requirements, against an index on loopback."""

import io
import tarfile

import pytest

from patchgate_runner.environment import Environments, lockfile
from patchgate_runner.environment.allowed import URLS_VARIABLE
from patchgate_runner.faults import BadDependencies, EnvironmentFault
from support.runner import run_cli

BACKEND = """
import os, socket, zipfile

def build_wheel(folder, *_):
    assert os.getuid() and socket.if_nameindex()[0][1] == "lo" and len(open("/proc/net/route").readlines()) < 2
    info = "source-1.0.dist-info"
    with zipfile.ZipFile(f"{folder}/source-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("source.py", f"FOLDER = {os.getcwd()!r}")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: source\\nVersion: 1.0\\nRequires-Dist: %s")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return "source-1.0-py3-none-any.whl"
"""


def source_distribution(backend):
    system = '[build-system]\nrequires = ["coverage"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in {"pyproject.toml": system, "backend.py": backend}.items():
            entry = tarfile.TarInfo(f"source-1.0/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def test_a_resolution_is_kept_and_a_patch_moves_only_what_it_names(
    index, engine, environments, image_for, tmp_path
):
    index.lock()
    index.publish("other")
    files = {"requirements.txt": f"{index.unique}\n"}
    first = image_for(environments, files)
    assert first.packages == {"coverage": "1.0", "pytest": "0.1", index.unique: "1.0"}
    assert first.lock.count("--hash=sha256:") == 3

    index.publish(index.unique, "2.0")
    assert image_for(Environments(engine, tmp_path / "environments"), files) == first
    reworded = {"requirements.txt": f"# why\n{index.unique}>=1\n"}
    assert image_for(environments, reworded, baseline=first).key == first.key
    added = image_for(environments, {"requirements.txt": f"{index.unique}\nother\n"}, baseline=first)
    assert added.packages == first.packages | {"other": "1.0"}
    assert added.key != first.key
    with pytest.raises(BadDependencies, match="absent"):
        image_for(environments, {"requirements.txt": "absent\n"}, baseline=first)

    elsewhere = Environments(engine, tmp_path / "elsewhere")
    index.site.stop()
    for lock in (first.lock, "\ufeff# café\n\n" + first.lock.replace("\n", "\r\n")):
        locked = image_for(elsewhere, files | {lockfile.PATH: lock})
        assert (locked, locked.lock, locked.notes) == (first, first.lock, ())
    with pytest.raises(EnvironmentFault, match="UV_DEFAULT_INDEX"):
        image_for(elsewhere, files)
    with pytest.raises(BadDependencies, match=r"patchgate\.lock is damaged.*patchgate lock"):
        image_for(elsewhere, files | {lockfile.PATH: "<<<<<<< HEAD\n" + first.lock})


def test_patchgate_lock_writes_once_and_upgrades_when_told(index, make_repo, tmp_path):
    index.lock()
    repo = make_repo({"requirements.txt": f"{index.unique}\n"})

    def lock(*options):
        done = run_cli("lock", repo, *options, env={"PATCHGATE_HOME": tmp_path})
        return done.returncode, done.stdout or done.stderr

    assert lock("--check")[0] == 3
    assert lock() == (0, f"Wrote {repo}/patchgate.lock, for Python 3.11.2. Commit it.\n")
    index.publish(index.unique, "2.0")
    assert lock("--check")[0] == 0
    assert lock("--upgrade")[0] == 0
    text = (repo / "patchgate.lock").read_text()
    assert f"{index.unique}==2.0" in text
    assert 'digest = "sha256:' in text
    assert "://" not in text


def test_uvs_lock_decides_the_versions_and_only_what_is_needed_is_installed(index, environments, image_for):
    index.tools()
    digest = index.publish(index.unique).split("--hash=")[1].strip()
    index.publish(index.unique, "2.0")
    entry = '[[package]]\nname = "{}"\nversion = "1.0"\nsource = {{ {} = "https://ignored.invalid" }}\n'
    wheels = f'wheels = [{{ url = "https://ignored.invalid/x.whl", hash = "{digest}" }}]\n'
    lock = entry.format(index.unique, "registry") + wheels + entry.format("docs", "registry") + wheels
    files = {"uv.lock": lock + entry.format("forked", "git")}
    groups = '[dependency-groups]\ndocs = ["docs", "forked"]\ntest = ["{}"]\n'
    image = image_for(environments, files | {"pyproject.toml": groups.format(index.unique)})
    assert image.packages == {"coverage": "1.0", "pytest": "0.1", index.unique: "1.0"}
    with pytest.raises(BadDependencies, match=r"uv\.lock: forked names a URL"):
        image_for(environments, files | {"pyproject.toml": groups.format("forked")})


def test_a_source_only_dependency_is_built_in_a_container(index, environments, image_for, shell, monkeypatch):
    monkeypatch.setenv("UV_NO_BINARY", "1")
    lock = index.lock() + index.offer(
        "source", "1.0", "source-1.0.tar.gz", source_distribution(BACKEND % index.unique)
    )
    index.publish("needy", requires=["source>=1"])
    image = image_for(environments, {"requirements.txt": "needy"})
    assert shell(image, "python -c 'import source; print(source.FOLDER)'") == "/tmp/patchgate-build/source\n"
    assert lock.split()[-1] in image.lock
    assert index.unique in image.packages

    with pytest.raises(BadDependencies, match="the hash of its source"):
        image_for(environments, {"requirements.txt": f"{index.lock()}source==1.0 --hash=sha256:{'0' * 64}"})
    index.offer("broken", "1.0", "broken-1.0.tar.gz", source_distribution("raise SystemExit('no libfoo')"))
    with pytest.raises(BadDependencies, match=r"(?s)broken==1\.0 has no wheel.*`apt`.*no libfoo"):
        image_for(environments, {"requirements.txt": "broken"})


def test_another_index_is_asked_only_if_the_operator_allows_it(
    index, serve, environments, image_for, monkeypatch
):
    index.tools()
    other = type(index)(serve(), index.unique)
    other.publish(index.unique)
    files = {"requirements.txt": f"--extra-index-url {other.site.url}/simple\n{index.unique}\n"}
    with pytest.raises(BadDependencies, match=URLS_VARIABLE):
        image_for(environments, files)
    assert not other.site.asked
    monkeypatch.setenv(URLS_VARIABLE, other.site.url)
    assert index.unique in image_for(environments, files).modules
