"""CheckService, as checks.proto describes it."""

import re
from collections.abc import Callable, Iterator

import grpc

from patchgate.checks import Check, CheckRequest, Log, Options, Phase
from patchgate.patch import Patch
from patchgate.results import Verdict
from patchgate.v1 import checks_pb2, checks_pb2_grpc, patch_pb2, result_pb2
from patchgate.wire import from_message, to_message
from patchgate_runner.api.archive import store_archive
from patchgate_runner.api.auth import current_caller
from patchgate_runner.api.blobs import checked_digest
from patchgate_runner.api.statuses import statuses
from patchgate_runner.changing import diff_of
from patchgate_runner.faults import Cancelled, Refused
from patchgate_runner.jobs.events import Event
from patchgate_runner.jobs.places import Places
from patchgate_runner.jobs.record import Record
from patchgate_runner.storage.blobs import BlobStore
from patchgate_runner.storage.checks import Filter

MOST_WAITING = 1024
"""Calls that wait for a check. Each holds a thread."""

_LONGEST_NAME = 1000
_VERDICTS = {int(result_pb2.Verdict.Value(f"VERDICT_{verdict.name}")): verdict for verdict in Verdict}


class CheckService(checks_pb2_grpc.CheckServiceServicer):
    def __init__(self, record: Record, blobs: BlobStore, validate: Callable[[CheckRequest], None]) -> None:
        self._record = record
        self._blobs = blobs
        self._validate = validate
        self._waiting = Places(
            MOST_WAITING, "{:,} of your calls are waiting for checks. Call again when some have ended"
        )

    def SubmitCheck(
        self, request: checks_pb2.SubmitCheckRequest, context: grpc.ServicerContext
    ) -> checks_pb2.SubmitCheckResponse:
        with statuses(context):
            check = self._submit(from_message(request.request, CheckRequest))
            return checks_pb2.SubmitCheckResponse(check=to_message(check, checks_pb2.Check))

    def WatchCheck(
        self, request: checks_pb2.WatchCheckRequest, context: grpc.ServicerContext
    ) -> Iterator[checks_pb2.WatchCheckResponse]:
        with statuses(context), self._waiting.holding(current_caller().name):
            for sequence, event in self._watch(request.id, request.after, request.logs, context):
                response = checks_pb2.WatchCheckResponse
                match event:
                    case Phase():
                        yield response(sequence=sequence, phase=to_message(event, checks_pb2.Phase))
                    case Log():
                        yield response(sequence=sequence, log=to_message(event, checks_pb2.Log))
                    case Check():
                        yield response(sequence=sequence, check=to_message(event, checks_pb2.Check))

    def GetCheck(
        self, request: checks_pb2.GetCheckRequest, context: grpc.ServicerContext
    ) -> checks_pb2.GetCheckResponse:
        with statuses(context):
            return checks_pb2.GetCheckResponse(
                check=to_message(self._record.get(current_caller(), request.id), checks_pb2.Check)
            )

    def ListChecks(
        self, request: checks_pb2.ListChecksRequest, context: grpc.ServicerContext
    ) -> checks_pb2.ListChecksResponse:
        with statuses(context):
            if request.page_size < 0:
                raise Refused("page_size can't be negative")
            if not re.fullmatch(r"[0-9]{0,18}", request.page_token):
                raise Refused("page_token must be the next_page_token of an earlier page")
            if request.verdict and request.verdict not in _VERDICTS:
                raise Refused(f"this runner knows no verdict numbered {request.verdict}")
            checks, rest = self._record.page(
                current_caller(),
                Filter(_VERDICTS.get(request.verdict)),
                min(request.page_size or 50, 1000),
                int(request.page_token) if request.page_token else None,
            )
            return checks_pb2.ListChecksResponse(
                checks=[to_message(check, checks_pb2.Check) for check in checks],
                next_page_token=str(rest or ""),
            )

    def CancelCheck(
        self, request: checks_pb2.CancelCheckRequest, context: grpc.ServicerContext
    ) -> checks_pb2.CancelCheckResponse:
        with statuses(context):
            check = self._record.cancel(current_caller(), request.id)
            return checks_pb2.CancelCheckResponse(check=to_message(check, checks_pb2.Check))

    def RunCheck(
        self, request: checks_pb2.RunCheckRequest, context: grpc.ServicerContext
    ) -> checks_pb2.RunCheckResponse:
        with statuses(context), self._waiting.holding(current_caller().name):
            check = self._submit(
                CheckRequest(
                    snapshot=store_archive(request.repo_tar, self._blobs, current_caller().scope),
                    patch=Patch(text=request.patch) if request.HasField("patch") else None,
                    gate=request.gate if request.HasField("gate") else None,
                    options=from_message(request.options, Options),
                    label=request.label,
                )
            )
            for _, event in self._watch(check.id, 0, False, context):
                if isinstance(event, Check) and event.result:
                    return checks_pb2.RunCheckResponse(result=to_message(event.result, result_pb2.Result))
            raise Cancelled(f"check {check.id} was cancelled")

    def DiffPatch(
        self, request: checks_pb2.DiffPatchRequest, context: grpc.ServicerContext
    ) -> checks_pb2.DiffPatchResponse:
        with statuses(context):
            patch = from_message(request.patch, Patch)
            self._require(request.snapshot, patch)
            diff = diff_of(patch, self._blobs.tree(request.snapshot), self._blobs)
            return checks_pb2.DiffPatchResponse(diff=to_message(diff, patch_pb2.Diff))

    def _submit(self, request: CheckRequest) -> Check:
        if max(len(request.label), len(request.request_id)) > _LONGEST_NAME:
            raise Refused(f"label and request_id may each have {_LONGEST_NAME:,} characters at most")
        self._require(request.snapshot, request.patch or Patch())
        self._validate(request)
        return self._record.submit(current_caller(), request)

    def _require(self, snapshot: str, patch: Patch) -> None:
        if patch.tree and patch != Patch(tree=patch.tree):
            raise Refused("the patch has both `tree` and another field. Set `tree` alone, or leave it out")
        if patch.files and (patch.text or patch.target):
            raise Refused("the patch has both `files` and `text` or `target`. Set one of them")
        owner = current_caller().scope
        self._blobs.require_tree(checked_digest(snapshot, "snapshot"), owner=owner)
        for name, digest in (("patch.tree", patch.tree), ("patch.base", patch.base)):
            if digest:
                self._blobs.require_tree(checked_digest(digest, name), like=snapshot, owner=owner)

    def _watch(self, check_id: str, after: int, logs: bool, context: grpc.ServicerContext) -> Iterator[Event]:
        def on_leave(leave: Callable[[], None]) -> None:
            if not context.add_callback(leave):
                leave()

        return self._record.watch(current_caller(), check_id, after, logs, on_leave)
