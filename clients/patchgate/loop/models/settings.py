"""Reads the models from the environment: MODEL_*, then the fallbacks MODEL_2_*, MODEL_3_* and so on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from patchgate.errors import InvalidRequest
from patchgate.extras import require_extra
from patchgate.loop.models.command import Command
from patchgate.loop.models.model import Model

_SETTING = re.compile(r"(MODEL_(?:(\d+)_)?)(BASE_URL|API_KEY|NAME|COMMAND|TEMPERATURE|MAX_TOKENS)")


def configured_models(environment: Mapping[str, str]) -> list[Model]:
    groups: dict[tuple[int, str], dict[str, str]] = {}
    for name, value in environment.items():
        if (match := _SETTING.fullmatch(name)) and value.strip():
            groups.setdefault((int(match[2] or 0), match[1]), {})[match[3]] = value.strip()
    groups = groups or {(0, "MODEL_"): {}}
    return [_model(prefix, settings, environment) for (_, prefix), settings in sorted(groups.items())]


def _model(prefix: str, settings: Mapping[str, str], environment: Mapping[str, str]) -> Model:
    if ("COMMAND" in settings) == ("BASE_URL" in settings):
        raise InvalidRequest(
            f"Set either {prefix}BASE_URL, with {prefix}NAME and any {prefix}API_KEY, to an OpenAI-compatible "
            f"endpoint, or {prefix}COMMAND to a command that reads a prompt and prints a patch. "
            "There is no default endpoint."
        )
    if "BASE_URL" in settings:
        return _endpoint(prefix, settings)
    own = {
        name: value
        for name, value in environment.items()
        if name != "PATCHGATE_TOKEN" and (not (match := _SETTING.fullmatch(name)) or match[1] == prefix)
    }
    return Command(settings.get("NAME", f"{prefix}COMMAND"), settings["COMMAND"], own)


def _endpoint(prefix: str, settings: Mapping[str, str]) -> Model:
    require_extra("loop", "openai")
    from patchgate.loop.models.endpoint import Endpoint

    url, key = settings["BASE_URL"], settings.get("API_KEY", "")
    if not is_web_address(url):
        raise InvalidRequest(f"{prefix}BASE_URL must be an address such as http://localhost:8080/v1.")
    if not (key.isascii() and key.isprintable()):
        raise InvalidRequest(f"{prefix}API_KEY holds a character that no key has. Copy the key again.")
    if "NAME" not in settings:
        raise InvalidRequest(f"Set {prefix}NAME to the model to ask for.")
    temperature, max_tokens = settings.get("TEMPERATURE", "0.2"), settings.get("MAX_TOKENS", "0")
    if not re.fullmatch(r"none|\d+|\d*\.\d+", temperature):
        raise InvalidRequest(f"{prefix}TEMPERATURE must be a number such as 0.2, or none to send none.")
    if not max_tokens.isdecimal():
        raise InvalidRequest(f"{prefix}MAX_TOKENS must be a whole number such as 4096.")
    chosen = None if temperature == "none" else float(temperature)
    return Endpoint(url, key, settings["NAME"], chosen, int(max_tokens) or None)


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
