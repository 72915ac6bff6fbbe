"""BlobService, as blobs.proto describes it."""

import re
from collections.abc import Iterator

import grpc

from patchgate.v1 import blobs_pb2, blobs_pb2_grpc
from patchgate_runner.api.auth import current_caller
from patchgate_runner.api.statuses import statuses
from patchgate_runner.faults import Refused
from patchgate_runner.storage.blobs import BlobStore

_DIGEST = re.compile(r"[0-9a-f]{64}")


def checked_digest(text: str, field: str) -> str:
    if not _DIGEST.fullmatch(text):
        raise Refused(f"{field} must be a SHA-256 in 64 lower-case hex digits, not {text[:80]!r}")
    return text


class BlobService(blobs_pb2_grpc.BlobServiceServicer):
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def FindMissingBlobs(
        self, request: blobs_pb2.FindMissingBlobsRequest, context: grpc.ServicerContext
    ) -> blobs_pb2.FindMissingBlobsResponse:
        with statuses(context):
            digests = [checked_digest(digest, "a digest") for digest in request.digests]
            return blobs_pb2.FindMissingBlobsResponse(
                digests=self._blobs.missing(digests, current_caller().scope)
            )

    def UploadBlobs(
        self, request_iterator: Iterator[blobs_pb2.UploadBlobsRequest], context: grpc.ServicerContext
    ) -> blobs_pb2.UploadBlobsResponse:
        with statuses(context), self._blobs.intake(current_caller().scope) as intake:
            unfinished = None
            for request in request_iterator:
                for chunk in request.chunks:
                    digest = checked_digest(chunk.digest, "a chunk's digest")
                    if unfinished not in (None, digest):
                        raise Refused(f"blob {digest} began before the last piece of blob {unfinished}")
                    intake.append(chunk.data)
                    if chunk.last:
                        intake.finish(digest)
                    unfinished = None if chunk.last else digest
            if unfinished:
                raise Refused(f"the upload ended inside blob {unfinished}. Set `last` on its final piece")
        return blobs_pb2.UploadBlobsResponse()
