"""Git's binary patches: deflated content or a delta, in lines of base 85."""

from __future__ import annotations

import base64
import hashlib
import io
import string
import zlib
from collections.abc import Iterable, Iterator

from patchgate_runner.patching.edits import Binary, Edit, Rejected

_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def blob_id(content: bytes, algorithm: str = "sha1") -> str:
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def has_id(content: bytes, short_id: str) -> bool:
    return len(short_id) >= 7 and any(
        blob_id(content, name).startswith(short_id) for name in ("sha1", "sha256")
    )


def encode(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed = zlib.compress(content)
    for start in range(0, len(packed), len(_LENGTHS)):
        piece = packed[start : start + len(_LENGTHS)]
        yield b"%c%b\n" % (_LENGTHS[len(piece) - 1], base64.b85encode(piece, pad=True))
    yield b"\n"


def decode(lines: Iterable[bytes]) -> bytes:
    """Raises ValueError if a line is damaged."""
    return b"".join(base64.b85decode(line[1:])[: _LENGTHS.index(line[0]) + 1] for line in lines)


def apply_binary(edit: Edit, old: bytes, patch: Binary, room: int) -> bytes:
    """`room` is the size that the result may have."""
    path = edit.path
    algorithm = "sha256" if len(edit.old_id) == 64 else "sha1"
    if edit.old_id.strip("0") and (found := blob_id(old, algorithm)) != edit.old_id:
        if found == edit.new_id:
            raise Rejected("already_applied", f"{path!r} already has the patch's content")
        raise Rejected("no_match", f"{path!r} isn't the file that its binary patch was made from")
    try:
        if patch.size > room:
            raise ValueError("it is too large")
        new = zlib.decompressobj().decompress(patch.data, patch.size + 1)
        if patch.is_delta:
            new = _follow_delta(old, new, room)
        if edit.new_id.strip("0") and blob_id(new, algorithm) != edit.new_id:
            raise ValueError("it is damaged or cut off")
    except (ValueError, IndexError, zlib.error) as error:
        raise Rejected("malformed", f"the binary patch for {path!r} can't be unpacked: {error}") from None
    return new


def _follow_delta(old: bytes, delta: bytes, room: int) -> bytes:
    stream, new = io.BytesIO(delta), bytearray()
    for _ in ("old size", "new size"):
        while stream.read(1)[0] & 0x80:
            pass
    while command := stream.read(1):
        if command[0] & 0x80:
            fields = bytes(stream.read(1)[0] if command[0] >> bit & 1 else 0 for bit in range(7))
            start = int.from_bytes(fields[:4], "little")
            new += old[start : start + (int.from_bytes(fields[4:], "little") or 0x10000)]
        else:
            new += stream.read(command[0])
        if len(new) > room:
            raise ValueError("it is too large")
    return bytes(new)
