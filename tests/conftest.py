"""Fixtures for all tests. Under pytest-xdist, each worker has a `runner` of its own."""

from contextlib import ExitStack
from functools import partial

import pytest

from support import pypi, repos
from support.cluster import Cluster, Temporal
from support.runner import Runner, run_cli


def pytest_addoption(parser):
    parser.addoption(
        "--temporal", action="store_true", help="make each runner a cluster, and add tests/cluster"
    )


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "cluster" and not config.getoption("temporal")) or None


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    """Keeps every test, and all that it starts, away from the user's data folder and runner."""
    home = tmp_path_factory.mktemp("default-home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATCHGATE_HOME", str(home))
        patch.setenv("PATCHGATE_BASE_IMAGES", "127.0.0.1:*")  # no test may try a public registry
        patch.delenv("PATCHGATE_SERVER", raising=False)
        patch.delenv("PATCHGATE_TOKEN", raising=False)
        yield
        if (home / "runner.json").exists():
            run_cli("stop")


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal")) as started:
        yield started


@pytest.fixture(scope="session")
def back_end(request):
    if request.config.getoption("temporal"):
        return partial(Cluster, request.getfixturevalue("temporal"))
    return Runner


@pytest.fixture(scope="session")
def runner(back_end, tmp_path_factory):
    with back_end(tmp_path_factory.mktemp("home")) as started:
        yield started


@pytest.fixture(scope="session")
def client(runner):
    with runner.client() as connected:
        yield connected


@pytest.fixture
def start_runner(back_end, tmp_path_factory):
    """start_runner(*serve_args, env=None, home=None) gives a started Runner that ends with the test."""
    with ExitStack() as stack:

        def start(*args, home=None, **options):
            return stack.enter_context(back_end(home or tmp_path_factory.mktemp("home"), *args, **options))

        yield start


@pytest.fixture(scope="session")
def make_repo(tmp_path_factory):
    """make_repo({path: text or bytes}, git=True) gives a new folder, with the files committed."""

    def make(files, git=True):
        repo = tmp_path_factory.mktemp("repo")
        repos.write_files(repo, files)
        if git:
            repos.commit(repo)
        return repo

    return make


@pytest.fixture(scope="session")
def diff():
    """diff(repo, {path: new content, or None to delete}) gives git's own diff, as bytes."""
    return repos.diff


@pytest.fixture(scope="session")
def cli(runner):
    """cli(*args, stdin="", cwd=None, env=None) runs `patchgate` against `runner`: a CompletedProcess.

    Its output is text. A value of None in `env` unsets the variable.
    """

    def run(*args, env=None, **options):
        return run_cli(*args, env=runner.client_env | (env or {}), **options)

    return run


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    """sdist(name, version, sha256) gives a fresh copy of that source distribution, as a plain folder."""
    return lambda name, version, sha256: pypi.unpack_sdist(
        name, version, sha256, tmp_path_factory.mktemp(name)
    )


@pytest.fixture(scope="session")
def judge(client, make_repo, diff):
    """judge(files, changes=None, **options) gives the Result for a new repo and git's diff of the changes."""

    def check(files, changes=None, **options):
        repo = make_repo(files)
        return client.check(repo, patch=None if changes is None else diff(repo, changes), **options)

    return check
