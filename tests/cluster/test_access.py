"""Who may be a worker, and how Temporal is reached."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import patchgate
from patchgate.home import socket_path
from patchgate.v1.workers_pb2 import FetchBlobsRequest
from patchgate.v1.workers_pb2_grpc import WorkerServiceStub
from patchgate_runner.api.tls import own_certificate
from support.builds import copy_current_build
from support.cluster import Cluster
from support.gates import eventually
from support.runner import Runner, run_cli
from support.serving import call, revoke


def test_only_a_worker_token_fetches_blobs(runner):
    def code(target, token):
        metadata = [("authorization", f"Bearer {token}")]
        with grpc.insecure_channel(target) as channel:
            stream = WorkerServiceStub(channel).FetchBlobs(
                FetchBlobsRequest(digests=["0" * 64]), metadata=metadata
            )
            return stream.code().name

    assert code(runner.address, runner.worker_token) == "FAILED_PRECONDITION"
    assert code(runner.address, runner.token) == "PERMISSION_DENIED"
    assert code(runner.address, "") == "UNAUTHENTICATED"
    assert code(f"unix:{socket_path(runner.home)}", "") == "UNIMPLEMENTED"


@pytest.mark.parametrize("cause", ["isn't a worker's", "got none", "Install the same"])
def test_a_worker_that_is_refused_says_why(runner, tmp_path, cause):
    token = {"isn't a worker's": runner.token, "got none": None, "Install the same": runner.worker_token}[
        cause
    ]
    other_build = copy_current_build(tmp_path / "build")
    other_build.append_line("runner/patchgate_runner/gate.py")
    done = run_cli(
        *("worker", "--temporal", runner.temporal.address, "--server", runner.address),
        env=other_build.env | {"PATCHGATE_HOME": tmp_path, "PATCHGATE_TOKEN": token},
    )
    assert done.returncode == 6 and cause in done.stderr and "Traceback" not in done.stderr


def test_a_worker_whose_token_is_revoked_gives_its_check_back(cluster, submit, await_output):
    cluster.add_worker(env={"PATCHGATE_TOKEN": cluster.new_worker_token("leaving")})
    with cluster.client() as client:
        check_id = submit(client, "echo begun; sleep 280")
        await_output(client, check_id, b"begun")
        revoke(cluster, "leaving")
        assert cluster.workers[0].process.wait(60) == 6 and "refused the token" in cluster.workers[0].log
        eventually(lambda: str(cluster.temporal.history(check_id)).count("ACTIVITY_TASK_SCHEDULED") == 2)


def test_a_namespace_and_a_server_with_tls_are_used(temporal, tmp_path, submit):
    cert, key = own_certificate(tmp_path)
    options = {"workers": 0, "env": {"TEMPORAL_NAMESPACE": "other"}}
    with Cluster(temporal, tmp_path / "home", "--tls-cert", cert, "--tls-key", key, **options) as cluster:
        env = {"PATCHGATE_HOME": cluster.home}
        links = [
            run_cli("token", "create", *args, env=env).stdout.split()[-1]
            for args in (["w", "--worker"], ["c"])
        ]
        cluster.add_worker("--server", links[0])
        with patchgate.Client(links[1]) as client:
            result = client.wait(submit(client, "true"))
    assert result.verdict == "pass" and temporal.history(result.id, "--namespace", "other")


def test_temporals_api_key_travels_over_tls(tmp_path):
    heard = []

    class Listen(grpc.GenericRpcHandler):
        def service(self, details):
            heard.append(dict(details.invocation_metadata).get("authorization"))

    cert, key = own_certificate(tmp_path)
    server = grpc.server(ThreadPoolExecutor(1), [Listen()])
    port = server.add_secure_port(
        "127.0.0.1:0", grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())])
    )
    server.start()
    env = {"TEMPORAL_API_KEY": "open-sesame", "TEMPORAL_TLS_SERVER_CA_CERT_PATH": cert}
    try:
        with Runner(tmp_path / "home", "--temporal", f"127.0.0.1:{port}", env=env) as runner:
            eventually(lambda: "waiting for Temporal" in runner.log)
            assert set(heard) == {"Bearer open-sesame"} and "open-sesame" not in runner.log
            assert call(runner, "/healthz").status_code == 503
    finally:
        server.stop(0)


def test_one_machine_imports_none_of_this(tmp_path, submit):
    with Runner(tmp_path / "home", env={"PYTHONPROFILEIMPORTTIME": 1}) as runner, runner.client() as client:
        assert client.wait(submit(client, "true")).verdict == "pass"
    assert "patchgate_runner.evaluate" in runner.log
    assert not any(name in runner.log for name in ("temporalio", "patchgate_runner.cluster", "workers_pb2"))
