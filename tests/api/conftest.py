"""The runner as a caller with nothing but generated stubs sees it."""

from contextlib import ExitStack

import grpc
import pytest

from patchgate.home import socket_path
from patchgate.tree import FILE, Entry, Tree, digest_of
from patchgate.v1 import blobs_pb2, blobs_pb2_grpc, checks_pb2, checks_pb2_grpc
from patchgate_runner.storage.blobs import BlobStore


class Stubs:
    def __init__(self, channel):
        self.channel = channel
        self.blobs = blobs_pb2_grpc.BlobServiceStub(channel)
        self.checks = checks_pb2_grpc.CheckServiceStub(channel)

    def missing(self, *digests):
        return list(self.blobs.FindMissingBlobs(blobs_pb2.FindMissingBlobsRequest(digests=digests)).digests)

    def upload(self, *contents):
        chunks = [blobs_pb2.BlobChunk(digest=digest_of(data), data=data, last=True) for data in contents]
        self.blobs.UploadBlobs(iter([blobs_pb2.UploadBlobsRequest(chunks=chunks)]))

    def snapshot(self, files):
        tree = Tree({path: Entry(FILE, digest_of(data), len(data)) for path, data in files.items()})
        self.upload(tree.listing, *files.values())
        return tree.digest

    def submit(self, **request):
        return self.checks.SubmitCheck(checks_pb2.SubmitCheckRequest(request=request)).check

    def submit_command(self, command, **request):
        """A check of a one-file repo whose gate is one shell command."""
        gate = f"[[step]]\nname = 'only'\nrun = '''{command}'''\n".encode()
        return self.submit(snapshot=self.snapshot({"file.txt": b"one\n"}), gate=gate, **request)

    def watch(self, check_id, **request):
        return self.checks.WatchCheck(checks_pb2.WatchCheckRequest(id=check_id, **request))

    def wait(self, check_id):
        return list(self.watch(check_id))[-1].check

    def await_output(self, check_id, text):
        """Returns the stream, still open, and the event that completed `text`."""
        stream, seen = self.watch(check_id, logs=True), b""
        for event in stream:
            if text in (seen := seen + event.log.data):
                return stream, event
        raise AssertionError(f"the check ended without printing {text}: {event}")

    def get(self, check_id):
        return self.checks.GetCheck(checks_pb2.GetCheckRequest(id=check_id)).check

    def cancel(self, check_id):
        return self.checks.CancelCheck(checks_pb2.CancelCheckRequest(id=check_id)).check

    def list(self, **request):
        return self.checks.ListChecks(checks_pb2.ListChecksRequest(**request))


@pytest.fixture
def connect():
    """connect(runner) gives Stubs on the runner's Unix socket."""
    with ExitStack() as stack:

        def to(runner, options=()):
            # Without a pool of its own, a channel inherits the back-off of one to a runner since restarted.
            options = [("grpc.use_local_subchannel_pool", 1), *options]
            target = f"unix:{socket_path(runner.home)}"
            return Stubs(stack.enter_context(grpc.insecure_channel(target, options)))

        yield to


@pytest.fixture
def connect_as():
    """connect_as(runner, token) gives Stubs on the runner's port."""

    class Bearer(
        grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor, grpc.StreamUnaryClientInterceptor
    ):
        def __init__(self, token):
            self._metadata = [("authorization", f"Bearer {token}")]

        def intercept_unary_unary(self, proceed, details, request):
            return proceed(details._replace(metadata=self._metadata), request)

        intercept_unary_stream = intercept_stream_unary = intercept_unary_unary

    with ExitStack() as stack:

        def to(runner, token):
            channel = stack.enter_context(grpc.insecure_channel(runner.address))
            return Stubs(grpc.intercept_channel(channel, Bearer(token)))

        yield to


@pytest.fixture
def judge_on(make_repo, diff):
    """As `judge`, with the runner first."""

    def check(runner, files, changes=None, **options):
        repo = make_repo(files)
        with runner.client() as client:
            return client.check(repo, patch=None if changes is None else diff(repo, changes), **options)

    return check


@pytest.fixture
def api(connect, runner):
    return connect(runner)


@pytest.fixture
def refusal():
    """refusal("NOT_FOUND", call, *args) asserts that the call ends so, and gives the message."""

    def refused(code, call, *args, **keywords):
        with pytest.raises(grpc.RpcError) as raised:
            call(*args, **keywords)
        assert raised.value.code().name == code, raised.value.details()
        return raised.value.details()

    return refused


@pytest.fixture
def store(tmp_path):
    blobs = BlobStore(tmp_path / "blobs")
    yield blobs
    blobs.close()
