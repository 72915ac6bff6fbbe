from contextlib import suppress

import docker

from patchgate_runner.machine import runner_name
from patchgate_runner.sandbox.sandbox import RUNNER_LABEL
from support.gates import HARMLESS, PROJECT, containers, eventually, ruling, spec


def running(runner):
    return [each for each in containers(runner) if each["State"] == "running"]


def test_no_container_outlives_a_killed_runner(start_runner, make_repo):
    runner = start_runner()
    with runner.client() as client:
        client.submit(make_repo(spec("sleep 600")))
    eventually(lambda: len(running(runner)) == 4)  # the one at work, and a full pool
    runner.kill()
    eventually(lambda: not containers(runner))


def test_a_runner_sweeps_up_after_itself_and_no_other(start_runner, judge, tmp_path):
    engine, image = docker.from_env(), judge(PROJECT).manifest.image
    mine, others = (
        engine.containers.create(image, "true", labels={RUNNER_LABEL: runner_name(tmp_path / name)})
        for name in ("mine", "others")
    )
    try:
        runner = start_runner(home=tmp_path / "mine")
        eventually(lambda: mine.id not in [each["Id"] for each in containers(runner)])
        others.reload()
    finally:
        others.remove()


def test_a_lost_idle_container_costs_nothing_but_time(start_runner, make_repo, diff):
    runner, repo = start_runner(), make_repo(PROJECT)
    with runner.client() as client:
        client.check(repo)
        eventually(lambda: len(running(runner)) >= 3)
        for each in running(runner):
            with suppress(docker.errors.APIError):  # the one that was used is on its way out
                docker.from_env().api.kill(each["Id"])
        assert ruling(client.check(repo, patch=diff(repo, HARMLESS))) == ("pass",)


def test_a_missing_engine_is_our_error(start_runner, make_repo, tmp_path):
    runner = start_runner(env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    with runner.client() as client:
        result = client.check(make_repo(PROJECT))
    assert ruling(result) == ("error", "engine")
    assert "no Docker engine answers" in result.reasons[0].message
