"""The commands that a Makefile, a package.json or a tox.ini runs."""

from __future__ import annotations

import json
import re
from collections import defaultdict

_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?!=)([^;=]*)(?:;(.*))?")
_VARIABLE = re.compile(r"(?m)^(?:export +)?(\w+) *[:?+]*= *(.{0,500})$")


def get_make_recipes(makefile: str, targets: list[str]) -> str:
    """Of the targets, of all that they need, and of the pattern rules. All of it, if a target isn't found."""
    text = makefile.replace("\\\n", " ")
    values = dict(_VARIABLE.findall(text))
    for _ in range(2):
        text = re.sub(r"\$[({](\w+)[)}]", lambda use: values.get(use[1], use[0]), text)[: 1 << 20]
    needs: dict[str, list[str]] = {}
    recipes: dict[str, list[str]] = defaultdict(list)
    current: list[str] = []
    for line in text.splitlines():
        if not line.startswith("\t"):
            if not (rule := _RULE.fullmatch(line.partition(" #")[0])):
                continue
            current, line = rule[1].split()[:100], rule[3] or ""
            for target in current:
                needs.setdefault(target, []).extend(rule[2].split())
        for target in current:
            first, every = " ".join(needs[target][:1]), " ".join(needs[target][:100])
            recipes[target].append(line.replace("$<", first).replace("$^", every))
    requested = targets or [target for target in needs if not target.startswith(".")][:1]
    if ".DEFAULT_GOAL" in text or not all(target in needs for target in requested):
        requested = list(needs)
    reached = {*requested, *(target for target in needs if "%" in target)}
    queue = list(reached)
    while queue:
        more = set(needs.get(queue.pop(), ())) - reached
        reached |= more
        queue += more
    return "\n".join(
        _convert_to_shell(line) for target in sorted(reached) for line in recipes.get(target, ())
    )


def _convert_to_shell(recipe_line: str) -> str:
    """Removes make's line prefixes, and rewrites its remaining variable references in the shell's syntax."""
    line = re.sub(r"(?<!\$)\$\((\w+)\)", r"${\1}", recipe_line.lstrip("\t @+-"))
    return line.replace("$(shell ", "$(").replace("$$", "$")


def get_tox_commands(configuration: str) -> str:
    values = re.findall(r"(?m)^commands\w* *=(.*(?:\n(?:[ \t].*|\r?$))*)", configuration)
    text = re.sub(r"\{posargs:?([^{}]*)\}", r"\1", "\n".join(values))
    text = re.sub(r"\{(env_?python)\}", "python", text)
    # A line may start with a factor condition such as `py311:`, or with `-` to ignore its exit status.
    return re.sub(r"(?m)^[ \t]*([\w{},!.-]+: +)?(- )?", "", text)


def get_package_scripts(package: str, names: list[str]) -> str:
    try:
        scripts = json.loads(package)["scripts"]
        return "\n".join(str(scripts.get(when + name, "")) for name in names for when in ("pre", "", "post"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""
