"""`apt`, and `base` from a registry on loopback."""

import lzma
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from patchgate_runner.environment import Environments, lockfile
from patchgate_runner.environment.allowed import BASES_VARIABLE, base_allowed
from patchgate_runner.environment.apt import Archive, compare
from patchgate_runner.environment.workshop import workshop
from patchgate_runner.faults import BadDependencies, EnvironmentFault
from support.gates import BROKEN_CALC, PROJECT, eventually, ruling, spec

TOOLS = Path(__file__).parents[2] / ".tools/registry/usr/bin"


def archive(**packages):
    paragraphs = (
        f"Package: {name}\nVersion: 2.0-1\n{fields}\nFilename: {name}\nSize: 1\nSHA256: 0"
        for name, fields in packages.items()
    )
    return Archive(lzma.compress("\n\n".join(paragraphs).encode()))


@pytest.mark.parametrize(
    ("needs", "added"),
    [
        ("Depends: libc (>= 1), one:any", "one app"),
        ("Pre-Depends: two\nDepends: one", "two one app"),
        ("Depends: absent | two | one", "two app"),
        ("Depends: one | libc", "app"),
        ("Depends: one (<< 2.0) | two", "two app"),
        ("Depends: virtual (>= 3)", "two app"),
        ("Depends: circle\nRecommends: one", "circle app"),
    ],
)
def test_debian_packages_come_after_what_they_need(needs, added):
    known = archive(app=needs, libc="A: b", one="A: b", two="Provides: virtual (= 3)", circle="Depends: app")
    assert [file.path for file in known.resolve(["app"], ["libc"])] == added.split()


def test_a_misspelt_debian_package_gets_a_suggestion():
    with pytest.raises(BadDependencies, match=r"'node-js'.*Did you mean nodejs"):
        archive(nodejs="A: b").resolve(["node-js"], [])


def test_debian_versions_are_ordered_as_dpkg_orders_them():
    versions = ["1.0~~", "1.0~rc1", "1.0", "1.0-1", "1.0-1+b1", "1.0a", "1.0+x", "1.2", "1.10", "1:0.1"]
    for at, one in enumerate(versions):
        assert [compare(one, other) for other in versions] == [1] * at + [0] + [-1] * (len(versions) - at - 1)


@pytest.fixture
def registry(tmp_path):
    program = shutil.which("docker-registry", path=f"{TOOLS}:{os.environ['PATH']}")
    assert program, "run `make registry`"
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    settings = tmp_path / "registry.yml"
    settings.write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {tmp_path}}}}}\n"
        f"http: {{addr: '127.0.0.1:{address[1]}'}}\n"
    )

    def listening():
        with socket.socket() as caller:
            return caller.connect_ex(address) == 0

    with subprocess.Popen(
        [program, "serve", settings], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            eventually(listening)
            yield f"127.0.0.1:{address[1]}"
        finally:
            server.terminate()


@pytest.fixture
def push(registry, engine, default_image, unique):
    """push(text) publishes a base whose /marker holds the text, leaves no copy in the engine, and gives its digest."""
    name = f"{registry}/{unique}:1"
    config = {
        "Entrypoint": ["false"],
        "User": "nobody",
        "Env": ["OWN=kept", "PATH=/own:/usr/local/bin:/usr/bin"],
    }
    with engine.api() as api:
        bottom = default_image.id
        while parent := api.inspect_image(bottom)["Parent"]:
            bottom = parent

        def publish(text):
            with workshop(api, bottom, unique) as shop:
                shop.run("sh", "-c", f"echo {text} > /marker; sed -i s/myhostname// /etc/nsswitch.conf")
                shop.commit(name, config | {"Labels": {"test": unique}})
            digests = [
                line["aux"]["Digest"] for line in api.push(name, stream=True, decode=True) if "aux" in line
            ]
            api.remove_image(name, noprune=True)
            return digests[0]

        publish.name = name
        yield publish
        for image in api.images(filters={"label": f"test={unique}"}):
            api.remove_image(image["Id"], force=True, noprune=True)


def test_a_base_is_pulled_and_pinned_by_digest(
    push, start_runner, make_repo, diff, engine, image_for, shell, tmp_path
):
    digest = push("first")
    own = "import os, socket\n\n\ndef test_own():\n    assert os.environ['OWN'] and socket.gethostbyname('localhost')\n"
    repo = make_repo(
        PROJECT | {"tests/test_own.py": own} | spec(environment={"base": push.name, "apt": ["tree"]})
    )
    runner = start_runner()
    with runner.client() as client:
        result = client.check(repo, patch=diff(repo, {"calc.py": BROKEN_CALC}))
    runner.stop()
    assert ruling(result) == ("fail", "regression")
    assert [test.baseline for test in result.tests] == ["passed"] * 3
    assert result.manifest.base == digest

    assert push("second") != digest
    locked = {lockfile.PATH: result.manifest.resolved_lock}
    image = image_for(Environments(engine, tmp_path / "other"), locked, base=push.name, apt=("tree",))
    assert (image.key, image.notes) == (result.manifest.environment, ())
    assert (
        shell(image, "tree --version > /dev/null; cat /marker; echo $PATH", entrypoint=[""])
        == "first\n/own:/usr/local/bin:/usr/bin\n"
    )


def test_by_default_only_the_official_python_is_allowed(monkeypatch):
    monkeypatch.delenv(BASES_VARIABLE)
    names = ["python:3.13-slim", "python@sha256:0", "python:5000/other", "pythonic:1", "other/python:3"]
    assert list(filter(base_allowed, names)) == names[:2]


def test_a_base_that_isnt_allowed_or_isnt_there_is_named(serve, environments, image_for, monkeypatch):
    site = serve()
    name = f"{site.url.removeprefix('http://')}/absent:1"
    with monkeypatch.context() as patch:
        patch.delenv(BASES_VARIABLE)
        with pytest.raises(EnvironmentFault, match=BASES_VARIABLE):
            image_for(environments, base=name)
    assert not site.asked
    with pytest.raises(EnvironmentFault, match=f"{name} couldn't be pulled"):
        image_for(environments, base=name)
