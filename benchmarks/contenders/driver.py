"""Runs in the peers' environment: `driver.py NAME IMAGE SOCKET` judges jobs with one library until its input ends.

A job is a context manager that yields whether the patch passed, and some output. The clock stops at the yield, so
that removing the container is off it wherever the library allows.
"""

import json
import os
import shlex
import socketserver
import sys
import threading
import time
import uuid
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import docker


def stay_local():
    """llm-sandbox and SWE-bench pull an image that they can't find. SWE-bench asks for a network and SYS_ADMIN."""

    def refuse(*_, **__):
        raise RuntimeError("the benchmark never pulls or builds an image")

    docker.APIClient.pull = docker.APIClient.build = refuse
    containers = docker.models.containers.ContainerCollection
    create = containers.create
    containers.create = lambda *args, **options: create(
        *args, **options | {"network_mode": "none", "cap_add": None}
    )


@contextmanager
def epicbox_jobs(image):
    import epicbox

    epicbox.configure([epicbox.Profile("tests", image)], docker_url=os.environ.get("DOCKER_HOST"))

    @contextmanager
    def job(script, **_):
        with epicbox.create("tests", script, limits={"cputime": 300, "memory": 512}) as sandbox:
            done = epicbox.start(sandbox)
            yield passed(done["exit_code"], (done["stdout"] + done["stderr"]).decode(errors="replace"))

    yield job


@contextmanager
def llm_sandbox_jobs(image):
    from llm_sandbox import SandboxSession

    options = {"client": docker.from_env(), "image": image, "skip_environment_setup": True}
    yield partial(_in_session, partial(SandboxSession, **options))


@contextmanager
def llm_sandbox_pool_jobs(image):
    from llm_sandbox.pool import PoolConfig, create_pool_manager
    from llm_sandbox.pool.session import PooledSandboxSession

    config = PoolConfig(min_pool_size=2, max_pool_size=4 * os.cpu_count(), max_container_uses=1)
    pool = create_pool_manager(config=config, lang="python", image=image, skip_environment_setup=True)
    try:
        yield partial(_in_session, partial(PooledSandboxSession, pool_manager=pool))
    finally:
        pool.close()


@contextmanager
def _in_session(new_session, script, **_):
    with new_session() as session:
        # mkdir fails in a container that has had a job before.
        done = session.execute_command(f"sh -c {shlex.quote(f'mkdir /used || exit 98; {script}')}")
        yield passed(done.exit_code, done.stdout + done.stderr)


@contextmanager
def swe_bench_jobs(image):
    from swebench.harness.constants import END_TEST_OUTPUT, START_TEST_OUTPUT
    from swebench.harness.run_evaluation import run_instance
    from swebench.types import TestSpec

    client = docker.from_env()

    @contextmanager
    def job(diff, command, **_):
        name = uuid.uuid4().hex
        gate = f"if {command}; then echo PASSED gate; else echo FAILED gate; fi"
        script = ["cd /testbed", f": '{START_TEST_OUTPUT}'", gate, f": '{END_TEST_OUTPUT}'"]
        spec = TestSpec(name, image, script, "repo", "1", [], ["gate"], "parse_log_pytest", "pass_and_fail")
        prediction = {"instance_id": name, "model_name_or_path": "bench", "model_patch": diff}
        done = run_instance(spec, prediction, client, "bench", timeout=300)
        if not done or not done[1][name]["patch_successfully_applied"]:
            raise RuntimeError("".join(log.read_text() for log in Path().rglob(f"{name}/*.log")))
        yield done[1][name]["resolved"], str(done[1][name])

    yield job


def passed(status, output):
    if status not in (0, 1):
        raise RuntimeError(f"exit status {status}: {output}")
    return status == 0, output


LIBRARIES = {
    "epicbox": epicbox_jobs,
    "llm-sandbox": llm_sandbox_jobs,
    "llm-sandbox-pool": llm_sandbox_pool_jobs,
    "swe-bench": swe_bench_jobs,
}


def main(name, image, address):
    ready, sys.stdout = sys.stdout, sys.stderr
    stay_local()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            asked = json.loads(self.rfile.readline())
            start = time.perf_counter()
            with job(**asked) as outcome:
                seconds = time.perf_counter() - start
            self.wfile.write(json.dumps([seconds, *outcome]).encode() + b"\n")

    with LIBRARIES[name](image) as job, socketserver.ThreadingUnixStreamServer(address, Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print("ready", file=ready, flush=True)
        sys.stdin.read()
        server.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
