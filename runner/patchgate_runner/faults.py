"""The ways in which a check ends without a judgement of its runs."""


class Refused(Exception):
    """The request or its gate spec is wrong. No check is recorded; the caller gets this message."""


class Fault(Exception):
    """Patchgate or its host failed. The verdict is `error`, with the reason `code`."""

    code = "internal"


class EngineFault(Fault):
    """The Docker engine is absent, failed, or lost a container. Trying again may help."""

    code = "engine"


class EnvironmentFault(Fault):
    """An image couldn't be built for a cause outside the repo, such as an unreachable index."""

    code = "environment"


class DiskFull(Fault):
    def __init__(self, folder: object) -> None:
        super().__init__(f"the runner's disk is full, at {folder}. Free some space there, then try again")


class BadDependencies(Exception):
    """The dependencies that a tree declares can't be installed. Whoever declared them is at fault."""


class Cancelled(Exception):
    """The caller no longer wants the check."""
