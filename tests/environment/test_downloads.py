import hashlib
import re

import pytest

from patchgate_runner.environment import mirrors, shipped
from patchgate_runner.environment.debian import ARCHITECTURES, DebianLock
from patchgate_runner.environment.downloads import LockedFile, download
from patchgate_runner.faults import EnvironmentFault

SNAPSHOT = "20250101T000000Z"
CONTENT = b"a package"
FILE = LockedFile("pool/main/g/gcc/g++_1~2_all.deb", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))
PATH = "pool/main/g/gcc/g%2B%2B_1~2_all.deb"
PATHS = (f"/{PATH}", f"/debian/{PATH}", f"/{SNAPSHOT}/{PATH}")


@pytest.fixture
def apt(tmp_path, monkeypatch):
    (tmp_path / "apt" / "sources.list.d").mkdir(parents=True)
    monkeypatch.setattr(mirrors, "APT_FOLDER", tmp_path / "apt")
    monkeypatch.delenv(mirrors.MIRROR_VARIABLE, raising=False)
    return tmp_path / "apt"


@pytest.fixture
def sites(serve, apt, monkeypatch):
    """The operator's mirror, the host's, and the snapshot archive, each with the file."""
    operators, hosts, archive = sites = serve(), serve(), serve()
    monkeypatch.setenv(mirrors.MIRROR_VARIABLE, operators.url.replace("//", "//user:secret@") + "/")
    (apt / "sources.list").write_text(f"deb {hosts.url}/debian bookworm main\n")
    monkeypatch.setattr(mirrors, "SNAPSHOT_ARCHIVE", archive.url)
    for site, path in zip(sites, PATHS, strict=True):
        site.files[path] = CONTENT
    return sites


@pytest.fixture
def fetch(sites, tmp_path):
    return lambda: download([FILE], mirrors.mirrors(SNAPSHOT), tmp_path / "cache", print)[0]


@pytest.mark.parametrize("lacking", [0, 1, 2])
def test_mirrors_are_asked_in_order_until_one_has_the_file(sites, fetch, lacking):
    for site in sites[:lacking]:
        site.files.clear()
    assert fetch().read_bytes() == CONTENT
    assert [len(site.asked) for site in sites] == [1] * (lacking + 1) + [0] * (2 - lacking)


def test_a_dead_mirror_is_passed_over(sites, fetch):
    sites[0].stop()
    assert fetch().read_bytes() == CONTENT
    assert not sites[2].asked


def test_when_no_mirror_has_it_all_are_named_without_their_passwords(sites, fetch):
    for site in sites:
        site.files.clear()
    with pytest.raises(EnvironmentFault, match=re.escape(FILE.path)) as raised:
        fetch()
    assert all(site.url in str(raised.value) for site in sites)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("served", [b"b package", b"", CONTENT + b"x" * 2_000_000], ids=len)
def test_a_wrong_hash_names_the_file_and_nothing_is_kept(sites, fetch, tmp_path, served):
    sites[0].files[PATHS[0]] = served
    with pytest.raises(EnvironmentFault, match=f"{re.escape(FILE.path)} from .* wrong hash") as raised:
        fetch()
    assert "secret" not in str(raised.value)
    assert not list((tmp_path / "cache").iterdir())


def test_a_cached_file_is_fetched_again_only_if_it_is_damaged(sites, fetch):
    fetch()
    cached = fetch()
    assert len(sites[0].asked) == 1
    cached.write_bytes(b"damaged")
    assert fetch().read_bytes() == CONTENT


def test_only_debians_own_archive_is_taken_from_the_hosts_sources(apt):
    (apt / "mirrors.txt").write_text("# nearest first\nhttps://cloud.invalid/debian\tpriority:1\n")
    (apt / "sources.list").write_text(
        "# deb http://commented.invalid/debian bookworm main\n"
        "deb [arch=amd64 signed-by=/key] http://one.invalid/debian/ trixie main contrib # ours\n"
        "deb-src http://source.invalid/debian bookworm main\n"
        "deb http://one.invalid/debian-security bookworm-security main\n"
        "deb http://ubuntu.invalid/ubuntu noble main\n"
        "deb https://vendor.invalid/linux/debian bookworm stable\n"
        "deb https://vendor.invalid/deb stable main\n"
    )
    (apt / "sources.list.d" / "old.list.save").write_text("deb http://old.invalid/debian bookworm main\n")
    (apt / "sources.list.d" / "debian.sources").write_text(
        "Types: deb deb-src\n# a comment\nURIs: http://two.invalid/debian\nSuites: bookworm\n"
        " bookworm-updates\nComponents: main\n\n"
        "Enabled: no\nTypes: deb\nURIs: http://off.invalid/debian\nSuites: bookworm\nComponents: main\n\n"
        f"Types: deb\nURIs: mirror+file://{apt}/mirrors.txt\nSuites: bookworm\nComponents: main\n"
    )
    assert mirrors.live_mirrors() == [
        "http://one.invalid/debian",
        "http://two.invalid/debian",
        "https://cloud.invalid/debian",
    ]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_lock_has_every_wanted_package(architecture):
    lock = DebianLock.read(shipped.DEBIAN_LOCK, architecture)
    wanted = re.sub("#.*", "", shipped.DEBIAN_LOCK.with_suffix(".in").read_text()).split()
    assert set(wanted) <= {package.path.rpartition("/")[2].partition("_")[0] for package in lock.packages}
    assert all(package.path.endswith(("_all.deb", f"_{architecture}.deb")) for package in lock.packages)


def test_the_locks_hold_no_address():
    assert "://" not in shipped.DEBIAN_LOCK.read_text() + shipped.PYTEST_LOCK.read_text()


def test_a_host_with_no_debian_mirror_asks_debians_own_before_the_archive(apt):
    assert mirrors.mirrors(SNAPSHOT) == [mirrors.DEFAULT_MIRROR, f"{mirrors.SNAPSHOT_ARCHIVE}/{SNAPSHOT}"]
