"""WorkerService, as workers.proto describes it."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import grpc

from patchgate.results import Result
from patchgate.v1 import blobs_pb2, checks_pb2, result_pb2, workers_pb2_grpc
from patchgate.v1 import workers_pb2 as pb
from patchgate.wire import from_message, to_message
from patchgate_runner.api.blobs import checked_digest
from patchgate_runner.api.statuses import statuses
from patchgate_runner.cluster.claims import Claims
from patchgate_runner.cluster.roster import Roster
from patchgate_runner.faults import Cancelled
from patchgate_runner.run_cache import RunStore
from patchgate_runner.storage.blobs import PIECE, BlobStore

Piece = TypeVar("Piece", pb.FinishAttemptRequest, pb.PutRunRequest)

_WAITING_THREADS = 1024


class WorkerService(workers_pb2_grpc.WorkerServiceServicer):
    def __init__(
        self, terms: pb.JoinResponse, roster: Roster, blobs: BlobStore, runs: RunStore, agreed: RunStore
    ) -> None:
        self._terms = terms
        self._roster = roster
        self._blobs = blobs
        self._runs = runs
        self._agreed = agreed
        self._agreeing = threading.Lock()
        self._claims = Claims()

    def add_to(self, server: grpc.Server) -> None:
        # These calls may last, and a fleet that starts on a new repo makes them all at once.
        waiting = ThreadPoolExecutor(_WAITING_THREADS, "workers")
        for name in ("ClaimRun", "FetchBlobs"):
            method = partial(getattr(self, name))
            method.experimental_thread_pool = waiting  # type: ignore[attr-defined]
            setattr(self, name, method)
        workers_pb2_grpc.add_WorkerServiceServicer_to_server(self, server)

    def Join(self, request: pb.JoinRequest, context: grpc.ServicerContext) -> pb.JoinResponse:
        return self._terms

    def StartAttempt(
        self, request: pb.StartAttemptRequest, context: grpc.ServicerContext
    ) -> pb.StartAttemptResponse:
        with statuses(context):
            if (wanted := self._roster.start(request.attempt)) is None:
                return pb.StartAttemptResponse(version=self._terms.version)
            return pb.StartAttemptResponse(
                request=to_message(wanted[0], checks_pb2.CheckRequest),
                owner=wanted[1],
                version=self._terms.version,
            )

    def ReportAttempts(
        self, request: pb.ReportAttemptsRequest, context: grpc.ServicerContext
    ) -> pb.ReportAttemptsResponse:
        with statuses(context):
            self._claims.renew(request.claims)
            unwanted = [report.attempt for report in request.reports if not self._roster.report(report)]
            return pb.ReportAttemptsResponse(unwanted=unwanted)

    def FinishAttempt(
        self, request_iterator: Iterator[pb.FinishAttemptRequest], context: grpc.ServicerContext
    ) -> pb.FinishAttemptResponse:
        with statuses(context):
            first, encoded = _joined(request_iterator)
            self._roster.finish(first.report, from_message(result_pb2.Result.FromString(encoded), Result))
        return pb.FinishAttemptResponse()

    def FetchBlobs(
        self, request: pb.FetchBlobsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.FetchBlobsResponse]:
        with statuses(context):
            chunks: list[blobs_pb2.BlobChunk] = []
            size = 0
            for digest in request.digests:
                for data in self._blobs.chunks(checked_digest(digest, "a digest")):
                    if size >= PIECE:
                        yield pb.FetchBlobsResponse(chunks=chunks)
                        chunks, size = [], 0
                    chunks.append(blobs_pb2.BlobChunk(digest=digest, data=data))
                    size += len(digest) + len(data)
                chunks[-1].last = True
            yield pb.FetchBlobsResponse(chunks=chunks)

    def GetRun(self, request: pb.GetRunRequest, context: grpc.ServicerContext) -> pb.GetRunResponse:
        with statuses(context):
            return pb.GetRunResponse(run=self._runs.get(request.key) or b"")

    def ClaimRun(self, request: pb.ClaimRunRequest, context: grpc.ServicerContext) -> pb.ClaimRunResponse:
        granted, run = self._claims.claim(request.key)
        return pb.ClaimRunResponse(granted=granted, run=run)

    def PutRun(
        self, request_iterator: Iterator[pb.PutRunRequest], context: grpc.ServicerContext
    ) -> pb.PutRunResponse:
        with statuses(context):
            first, run = _joined(request_iterator)
            if run:
                self._runs.put(first.key, run)
            else:
                self._runs.delete(first.key)
            self._claims.end(first.key, run)
        return pb.PutRunResponse()

    def Agree(self, request: pb.AgreeRequest, context: grpc.ServicerContext) -> pb.AgreeResponse:
        with statuses(context), self._agreeing:
            if (answer := self._agreed.get(request.key)) is None and request.proposal:
                self._agreed.put(request.key, answer := request.proposal)
            return pb.AgreeResponse(answer=answer or b"")


def _joined(stream: Iterator[Piece]) -> tuple[Piece, bytes]:
    messages = []
    for message in stream:
        messages.append(message)
        if message.last:
            return messages[0], b"".join(each.piece for each in messages)
    raise Cancelled("the stream ended before its last piece")
