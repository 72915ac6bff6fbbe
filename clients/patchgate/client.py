"""The blocking client. AsyncClient runs these same methods."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import grpc

from patchgate.checks import Check, CheckRequest, Log, Options, Phase, Probe, State
from patchgate.connection import Connection
from patchgate.errors import CheckCancelled, InvalidRequest, PatchgateError, SnapshotChanged
from patchgate.home import default_home
from patchgate.interruption import current_interruption
from patchgate.patch import Diff, GivenPatch, Patch, patch_of
from patchgate.results import Result, Verdict
from patchgate.servers import choose_server
from patchgate.snapshots import Snapshot, Snapshotter
from patchgate.snapshots.merge_base import ResolvedBase
from patchgate.upload import call_with_blobs, upload
from patchgate.v1 import checks_pb2 as pb
from patchgate.v1 import patch_pb2, result_pb2
from patchgate.wire import from_message, to_message

StrPath = str | os.PathLike[str]
Base = str | ResolvedBase
Event = Phase | Log | Check

_EVENTS: dict[str, type[Event]] = {"phase": Phase, "log": Log, "check": Check}
_SNAPSHOT_ATTEMPTS = 3
_CANCEL_SECONDS = 10
_LARGEST_PAGE = 1000


class OptionArguments(TypedDict, total=False):
    """The fields of Options as keyword arguments, for type checkers alone."""

    no_cache: bool
    expect_fix: bool
    must_pass: tuple[str, ...]
    accept: str
    fail_fast: bool
    coverage: bool
    probe: Probe | None


class Client:
    """Talks to the runner at `server`, else PATCHGATE_SERVER, else the login's, else one that it starts.

    `server` is HOST:PORT or a link from `patchgate token create`. One client may be shared by any number of threads.
    """

    def __init__(
        self, server: str | None = None, *, token: str | None = None, home: StrPath | None = None
    ) -> None:
        folder = Path(home).absolute() if home else default_home()
        self._connection = Connection(choose_server(server, token, folder), folder)
        self._snapshotter = Snapshotter(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def check(
        self,
        repo: StrPath | Snapshot = ".",
        patch: GivenPatch | None = None,
        *,
        patch_target: StrPath | None = None,
        patch_base: str | Snapshot | None = None,
        base: Base | None = None,
        gate: StrPath | bytes | None = None,
        label: str = "",
        on_event: Callable[[Phase | Log], object] | None = None,
        logs: bool = True,
        **options: Unpack[OptionArguments],
    ) -> Result:
        """Judges `patch`, or without one the working tree's change since `base`, and waits for the result.

        A patch is applied to `base` itself. The working tree is compared with the merge base of `base` and HEAD.

        `patch` is a diff, a model's reply, or a map from path to new content, where None deletes the file.
        `patch_target` is the file that it is for if it names none, and `patch_base` the revision that it was
        written against if that is an older one.

        `gate` is a gate spec's path, or its content as bytes. `on_event` gets each phase and, unless `logs`
        is false, the steps' output. An interrupt, or an exception from `on_event`, cancels the check.
        """
        check = self.submit(
            repo,
            patch,
            patch_target=patch_target,
            patch_base=patch_base,
            base=base,
            gate=gate,
            label=label,
            **options,
        )
        try:
            return check.result or self.wait(check.id, on_event=on_event, logs=logs)
        except BaseException as error:
            if not isinstance(error, PatchgateError):
                self._abandon(check.id)
            raise

    def submit(
        self,
        repo: StrPath | Snapshot = ".",
        patch: GivenPatch | None = None,
        *,
        patch_target: StrPath | None = None,
        patch_base: str | Snapshot | None = None,
        base: Base | None = None,
        gate: StrPath | bytes | None = None,
        label: str = "",
        **options: Unpack[OptionArguments],
    ) -> Check:
        """Queues what `check` would judge, and returns at once. The check outlives this client."""
        if patch is None and (patch_target or patch_base):
            raise InvalidRequest("A patch target or patch base needs a patch. Give one, or leave them out.")
        older = self._patch_base(repo, patch_base)
        given = None if patch is None else patch_of(patch, patch_target, older[0].digest if older else "")
        spec, chosen = _gate_bytes(gate), Options(**options)
        attempts = 1 if isinstance(repo, Snapshot) else _SNAPSHOT_ATTEMPTS
        while True:
            snapshots = self._snapshots(repo, base, with_change=given is None)
            change = Patch(tree=snapshots[1].digest) if len(snapshots) > 1 else given
            request = CheckRequest(
                snapshots[0].digest, change, spec, chosen, label, os.urandom(16).hex(), snapshots[0].origin
            )
            try:
                return self._submit(request, [*snapshots, *older])
            except SnapshotChanged:
                self._snapshotter.forget()
                if not (attempts := attempts - 1):
                    raise

    def check_many(
        self,
        repo: StrPath | Snapshot,
        patches: Mapping[str, GivenPatch] | Iterable[tuple[str, GivenPatch]],
        *,
        patch_target: StrPath | None = None,
        patch_base: str | Snapshot | None = None,
        base: Base | None = None,
        gate: StrPath | bytes | None = None,
        in_flight: int = 16,
        on_log: Callable[[str, Log], object] | None = None,
        **options: Unpack[OptionArguments],
    ) -> Generator[Result, None, None]:
        """Judges labelled patches against one snapshot, and yields each result as it finishes.

        The server has `in_flight` of them at most. Closing the generator cancels those. `on_log` gets a label
        and a piece of that patch's output, from several threads.
        """
        from patchgate.batch import as_finished

        spec, older = _gate_bytes(gate), self._patch_base(repo, patch_base)
        (snapshot,) = self._snapshots(repo, base, with_change=False)
        upload(self._connection, [snapshot, *older])
        check = partial(
            self.check, snapshot, patch_target=patch_target, patch_base=older[0] if older else None, gate=spec
        )
        pairs = patches.items() if isinstance(patches, Mapping) else patches
        # None would judge the snapshot alone, and so pass a model that gave no answer.
        calls = (
            partial(check, patch or b"", label=label, on_event=_logs_to(on_log, label), **options)
            for label, patch in pairs
        )
        yield from as_finished(calls, in_flight)

    def diff(
        self,
        repo: StrPath | Snapshot,
        patch: GivenPatch,
        *,
        patch_target: StrPath | None = None,
        patch_base: str | Snapshot | None = None,
        base: Base | None = None,
    ) -> Diff:
        """What `check` would judge, as a git diff, or why the patch is rejected. No container runs."""
        older = self._patch_base(repo, patch_base)
        given = patch_of(patch, patch_target, older[0].digest if older else "")
        (snapshot,) = self._snapshots(repo, base, with_change=False)
        request = pb.DiffPatchRequest(snapshot=snapshot.digest, patch=to_message(given, patch_pb2.Patch))
        method = self._connection.checks.DiffPatch
        response = call_with_blobs(self._connection, method, request, [snapshot, *older])
        return from_message(response.diff, Diff)

    def snapshot(self, repo: StrPath = ".", *, base: Base | None = None) -> Snapshot:
        """Lists `repo` as it is on disk, or as it was at `base`, for `check` or `submit` to use often."""
        return self._snapshotter.take(Path(repo), base)

    def upload(self, snapshot: Snapshot) -> None:
        """Sends what the server lacks now, after which the files on disk may change."""
        upload(self._connection, [snapshot])

    def watch(self, check_id: str, *, logs: bool = False) -> Generator[Event, None, None]:
        """Yields a check's events, last of all the ended `Check`. Leaving early doesn't cancel it."""
        after = 0

        def join() -> Iterator[Any]:
            request = pb.WatchCheckRequest(id=check_id, after=after, logs=logs)
            call = self._connection.checks.WatchCheck(request, metadata=self._connection.metadata)
            with current_interruption().aborting(call.cancel):
                yield from call

        for response in self._connection.stream(join):
            after = response.sequence
            if (name := response.WhichOneof("event")) in _EVENTS:
                event: Event = from_message(getattr(response, name), _EVENTS[name])
                yield event
                if isinstance(event, Check) and event.state in (State.DONE, State.CANCELLED):
                    return

    def wait(
        self, check_id: str, *, on_event: Callable[[Phase | Log], object] | None = None, logs: bool = True
    ) -> Result:
        """Returns a submitted check's result, once it has one. An interrupt leaves the check running."""
        owes_logs = logs and on_event is not None
        with closing(self.watch(check_id, logs=owes_logs)) as events:
            for event in events:
                if not isinstance(event, Check):
                    owes_logs &= not isinstance(event, Log)
                    if on_event:
                        on_event(event)
                elif event.result:
                    # A quick check can end before it is watched. Its steps' tails are all that is left.
                    for step in event.result.steps:
                        if on_event and owes_logs and step.log_tail:
                            on_event(Log(step.side, step.name, step.log_tail.encode()))
                    return event.result
        raise CheckCancelled(f"Check {check_id} was cancelled before it had a result.")

    def get(self, check_id: str) -> Check:
        response = self._connection.call(self._connection.checks.GetCheck, pb.GetCheckRequest(id=check_id))
        return from_message(response.check, Check)

    def list(self, *, verdict: Verdict | str | None = None, limit: int = 50) -> Sequence[Check]:
        """The newest checks, without their results."""
        request = pb.ListChecksRequest()
        if verdict:
            request.verdict = result_pb2.Verdict.Value(f"VERDICT_{Verdict(verdict).name}")
        checks: list[Check] = []
        while len(checks) < limit:
            request.page_size = min(limit - len(checks), _LARGEST_PAGE)
            page = self._connection.call(self._connection.checks.ListChecks, request)
            checks += (from_message(check, Check) for check in page.checks)
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return checks

    def cancel(self, check_id: str) -> Check:
        request = pb.CancelCheckRequest(id=check_id)
        return from_message(self._connection.call(self._connection.checks.CancelCheck, request).check, Check)

    def _snapshots(
        self, repo: StrPath | Snapshot, base: Base | None, with_change: bool
    ) -> Sequence[Snapshot]:
        """The unpatched snapshot and, if there is a change to judge in it, the working tree's."""
        if isinstance(repo, Snapshot):
            if base is not None:
                raise InvalidRequest("A snapshot is already of one revision. Pass `base` when you take it.")
            return [repo]
        if not with_change:
            return [self.snapshot(repo, base=base)]
        before, after = self._snapshotter.take_change(Path(repo), base)
        return [before] if before.digest == after.digest else [before, after]

    def _patch_base(self, repo: StrPath | Snapshot, revision: str | Snapshot | None) -> Sequence[Snapshot]:
        if not isinstance(revision, str):
            return [revision] if revision else []
        if isinstance(repo, Snapshot):
            raise InvalidRequest(
                "With a snapshot, `patch_base` must be a snapshot too: take one at that base."
            )
        return [self.snapshot(repo, base=revision)]

    def _submit(self, request: CheckRequest, snapshots: Sequence[Snapshot]) -> Check:
        message = pb.SubmitCheckRequest(request=to_message(request, pb.CheckRequest))
        connection = self._connection
        try:
            response = call_with_blobs(connection, connection.checks.SubmitCheck, message, snapshots)
            current_interruption().pause()
            return from_message(response.check, Check)
        except PatchgateError:
            raise
        except BaseException:
            # The server may have recorded the check. Repeating the request is the way to learn its id.
            with suppress(grpc.RpcError, ValueError):
                again = connection.checks.SubmitCheck(message, _CANCEL_SECONDS, connection.metadata)
                self._abandon(again.check.id)
            raise

    def _abandon(self, check_id: str) -> None:
        """One try only, since the caller is waiting to leave. A closed channel raises ValueError."""
        with suppress(grpc.RpcError, ValueError):
            request = pb.CancelCheckRequest(id=check_id)
            self._connection.checks.CancelCheck(request, _CANCEL_SECONDS, self._connection.metadata)


def _gate_bytes(gate: StrPath | bytes | None) -> bytes | None:
    if gate is None or isinstance(gate, bytes):
        return gate
    try:
        return Path(gate).read_bytes()
    except OSError as error:
        raise InvalidRequest(
            f"The gate spec file {os.fspath(gate)!r} can't be read: {error.strerror}."
        ) from None


def _logs_to(
    on_log: Callable[[str, Log], object] | None, label: str
) -> Callable[[Phase | Log], object] | None:
    if on_log is None:
        return None
    return lambda event: isinstance(event, Log) and on_log(label, event)
