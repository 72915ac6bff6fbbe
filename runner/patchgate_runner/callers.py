"""Who is asking."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    """The token's name. Checks, blobs and cached runs belong to a name, so they outlive a replaced token."""
    worker: bool = False
    """A worker carries checks out. It may neither submit nor read them."""

    @property
    def scope(self) -> str | None:
        """The one name whose data this caller may see, or None for all."""
        return None if self == OPERATOR else self.name


OPERATOR = Caller("operator")
"""Whoever can open the data folder: the caller on the Unix socket, and the holder of the folder's `token`."""
