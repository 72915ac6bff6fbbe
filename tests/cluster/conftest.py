import uuid

import pytest

from support.gates import eventually, spec


@pytest.fixture(scope="session")
def _server(back_end, tmp_path_factory):
    options = ("--heartbeat-timeout", "1h", "--memory", "64GiB")
    with back_end(tmp_path_factory.mktemp("home"), *options, workers=0) as started:
        yield started


@pytest.fixture
def cluster(_server):
    """A server with no workers yet, which never gives up on a silent one."""
    yield _server
    with _server.client() as client:
        for check in client.list():
            client.cancel(check.id)
    while _server.workers:
        _server.workers.pop().stop()


@pytest.fixture
def submit(make_repo):
    """submit(client, command, **limits) starts a check that no cache has seen, and gives its id."""

    def start(client, command, **limits):
        return client.submit(
            make_repo({"name": str(uuid.uuid4())} | spec(command, limits=limits), git=False)
        ).id

    return start


@pytest.fixture
def await_output():
    def wait(client, check_id, text):
        seen = b""
        for event in client.watch(check_id, logs=True):
            if text in (seen := seen + getattr(event, "data", b"")):
                return
        raise AssertionError(f"the check ended without printing {text}: {event}")

    return wait


@pytest.fixture
def holder():
    """holder(cluster, check_id) waits for the worker that makes the check's first attempt."""
    return lambda cluster, check_id: eventually(
        lambda: next((worker for worker in cluster.workers if check_id in worker.log), None)
    )
