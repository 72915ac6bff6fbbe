"""Turns requirements into pins. The same question always gets the answer that it got first."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.requirements import Requirement

from patchgate_runner.environment.kept import agreed, key_of
from patchgate_runner.environment.layers import Build
from patchgate_runner.environment.lockfile import Resolution
from patchgate_runner.environment.requirements import Needs, Pin, name_of
from patchgate_runner.environment.target import Target
from patchgate_runner.environment.wheels import Wheels
from patchgate_runner.faults import BadDependencies


def asked_of(needs: Needs, target: Target) -> str:
    return key_of(target.minor, needs.wanted, needs.pins, needs.catalog, needs.constraints, needs.indexes)[
        :32
    ]


def with_test_tools(needs: Needs, ours: Sequence[Pin]) -> tuple[Pin, ...] | None:
    """The pins, if `ours` are all that must be added to the tree's. None if that takes a resolver."""
    added = {pin.name: pin for pin in ours if "pytest" not in needs.pins or pin.name == "coverage"}
    pins = added | needs.pins
    for wanted in map(Requirement, needs.wanted):
        pin = pins.get(wanted.name)
        if not pin or wanted.extras or wanted.url or pin.version not in wanted.specifier:
            return None
    if needs.constraints or any(name in needs.catalog for name in pins):
        return None
    return tuple(sorted(pins.values()))


def resolve(
    needs: Needs,
    earlier: Sequence[Resolution],
    ours: Sequence[Pin],
    target: Target,
    wheels: Wheels,
    build: Build,
    *,
    afresh: bool = False,
) -> Resolution:
    """Stays as close as it can to the `earlier` answers, the first above all, so that only what was changed moves."""
    asked = asked_of(needs, target)
    if same := next((each for each in earlier if each.asked == asked), None):
        return same
    preferred = {pin.name: pin for pins in (ours, *(each.pins for each in reversed(earlier))) for pin in pins}
    fixed = needs.catalog | needs.pins

    def ask_uv() -> Resolution:
        _refuse_elsewhere(needs, [name_of(each) for each in needs.wanted])
        constraints = {*needs.constraints, *map(str, needs.catalog.values())}
        pins = wheels.resolve(
            {*needs.wanted, *map(str, needs.pins.values())}, constraints, [*preferred.values()], fixed
        )
        _refuse_elsewhere(needs, [pin.name for pin in pins])
        # Hashes that were trusted before stand, whatever the index says now.
        trusted = {str(pin): pin for pin in (*preferred.values(), *fixed.values())}
        return Resolution(asked, tuple(fixed.get(pin.name) or trusted.get(str(pin), pin) for pin in pins))

    key = key_of(asked, target.version, target.platform, needs.elsewhere, earlier)
    return agreed(build.folder, build.agree, key, Resolution, ask_uv, afresh=afresh)


def _refuse_elsewhere(needs: Needs, names: Sequence[str]) -> None:
    if found := needs.elsewhere.keys() & names:
        raise BadDependencies(needs.elsewhere[min(found)])
