"""Tokens, what each may see, and TLS."""

import json
import subprocess

import grpc
import pytest

import patchgate
from patchgate.errors import Unauthenticated, Unavailable
from patchgate.servers import Server
from patchgate.tree import FILE, Entry, Tree, digest_of
from patchgate.v1 import blobs_pb2, checks_pb2, workers_pb2
from support.gates import spec
from support.runner import run_cli

METHODS = [
    f"/{service.full_name}/{method.name}"
    for module in (blobs_pb2, checks_pb2, workers_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
] + ["/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]


def token_verb(home, *args):
    return run_cli("token", *args, env={"PATCHGATE_HOME": home})


def create(home, *args):
    return json.loads(token_verb(home, "create", *args, "--json").stdout)


@pytest.fixture(scope="module")
def tokens(runner):
    made = {name: create(runner.home, name)["token"] for name in ("first", "second", "gone")}
    with patchgate.Client(runner.address, token=made["gone"]) as client:
        assert client.list() == []
    assert token_verb(runner.home, "revoke", "gone").returncode == 0
    return made | {"worker": create(runner.home, "worker", "--worker")["token"]}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_needs_a_live_token_of_its_kind(runner, tokens, refusal, method):
    with grpc.insecure_channel(runner.address) as channel:
        call = channel.unary_unary(method)
        for value in (None, "Bearer ", f"Bearer {tokens['gone']}", f"Bearer {runner.token}x", runner.token):
            metadata = [("authorization", value)] if value else []
            assert "Bearer" in refusal("UNAUTHENTICATED", call, b"", metadata=metadata)
        for token in (tokens["first"], runner.token) if ".WorkerService/" in method else (tokens["worker"],):
            metadata = [("authorization", f"Bearer {token}")]
            assert "--worker" in refusal("PERMISSION_DENIED", call, b"", metadata=metadata)


def test_no_method_shows_one_token_what_is_anothers(runner, api, tokens, connect_as, refusal):
    first, second = connect_as(runner, tokens["first"]), connect_as(runner, tokens["second"])
    private = b"the first token's source\n"
    snapshot = first.snapshot({"private.txt": private})
    gate = spec("cat private.txt")["patchgate.toml"].encode()
    done = first.wait(first.submit(snapshot=snapshot, gate=gate, request_id="same").id)
    live = first.submit_command("sleep 600")
    own = second.snapshot({"own.txt": b"own\n"})
    borrowing = Tree({"borrowed": Entry(FILE, digest_of(private), len(private))})
    second.upload(borrowing.listing)

    for check in (done, live):
        for call in (second.get, second.wait, second.cancel):
            refusal("NOT_FOUND", call, check.id)
    assert not second.list().checks
    assert second.missing(snapshot, digest_of(private)) == [snapshot, digest_of(private)]
    for tree in (snapshot, borrowing.digest):
        for request in (
            {"snapshot": tree},
            {"snapshot": own, "patch": {"tree": tree}},
            {"snapshot": own, "patch": {"text": b"x", "base": tree}},
        ):
            assert "private.txt" not in refusal("FAILED_PRECONDITION", second.submit, **request)
            refusal("FAILED_PRECONDITION", second.checks.DiffPatch, checks_pb2.DiffPatchRequest(**request))
    assert first.cancel(live.id).state == checks_pb2.STATE_CANCELLED

    # Neither the cache nor a request id tells that the same content has been here before.
    second.snapshot({"private.txt": private})
    again = second.wait(second.submit(snapshot=snapshot, gate=gate, request_id="same").id)
    assert again.id != done.id and not again.result.cached
    assert first.wait(first.submit(snapshot=snapshot, gate=gate).id).result.cached
    assert {done.id, again.id} <= {check.id for check in api.list().checks}


def test_the_operators_token_goes_only_to_the_folders_own_runner(runner):
    assert Server(runner.address).metadata(runner.home) == (("authorization", f"Bearer {runner.token}"),)
    assert Server("127.0.0.1:1").metadata(runner.home) == ()


def test_an_archive_belongs_to_the_token_that_sent_it(runner, tokens, connect_as, make_repo):
    first, second = connect_as(runner, tokens["first"]), connect_as(runner, tokens["second"])
    tar = subprocess.check_output(["git", "archive", "HEAD"], cwd=make_repo({"a": "archived"} | spec("true")))
    result = first.checks.RunCheck(checks_pb2.RunCheckRequest(repo_tar=tar)).result
    digests = [result.manifest.snapshot, digest_of(b"archived")]
    assert (first.missing(*digests), second.missing(*digests)) == ([], digests)


def test_tokens_are_listed_by_name_and_kept_only_as_hashes(runner, tokens):
    listed = [json.loads(line) for line in token_verb(runner.home, "list", "--json").stdout.splitlines()]
    workers = {each["name"]: each["worker"] for each in listed}
    assert (workers["first"], workers["worker"], "gone" in workers) == (False, True, False)
    kept = b"".join(file.read_bytes() for file in runner.home.glob("tokens.*")) + runner.log.encode()
    assert not any(token.encode() in kept for token in (*tokens.values(), runner.token))
    for args, advice in (
        (("create", "first"), "revoke"),
        (("create", "a b"), "letters"),
        (("revoke", "x"), "list"),
    ):
        done = token_verb(runner.home, *args)
        assert done.returncode == 2 and advice in done.stderr


def test_off_loopback_a_line_logs_in_over_tls(start_runner, make_repo, refusal, tmp_path):
    runner = start_runner("--listen", "0.0.0.0:0")
    address = runner.address.replace("0.0.0.0", "127.0.0.2")  # which the certificate doesn't name
    line = token_verb(runner.home, "create", "laptop", "--address", address).stdout
    link, laptop = line.split()[-1], {"PATCHGATE_HOME": tmp_path}
    with grpc.insecure_channel(address) as plain:
        refusal("UNAVAILABLE", plain.unary_unary(METHODS[0]), b"")

    for wrong, cause in (
        (link[:-64] + "0" * 64, "pinned"),
        (link[:-9], "whole line"),
        (link.replace("pg_", "x"), "token"),
    ):
        done = run_cli("login", wrong, env=laptop)
        assert done.returncode == 2 and cause in done.stderr and "pg_" not in done.stderr
    assert not (tmp_path / "login.json").exists()

    assert run_cli("login", stdin=line.replace("\n", "\r\n"), env=laptop).returncode == 0
    assert (tmp_path / "login.json").stat().st_mode & 0o777 == 0o600
    runner.args = []  # the same port again
    runner.restart()
    verdict = json.loads(run_cli("check", make_repo(spec("true")), "--json", env=laptop).stdout)
    assert verdict["verdict"] == "pass" and not (tmp_path / "runner.json").exists()
    with patchgate.Client(link) as by_link, patchgate.Client(address, home=runner.home) as by_home:
        assert by_link.get(verdict["id"]) == by_home.get(verdict["id"])
    with patchgate.Client(link[:-64] + "tls") as unpinned, pytest.raises(Unavailable, match="certificate"):
        unpinned.list()

    token_verb(runner.home, "revoke", "laptop")
    with patchgate.Client(home=tmp_path) as revoked, pytest.raises(Unauthenticated, match="login"):
        revoked.list()
    assert run_cli("logout", env=laptop).returncode == 0 and not (tmp_path / "login.json").exists()


def test_an_operators_certificate_is_checked_against_its_authority(start_runner, tmp_path):
    def issue(name, *more):
        files = ("-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}")
        request = ("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", *files, *more)
        subprocess.run(request, cwd=tmp_path, check=True, capture_output=True)

    issue("ca")
    issue("leaf", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    runner = start_runner("--tls-cert", tmp_path / "leaf.pem", "--tls-key", tmp_path / "leaf.key")
    link, laptop = create(runner.home, "laptop")["link"], {"PATCHGATE_HOME": tmp_path / "laptop"}
    assert link.endswith("/tls") and "certificate" in run_cli("login", link, env=laptop).stderr
    trusting = laptop | {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": tmp_path / "ca.pem"}
    assert run_cli("login", link, env=trusting).returncode == 0

    done = run_cli("serve", "--tls-cert", tmp_path / "leaf.pem", "--tls-key", tmp_path / "ca.key", env=laptop)
    assert done.returncode == 6 and "its own key" in done.stderr
