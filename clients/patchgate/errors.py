"""What the client raises when there is no verdict. A verdict, even `error`, is returned, never raised."""


class PatchgateError(Exception):
    """Its message is meant for people: what happened and what to do next."""

    exit_code = 6


class InvalidRequest(PatchgateError):
    """An argument or the gate spec is wrong."""

    exit_code = 2


class SnapshotError(InvalidRequest):
    """The repo, or the revision asked for, can't be read."""


class SnapshotChanged(SnapshotError):
    """A file no longer holds what it held when the snapshot was taken."""


class NotFound(InvalidRequest):
    """The server has no check with that id."""


class Unauthenticated(InvalidRequest):
    """The token is missing or wrong."""


class Unavailable(PatchgateError):
    """The server can't be reached, or the background runner can't be started."""


class ServerError(PatchgateError):
    """The server failed to answer a call."""


class MissingBlobs(ServerError):
    """The server lacks part of a snapshot."""


class CheckCancelled(PatchgateError):
    """Someone cancelled the check before it had a result."""
