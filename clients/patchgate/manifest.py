"""Everything that a verdict depends on. The fields are those of manifest.proto, where each is described."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Origin:
    revision: str = ""
    dirty: bool = False
    secrets: tuple[str, ...] = ()
    empty_submodules: tuple[str, ...] = ()
    lfs_pointers: tuple[str, ...] = ()
    merge_base_of: str = ""
    unrelated_base: str = ""


@dataclass(frozen=True, slots=True)
class Manifest:
    image: str = ""
    environment: str = ""
    snapshot: str = ""
    patchgate: str = ""
    revision: str = ""
    dirty: bool = False
    patch: str = ""
    gate: str = ""
    base: str = ""
    lock: str = ""
    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    debian: dict[str, str] = field(default_factory=dict)
    platform: str = ""
    locale: str = ""
    time_zone: str = ""
    limits: dict[str, float] = field(default_factory=dict)
    variables: tuple[str, ...] = ()
    resolved_lock: str = ""
    recorded_at: str = field(default="", compare=False)
