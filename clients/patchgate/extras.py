"""Tells the user which optional dependencies a verb needs."""

from importlib.util import find_spec

from patchgate.errors import InvalidRequest


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InvalidRequest(
            f"This needs Patchgate's `{extra}` extra ({', '.join(missing)} can't be imported). In a clone, "
            f"run `pip install '.[{extra}]'`, or `pip install './clients[{extra}]'` for the client alone."
        )
