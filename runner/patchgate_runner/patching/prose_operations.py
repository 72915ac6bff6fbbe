"""Finds files that a reply deletes or renames only in its prose. Ignoring that would judge another patch."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from patchgate.tree import Tree
from patchgate_runner.patching import names
from patchgate_runner.patching.edits import Edit, Rejected, show

_MAX_LINE_BYTES = 2000
_KEYWORD = re.compile(rb"(?i)delet|remov|renam|mov(?:e|ing)|drop|rid of|\b(?:rm|mv)\b")
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+")
_BULLET = re.compile(r"\s*(?:[-*+]|\d{1,3}[.)]) ")
_WORD = re.compile(r"`?[\w@+./-]*[\w/]`?")

# The patterns below match a normalized sentence. F is a file or directory of the repo, and P any other path.
_FILES = r"F(?:(?:,| and|, and)(?: the)? F){0,20}+"
_NOUN = r"(?: (?:files?|modules?|scripts?|director(?:y|ies)|folders?|packages?))?"
_MODIFIERS = (
    r"(?: (?:the|both|entire|whole|old|now|now-\w+|unused|obsolete|legacy|deprecated|dead|empty|stale|redundant"
    r"|duplicate|unneeded|original|test|helper|files?|modules?|scripts?|directory|folder|-\w+)){0,5}"
)
_CLAUSE_END = (
    r"(?: (?:entirely|completely|altogether|too|as well|now|manually|safely|afterwards))?"
    r"(?: from (?:the|your|this) (?:repo|repository|project|tree|codebase))?"
    r"(?= ?$| [,.;!()–—-](?: |$)| : ?$| (?:and|as|since|because|which|so|but|then|it|in favou?r)\b)"
)
_AUXILIARIES = (
    r"(?: (?:is|are|was|were|has|have|been|be|should|must|can|will|needs?|to|gets?|now|also|then|safely|simply"
    r"|therefore)){0,5}"
)
_DELETE = r"(?:delet(?:e[sd]?|ing)|remov(?:e[sd]?|ing)|drop(?:s|ped|ping)?|g[eo]t rid of|rm)"
_RENAME = r"(?:renam(?:e[sd]?|ing)|mov(?:e[sd]?|ing)|mv)"
_DESTINATION = r"(?:to|as|into|under|→|- >)(?: the)? [FP]"
_CLAUSE_START = r"(?:^|[,:;(–—-] |\b(?:and|so|then|also|now|finally) |^\d+ [.)] )"
_SUBJECT = rf"{_CLAUSE_START}(?:the )?(?:old )?(?:file )?({_FILES}){_NOUN}"
_OBSOLETE = (
    r"(?:is|are) (?:now )?(?:(?:no longer|not) (?:needed|used|required|necessary|imported)"
    r"|unused|obsolete|redundant|dead code|empty)"
)
_DELETIONS = [
    re.compile(pattern)
    for pattern in (
        rf"\b{_DELETE}{_MODIFIERS}(?: :)? ({_FILES}){_NOUN}{_CLAUSE_END}",
        rf"{_SUBJECT}(?: [:(–—-])?{_AUXILIARIES} (?:deleted?|removed?|dropped){_CLAUSE_END}",
        rf"{_SUBJECT} {_OBSOLETE}[^FP]{{0,60}}? (?:{_DELETE} (?:it|them)|(?:be|been|was) (?:deleted|removed))"
        + _CLAUSE_END,
        rf"{_SUBJECT} [:(–—-] {_DELETE} (?:this|the) file{_CLAUSE_END}",
    )
]
_RENAMES = [
    re.compile(pattern)
    for pattern in (
        rf"\b{_RENAME}(?:{_MODIFIERS}(?: :)?|(?: the file)? from) (F){_NOUN} {_DESTINATION}",
        r"\bmv (F) [FP]",
        rf"{_SUBJECT}(?: [:(–—-])?{_AUXILIARIES} (?:renamed|moved) {_DESTINATION}",
        rf"{_SUBJECT} (?:→|- >) [FP] \( (?:renamed?|moved?) \)",
    )
]
_LIST_TITLE = re.compile(
    r"(?:files? (?:to )?)?(?:deleted?|removed?)(?: (?:these|the following))?(?: files?)?"
)
_DELETION_CAPTION = re.compile(
    r"(?i)\W*(?:(?:delete|remove) (?:this|the)(?: entire| whole)? file\b(?!')"
    r"|(?:(?:this )?file (?:\w+ ){0,3})?(?:deleted|removed)\W*$)"
)
_PRONOUN_SENTENCE = re.compile(
    r"(?i)[.;] +(?=(?:\w+ ){0,3}(?:(?:delete|remove)d? (?:it|them)|be (?:deleted|removed))\b)"
)
_HYPOTHETICAL = re.compile(
    r"\b(?:could|might|may|would|consider\w*|if|unless|when|whenever|whether|later|eventually|future|follow-up"
    r"|optional\w*|previous\w*|earlier|already|tried|reproduce|recreated|regenerated)\b|\?"
)
_NEGATION = re.compile(r"\b(?:not|never|cannot|without|instead of|rather than|no need|avoid\w*)\b|n ['’] t\b")
_CLAUSE_BOUNDARY = re.compile(r" (?:,|so|but) ")
_THIRD_PARTY = re.compile(r"\b(?:deletes|removes|drops|renames|moves)\b")
_DESCRIBES_PATCH = re.compile(
    r"^\W*(?:(?:this|the|my)(?: (?:patch|change|diff|commit|fix|pr))? )?(?:also )?\w+s\b"
)
_VERB = re.compile(rf"{_DELETE}|{_RENAME}")
_VERB_PHRASE_START = re.compile(r"[,:;–—-] |\( (?!\))|\b(?:and|so|but|then|by) ")
_AUTHOR_OR_READER = re.compile(
    r"(?:(?:\W|\d+|i|we|you|let|this|the|my|patch|change|diff|commit|fix|pr|s|m|ve|ll|re|am|are|have|will|can|should"
    r"|must|need|to|go|ahead|make|be|sure|remember|feel|free|please|also|now|just|first|next|\w+ly|run|git) )*"
)
"""The words that may precede a verb whose subject is the reply's author, its reader or the patch."""


class _Operation(NamedTuple):
    path: str
    is_rename: bool
    line: bytes


class ProseOperations:
    """Collects the deletions and renames that prose states, to compare them with the reply's edits."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._operations: list[_Operation] = []
        self._is_in_deletion_list = False
        self._previous_line = b""

    def read_line(self, line: bytes) -> None:
        text = line[:_MAX_LINE_BYTES].decode(errors="replace")
        previous_line, self._previous_line = self._previous_line, line
        if self._is_in_deletion_list and (bullet := _BULLET.match(text)):
            text = f"delete {text[bullet.end() :]}"
        elif _KEYWORD.search(line[:_MAX_LINE_BYTES]):
            self._is_in_deletion_list = bool(_LIST_TITLE.fullmatch(text.strip(" #*:\r\n").lower()))
            is_caption = _DELETION_CAPTION.match(text) and not text.rstrip("*\r\n ").endswith(":")
            if is_caption and (path := names.in_heading(previous_line, self._tree)):
                text = f"delete `{path}`"
        else:
            self._is_in_deletion_list = False
            return
        for sentence in _SENTENCE_END.split(_PRONOUN_SENTENCE.sub(", ", text)):
            self._operations += (_Operation(path, kind, line) for path, kind in self._parse(sentence))

    def check_against(self, edits: list[Edit]) -> None:
        """Raise Rejected unless `edits` carry out each operation."""
        if not self._operations:
            return
        removed = {e.source for e in edits if e.source and e.source != e.target and not e.is_copy}
        # "Delete x.py and start over", above its new content, is a rewrite.
        edited = {e.target for e in edits if e.target and (e.hunks or (e.content or b"").strip())}
        for path, is_rename, line in dict.fromkeys(self._operations):
            files = [path] if path in self._tree.files else self._list_directory(path)
            for file in files:
                if file not in removed and (is_rename or file not in edited):
                    raise _create_error(file, is_rename, line)

    def _list_directory(self, directory: str) -> list[str]:
        return [path for path in self._tree.files if path.startswith(f"{directory}/")]

    def _parse(self, sentence: str) -> Iterator[tuple[str, bool]]:
        """Yield each path that `sentence` deletes or renames, and whether it renames it."""
        tokens, paths = [], []
        for token in re.findall(rf"{_WORD.pattern}|[^\s*#`\"]", sentence):
            word = token.strip("`")
            if path := self._resolve_path(token, sentence):
                paths.append(path)
            is_other_path = "/" in word or re.search(r"\w\.[a-z]{1,5}$", word)
            tokens.append("F" if path else "P" if is_other_path else word.lower())
        # Only lists keep their commas attached, which separates them from the end of a clause.
        text = re.sub(r"F ,(?= (?:and )?(?:the )?F)", "F,", " ".join(tokens).replace("' F '", "F"))
        if not paths or _HYPOTHETICAL.search(text):
            return
        # "make clean removes F" describes a program, and "This patch removes F" describes the reply.
        if _THIRD_PARTY.search(text) and not _DESCRIBES_PATCH.match(text):
            return
        for is_rename, patterns in ((False, _DELETIONS), (True, _RENAMES)):
            for match in (match for pattern in patterns for match in pattern.finditer(text)):
                if _NEGATION.search(_CLAUSE_BOUNDARY.split(text[: match.start()])[-1]):
                    continue
                if _VERB.match(match[0]) and _has_other_subject(text, match):
                    continue
                first = text.count("F", 0, match.start(1))
                yield from ((path, is_rename) for path in paths[first : first + match[1].count("F")])

    def _resolve_path(self, token: str, sentence: str) -> str | None:
        """Return the file or directory that `token` names. An ordinary word needs backticks to name one."""
        path = token.strip("`").removeprefix("./")
        if not (token.startswith("`") or "." in path or "/" in path or path[:1].isupper()):
            return None
        if path in self._tree.files:
            return path
        if path.rstrip("/") in self._tree.folders:
            is_directory = "/" in path or re.search(r"\b(?:directory|folder|rm)\b", sentence)
            return path.rstrip("/") if is_directory else None
        matches = self._paths_by_name.get(path, []) if "." in path else []
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._tree.files:
            paths.setdefault(path.rpartition("/")[2], []).append(path)
        return paths


def _has_other_subject(text: str, match: re.Match[str]) -> bool:
    """Whether the verb at the start of `match` describes a program or a consequence, and not the reply."""
    prefix = text[: match.start()]
    if not prefix and match[0].partition(" ")[0].endswith("ing"):  # "Removing F, as suggested, breaks it."
        return any(map(str.isalpha, text[match.end() :]))
    return not _AUTHOR_OR_READER.fullmatch(_VERB_PHRASE_START.split(prefix)[-1])


def _create_error(path: str, is_rename: bool, line: bytes) -> Rejected:
    verb = "rename" if is_rename else "delete"
    action = f"*** Update File: {path}\n*** Move to: NEW_PATH" if is_rename else f"*** Delete File: {path}"
    return Rejected(
        "malformed",
        f"the reply says to {verb} {path!r}, at {show(line)}, but no edit does so. To keep the file, omit that "
        f"sentence. To {verb} it, send a git diff that does, or add:\n*** Begin Patch\n{action}\n*** End Patch",
    )
