"""What the model is told first. Files come from the snapshot alone, so nothing that it leaves out is sent."""

from __future__ import annotations

import re
from collections import Counter

from patchgate import InvalidRequest, Snapshot, is_secret
from patchgate.loop.jobs import Job
from patchgate.tree import SYMLINK

_MOST_BYTES = 4 << 20
_AS_DIFF = (
    "Reply with one unified diff in a code fence, with paths from the repo's root and a few unchanged lines "
    "round each change. Don't edit or remove existing tests."
)
_AS_FILE = "Reply with the whole new content of {} in one code fence. Leave nothing out."
_SHOW_THE_FIX = " Unless a test already fails for this, add one that fails without your change."


def first_prompt(job: Job, snapshot: Snapshot) -> str:
    files = snapshot.tree.files
    named = [*(job.files or ()), *([job.target] if job.target and job.target in files else ())]
    for path in named:
        if path not in files or files[path].mode == SYMLINK:
            raise InvalidRequest(
                f"Job {job.id!r} names {path!r}, which is not a file of the snapshot. Check its spelling. "
                "Folders, links, ignored files and untracked secrets are never sent."
            )
    paths = dict.fromkeys([*named, *(_mentioned(job.prompt, snapshot) if job.files is None else ())])
    if sum(files[path].size for path in paths) > _MOST_BYTES:
        raise InvalidRequest(f'The files of job {job.id!r} are over 4 MiB. Name fewer under "files".')
    sections = []
    for path in paths:
        content = b"".join(snapshot.read(files[path].digest))
        if path not in named and is_secret(path, content):
            continue
        try:
            sections.append(_fenced(path, content.decode("utf-8-sig")))
        except UnicodeDecodeError:
            if path in named:
                raise InvalidRequest(f"Job {job.id!r} names {path!r}, which is not UTF-8 text.") from None
    form = _AS_FILE.format(job.target) if job.target else _AS_DIFF + _SHOW_THE_FIX * job.expect_fix
    return "\n\n".join([*sections, job.prompt, form])


def _mentioned(prompt: str, snapshot: Snapshot) -> list[str]:
    """By path, or by a name such as calc.py that only one file has."""
    files = snapshot.tree.files
    names = {path: path.rpartition("/")[2] for path in files}
    counts = Counter(names.values())

    def says(word: str) -> bool:
        return word in prompt and bool(
            re.search(rf"(?<![\w./-])(\./)?{re.escape(word)}(?!\.?[\w/-])", prompt)
        )

    return [
        path
        for path, name in sorted(names.items())
        if (says(path) or ("." in name and counts[name] == 1 and says(name))) and files[path].mode != SYMLINK
    ]


def _fenced(path: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([path, fence, text.removesuffix("\n"), fence])
