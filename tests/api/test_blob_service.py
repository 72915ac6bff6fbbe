import hashlib

import psutil
import pytest

from patchgate.tree import digest_of
from patchgate.v1.blobs_pb2 import BlobChunk, UploadBlobsRequest


def send(api, *chunks):
    api.blobs.UploadBlobs(UploadBlobsRequest(chunks=[chunk]) for chunk in chunks)


def test_fifty_thousand_small_files_make_a_snapshot(api):
    contents = [b"file %d" % number for number in range(50_000)]
    digests = list(map(digest_of, contents))
    api.upload(*contents[1:])
    assert api.missing(*digests, digests[0]) == digests[:1]


def test_a_large_blob_is_never_whole_in_memory(start_runner, connect):
    runner = start_runner()
    api, process = connect(runner), psutil.Process(runner.pid)
    piece, count, whole = bytes(1 << 20), 400, hashlib.sha256()
    for _ in range(count):
        whole.update(piece)
    sizes = []

    def requests():
        for number in range(1, count + 1):
            sizes.append(process.memory_info().rss)
            yield UploadBlobsRequest(
                chunks=[BlobChunk(digest=whole.hexdigest(), data=piece, last=number == count)]
            )

    api.blobs.UploadBlobs(requests())
    assert api.missing(whole.hexdigest()) == []
    assert max(sizes) - sizes[0] < 200 << 20
    (runner.home / "data" / "blobs" / "large" / whole.hexdigest()).unlink()


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_wrong_content_is_refused_and_earlier_blobs_are_kept(api, runner, refusal, size):
    good, claimed = b"good %d" % size, digest_of(b"claimed")
    chunks = (
        BlobChunk(digest=digest_of(good), data=good, last=True),
        BlobChunk(digest=claimed, data=b"?" * size, last=True),
    )
    assert claimed in refusal("INVALID_ARGUMENT", send, api, *chunks)
    assert api.missing(digest_of(good), claimed) == [claimed]
    assert not list((runner.home / "data" / "blobs" / "incoming").iterdir())


def test_pieces_must_come_in_order_and_end(api, refusal):
    digest = digest_of(b"first, second")
    first, second = BlobChunk(digest=digest, data=b"first, "), BlobChunk(digest=digest, data=b"second")
    other = BlobChunk(digest=digest_of(b""), last=True)
    assert "`last`" in refusal("INVALID_ARGUMENT", send, api, first, second)
    assert "before the last piece" in refusal("INVALID_ARGUMENT", send, api, first, other)
    assert api.missing(digest) == [digest]
    send(api, first, second, BlobChunk(digest=digest, last=True))
    assert api.missing(digest) == []


@pytest.mark.parametrize("digest", ["", "../../token", "A" * 64, "a" * 64 + "\n"])
def test_a_malformed_digest_is_refused(api, refusal, digest):
    assert "hex digits" in refusal("INVALID_ARGUMENT", api.missing, digest)
    assert "hex digits" in refusal("INVALID_ARGUMENT", send, api, BlobChunk(digest=digest, last=True))
