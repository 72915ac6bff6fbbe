"""Sends a server the parts of snapshots that it lacks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import grpc

from patchgate.connection import Connection
from patchgate.errors import MissingBlobs, SnapshotError
from patchgate.interruption import current_interruption
from patchgate.snapshots import Snapshot
from patchgate.v1.blobs_pb2 import BlobChunk, FindMissingBlobsRequest, UploadBlobsRequest

T = TypeVar("T")

_MANY_FILES = 500
_MANY_BYTES = 64 << 20
_DIGESTS_A_CALL = 10_000
_MESSAGE_BYTES = 1 << 20
_CHUNK_OVERHEAD = 80


def call_with_blobs(
    connection: Connection,
    method: grpc.UnaryUnaryMultiCallable[Any, T],
    request: object,
    snapshots: Sequence[Snapshot],
) -> T:
    """Makes a call that names snapshots, and uploads only if the server asks for that."""
    with suppress(MissingBlobs):
        return connection.call(method, request)
    first, *others = snapshots
    if sum(entry.size for entry in first.tree.files.values()) > _MANY_BYTES:
        # With the listing alone, a server can refuse a snapshot that is too large for it.
        _upload(connection, {first.digest: first}, [first])
        with suppress(MissingBlobs):
            return connection.call(method, request)
    if others and len(first.tree.files) > _MANY_FILES:
        # The server most likely has the baseline, and asking after each of its files would take a while.
        owners = {each.digest: each for each in others}
        for each in others:
            owners |= {entry.digest: each for _, entry in each.tree.files.items() - first.tree.files.items()}
        asked = FindMissingBlobsRequest(digests=[first.digest])
        if not connection.call(connection.blobs.FindMissingBlobs, asked).digests:
            _upload(connection, owners, others)
            with suppress(MissingBlobs):
                return connection.call(method, request)
    upload(connection, snapshots)
    return connection.call(method, request)


def upload(connection: Connection, snapshots: Sequence[Snapshot]) -> None:
    _upload(connection, {digest: each for each in snapshots for digest in each.blobs}, snapshots)


def _upload(connection: Connection, owners: dict[str, Snapshot], snapshots: Sequence[Snapshot]) -> None:
    # Listings go last, so that a server that has a listing has most likely had its files.
    listings = {snapshot.digest for snapshot in snapshots}
    wanted = sorted(owners, key=listings.__contains__)

    def attempt() -> None:
        nonlocal wanted
        missing: set[str] = set()
        for start in range(0, len(wanted), _DIGESTS_A_CALL):
            request = FindMissingBlobsRequest(digests=wanted[start : start + _DIGESTS_A_CALL])
            missing.update(connection.blobs.FindMissingBlobs(request, metadata=connection.metadata).digests)
        if wanted := [digest for digest in wanted if digest in missing]:
            _send(connection, (chunk for digest in wanted for chunk in _chunks(owners[digest], digest)))

    connection.persist(attempt)


def _chunks(snapshot: Snapshot, digest: str) -> Iterator[BlobChunk]:
    # Each piece is held back until the next is read, so a file that has changed never gets its last chunk.
    held = b""
    for piece in snapshot.read(digest):
        if held:
            yield BlobChunk(digest=digest, data=held)
        held = piece
    yield BlobChunk(digest=digest, data=held, last=True)


def _send(connection: Connection, chunks: Iterable[BlobChunk]) -> None:
    # gRPC reads the messages in a thread of its own, where an exception would only be logged.
    unreadable: list[SnapshotError] = []

    def messages() -> Iterator[UploadBlobsRequest]:
        batch, size = [], 0
        try:
            for chunk in chunks:
                batch.append(chunk)
                size += len(chunk.data) + _CHUNK_OVERHEAD
                if size >= _MESSAGE_BYTES:
                    yield UploadBlobsRequest(chunks=batch)
                    batch, size = [], 0
        except SnapshotError as error:
            unreadable.append(error)
        if batch:
            yield UploadBlobsRequest(chunks=batch)

    call = connection.blobs.UploadBlobs.future(messages(), metadata=connection.metadata)
    interruption = current_interruption()
    try:
        with interruption.aborting(call.cancel):
            call.result()
    except grpc.FutureCancelledError:
        interruption.pause()
        raise
    except grpc.RpcError:
        if not unreadable:
            raise
    if unreadable:
        raise unreadable[0]
