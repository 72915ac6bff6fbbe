"""Writes down all that a check's verdict depends on, and what its snapshot lacked."""

import json
from collections.abc import Iterator
from dataclasses import asdict, fields, is_dataclass, replace
from datetime import UTC, datetime

from patchgate.checks import CheckRequest
from patchgate.manifest import Manifest, Origin
from patchgate.results import Reason, Result
from patchgate.tree import digest_of
from patchgate.version import __version__
from patchgate_runner.environment import Image
from patchgate_runner.gate import Gate
from patchgate_runner.sandbox.commands import step_environment

_NAMED = 20
_GATE_HASH_FORMAT = "v2"
"""Change it whenever the hash of an unchanged spec changes. Hashes of different formats are not compared."""


def manifest_of(request: CheckRequest, gate: Gate, image: Image) -> Manifest:
    """The conditions that the steps ran in. `with_provenance` adds the rest."""
    variables = step_environment(gate.limits.cpus, gate.environment.env)
    return Manifest(
        image=image.id,
        environment=image.key,
        snapshot=request.snapshot,
        gate=compute_gate_hash(gate),
        base=image.base_digest,
        lock=image.lock_digest,
        python=image.python_version,
        packages=dict(image.packages),
        debian=dict(image.debian),
        platform=image.platform,
        locale=variables.get("LC_ALL") or variables["LANG"],
        time_zone=variables["TZ"],
        limits=asdict(gate.limits),
        variables=tuple(sorted(variables)),
        resolved_lock=image.lock,
    )


def compute_gate_hash(gate: Gate) -> str:
    """Hash the settings that differ from their defaults, as JSON with the gate spec's keys.

    Class names, field order, and fields that a later version adds with a default don't affect the hash.
    """
    settings = {
        "environment": _canonicalize(replace(gate.environment, env=tuple(sorted(gate.environment.env)))),
        "limits": _canonicalize(gate.limits),
        "step": _canonicalize(gate.steps),
        "policy": _canonicalize(gate.policy),
    }
    return f"{_GATE_HASH_FORMAT}:{digest_of(json.dumps(settings, sort_keys=True).encode())}"


def _canonicalize(value: object) -> object:
    if is_dataclass(value):
        return {
            field.name: _canonicalize(setting)
            for field in fields(value)
            if (setting := getattr(value, field.name)) != field.default
        }
    if isinstance(value, tuple):
        return [_canonicalize(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def with_provenance(result: Result, request: CheckRequest) -> Result:
    """Adds what is known of every check, however early it ended."""
    manifest = replace(
        result.manifest,
        snapshot=request.snapshot,
        patchgate=__version__,
        revision=request.origin.revision,
        dirty=request.origin.dirty,
        patch=digest_of(result.diff) if result.diff else "",
        recorded_at=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    return replace(
        result,
        manifest=manifest,
        notes=(*_describe_base(request.origin), *result.notes, *_gaps(request.origin)),
    )


def _describe_base(origin: Origin) -> Iterator[Reason]:
    if origin.merge_base_of:
        yield Reason(
            "merge_base",
            f"{origin.merge_base_of} has commits that this branch lacks, so the change was judged against their "
            f"merge base, {origin.revision[:12]}. Merge or rebase to judge it together with those commits",
        )
    if origin.unrelated_base:
        yield Reason(
            "unrelated_base",
            f"{origin.unrelated_base} and this branch have no common commit, so every difference between them "
            "was judged as part of the change",
        )


def _gaps(origin: Origin) -> Iterator[Reason]:
    for code, paths, message in (
        (
            "secrets_left_out",
            origin.secrets,
            "left out, since git doesn't track them and they look like credentials: {}. "
            "If the tests need one, `git add` it",
        ),
        (
            "empty_submodule",
            origin.empty_submodules,
            "submodules that aren't checked out: {}. Run `git submodule update --init --recursive`",
        ),
        (
            "lfs_pointer",
            origin.lfs_pointers,
            "files that hold a Git LFS pointer in place of their content: {}. Run `git lfs pull`",
        ),
    ):
        if paths:
            more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
            yield Reason(code, message.format(", ".join(paths[:_NAMED]) + more))
