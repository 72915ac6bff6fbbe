"""What the rest of the runner knows of an image."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from patchgate_runner.environment.lockfile import Lock
from patchgate_runner.environment.sources import Seen
from patchgate_runner.gate import Environment


@dataclass(frozen=True, slots=True)
class Origin:
    """What the image of a patched tree takes over from the baseline's."""

    environment: Environment
    seen: Seen
    lock: Lock
    project: str
    plugins: Mapping[str, str]
    """The project's own pytest plug-ins."""


@dataclass(frozen=True)
class Image:
    id: str
    """The engine's id, which differs between hosts."""
    key: str
    """The hash of the base and the dependencies, the same on every host of one architecture."""
    python: str
    default_base: bool
    modules: frozenset[str]
    """The top-level names that can be imported from site-packages."""
    contents: str = ""
    """The hash of all that a run gets from the image: what `key` covers, and the project's own metadata."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    """For the user: what is amiss, though the gate can run."""
    python_version: str = field(default="", compare=False)
    platform: str = field(default="", compare=False)
    """As Docker writes it: linux/amd64."""
    packages: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The version of each Python package, by name."""
    debian: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The version of each Debian package that was asked for, by name."""
    base_digest: str = field(default="", compare=False)
    lock: str = field(default="", compare=False)
    """All that is installed, with hashes: the text that `patchgate lock` writes."""
    lock_digest: str = field(default="", compare=False)
    roots: tuple[str, ...] = field(default=("src", ""), compare=False)
    """The folders of the tree that Python imports from."""
    package_roots: tuple[str, ...] = field(default=(), compare=False)
    """Those of `roots` that hold the project's packages, according to its packaging."""
    omits_repo_root: bool = field(default=False, compare=False)
    """Steps don't import from the repo's root, although `roots` lists it."""
    generated: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Version files that the project's build writes, for a tree that lacks them."""
    build: str = field(default="", compare=False)
    """A command that must run before the gate's steps, if the project has compiled parts."""
    origin: Origin | None = field(default=None, compare=False, repr=False)
