import time
from contextlib import closing

import docker
import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from patchgate.v1.result_pb2 import VERDICT_PASS
from patchgate_runner.engine import Engine
from patchgate_runner.storage.images import ImageTable
from support.gates import eventually, spec
from support.root import PrivateEngine
from support.runner import DEADLINE


def serving(runner):
    with grpc.insecure_channel(runner.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return answer.status == health_pb2.HealthCheckResponse.SERVING


def test_checks_outlast_an_engine_that_restarts_or_stalls(start_runner, connect, judge):
    with PrivateEngine() as engine:
        engine.copy_in(judge(spec("true")).manifest.image)
        runner = start_runner(env=engine.env)
        api = connect(runner)

        check = api.submit_command("echo begun; sleep 3")
        api.await_output(check.id, b"begun")
        engine.stop()
        eventually(lambda: not serving(runner))
        queued = api.submit_command("true")
        engine.start()
        assert [api.wait(each.id).verdict for each in (check, queued)] == [VERDICT_PASS] * 2
        eventually(lambda: serving(runner))

        # The step ends in time, but the engine passes that on only after the deadline.
        gate = spec("echo begun; sleep 1", limits={"timeout": "3s"})["patchgate.toml"].encode()
        check = api.submit(snapshot=api.snapshot({"a": b""}), gate=gate)
        api.await_output(check.id, b"begun")
        engine.signal("STOP")
        eventually(lambda: not serving(runner))
        engine.signal("CONT")
        assert api.wait(check.id).verdict == VERDICT_PASS

        runner.stop()
        assert runner.process.wait(DEADLINE) == 0
        eventually(lambda: not engine.client.containers.list(all=True, ignore_removed=True))


@pytest.fixture
def make_image():
    """make_image(name, parent) commits a layer, which is removed with the test."""
    client, base = docker.from_env(), f"empty-base:t{time.time_ns()}"
    client.api.import_image_from_data(bytes(1024), *base.split(":"))  # an empty archive, so commits are quick
    made = [base]

    def make(name, parent=base):
        container = client.containers.create(parent, "true")
        try:
            made.append(container.commit(name, f"t{time.time_ns()}").id)
        finally:
            container.remove()
        return made[-1]

    yield make
    for image in reversed(made):
        if exists(image):
            client.images.remove(image)


def exists(image):
    try:
        return bool(docker.from_env().images.get(image))
    except docker.errors.ImageNotFound:
        return False


def test_only_our_own_unused_images_are_collected(make_image, tmp_path):
    users = make_image("users-own-base")
    below = make_image("patchgate-test", users)
    old = make_image("patchgate-test", below)
    recent, held, parent, unused_by_us = (make_image("patchgate-test", users) for _ in range(4))
    others = make_image("patchgate-test", parent)
    container = docker.from_env().containers.create(held, "true")
    try:
        used = {old: 1.0, held: 1.0, parent: 1.0, recent: 3.0}
        with closing(ImageTable(tmp_path / "images.sqlite", Engine(), used)) as images:
            images.note()
            images.trim(-1, needed_since=2)
    finally:
        container.remove()
    assert not any(map(exists, (old, below)))
    assert all(map(exists, (users, recent, held, parent, unused_by_us, others)))
