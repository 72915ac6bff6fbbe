"""The jobs file: a JSON list of changes to ask for."""

from __future__ import annotations

import json
import posixpath
from collections import Counter
from dataclasses import astuple, dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

from patchgate.errors import InvalidRequest
from patchgate.tree import digest_of, is_safe

_RISKS = ("low", "medium", "high")
_LONGEST_ID = 100
_EXAMPLE = '[{"id": "typo", "prompt": "Fix the typo in README.md"}]'


@dataclass(frozen=True, slots=True)
class Job:
    id: str
    prompt: str
    files: tuple[str, ...] | None = None
    target: str | None = None
    expect_fix: bool = False
    risk: str = "low"

    @property
    def fingerprint(self) -> str:
        """A job that was edited is another job, whose past says nothing about this one."""
        return digest_of(json.dumps(astuple(self)).encode())[:16]

    @property
    def file_name(self) -> str:
        name = quote(self.id, safe="")
        return name if len(name) <= 200 else f"{name[:180]}-{self.fingerprint}"


def read_jobs(path: Path) -> list[Job]:
    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InvalidRequest(f"The jobs file {path} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidRequest(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise InvalidRequest(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. It must be plain JSON, with "
            f"straight double quotes and no comments or trailing commas, such as {_EXAMPLE}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(f"{path}: {error}.") from None
    if not isinstance(entries, list) or not entries:
        raise InvalidRequest(f"{path} must hold a list of one job or more, such as {_EXAMPLE}")
    jobs: dict[str, Job] = {}
    for number, entry in enumerate(entries, 1):
        try:
            job = _job(entry)
            # Ids name files, and some file systems ignore case.
            if jobs.setdefault(job.id.casefold(), job) is not job:
                raise ValueError(f"an earlier job has the id {job.id!r} too")
        except ValueError as error:
            raise InvalidRequest(f"{path}, job {number}: {error}.") from None
    return list(jobs.values())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f'a job has the key "{key}" twice')
    return dict(pairs)


def _job(entry: Any) -> Job:
    if not isinstance(entry, dict):
        raise ValueError('a job is an object with "id" and "prompt"')
    known = [field.name for field in fields(Job)]
    for key in entry:
        if key not in known:
            near = get_close_matches(key.lower(), known, 1)
            hint = f'The nearest is "{near[0]}"' if near else f"The keys are {', '.join(known)}"
            raise ValueError(f"{key!r} is not a key of a job. {hint}")
    given = {key: value for key, value in entry.items() if value is not None}
    if type(given.get("id")) is int:
        given["id"] = str(given["id"])
    for key in ("id", "prompt"):
        given[key] = _text(key, given.get(key))
    if len(given["id"]) > _LONGEST_ID:
        raise ValueError(f'"id" can have at most {_LONGEST_ID} characters')
    if "files" in given:
        if not isinstance(given["files"], list):
            raise ValueError('"files" must be a list of paths')
        given["files"] = tuple(_path("files", path) for path in given["files"])
    if "target" in given:
        given["target"] = _path("target", given["target"])
    if not isinstance(given.get("expect_fix", False), bool):
        raise ValueError('"expect_fix" must be true or false, without quotes')
    given["risk"] = _text("risk", given.get("risk", "low")).lower()
    if given["risk"] not in _RISKS:
        raise ValueError(f'"risk" must be one of {", ".join(_RISKS)}, not {given["risk"]!r}')
    return Job(**given)


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f'"{key}" needs text')
    return value.strip().encode(errors="replace").decode()


def _path(key: str, value: Any) -> str:
    path = posixpath.normpath(_text(key, value))
    if not is_safe(path) or "\\" in path:
        raise ValueError(f'"{key}" takes paths inside the repo, from its root and with /, not {value!r}')
    return path
