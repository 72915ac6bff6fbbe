"""Notices real code that a model has replaced with a remark such as '# ... rest unchanged'."""

from __future__ import annotations

import io
import re
import tokenize
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from patchgate_runner.patching.edits import Rejected, map_lines, show, split_lines
from patchgate_runner.patching.matching import find_differences
from patchgate_runner.patching.whole_files import PROSE_SUFFIXES

_LONGEST = 160
_COMMENT = re.compile(r"(?:(?:\.\.\.|pass)\s+)?(#+|//+|\{?/\*+|<!--|--|;+|%+|\*(?= ))?(.*)")
_ELLIPSIS = re.compile(r"^\W*(?:\.\.\.|…)|(?:\.\.\.|…)\W*$")
_WORDS = r"(?: [\w.()`',/-]+){0,6}"
_CODE = r"(?:code|file|functions?|methods?|class(?:es)?|module|implementation|imports|tests|logic|contents?|lines)"
_KEPT = (
    r"(?:unchanged|unmodified|omitted|(?:remains?|stays?|is|are) (?:the same|as is)|(?:same )?as (?:before|is)"
    r"|(?:goes |go )?here)(?: for brevity| here| below| above)?"
)
_BESIDE_ELLIPSIS = re.compile(
    rf"|snip|(?:the |keep |your )?(?:rest|remainder|same|unchanged)\b.*|(?:.* )?{_KEPT}(?<!here)"
    rf"|(?:the |keep |your |all )?(?:existing|remaining|other|previous|original|more){_WORDS}"
)
_ALONE = re.compile(
    rf"(?:the )?(?:rest|remainder)(?: of{_WORDS})? {_KEPT}|(?:the )?rest of (?:the |your )?{_CODE}"
    rf"|(?:keep |your |all |the )*(?:existing|remaining|other|previous|original)(?: \w+)? {_CODE} {_KEPT}"
    rf"|keep (?:the )?existing {_CODE}|(?:{_CODE} |everything else )?(?:remains? )?(?:unchanged|same as before)"
    rf"|(?:\w+ ){{0,4}}omitted for brevity"
    rf"|(?:existing|remaining|other) {_CODE}|no changes?(?: needed| required)?(?: here| below| above| to \S+)?"
    r"|(?:[\w.`,]+ ){1,3}(?:unchanged|unmodified|(?:remains?|stays?) (?:the same|as is))"
)
_NEAR = 2
_DOTS = r"(?:\.{3,}|…|\. \. \.)"
_PYTHON_PLACEHOLDER = re.compile(
    rf"""(?:^|[:=]|^return)\s*[(\[{{<"']{{0,3}} *(?:{_DOTS}|Ellipsis) *[)\]}}>"']{{0,3}}[,;]?\s*(?:#|$)""".encode()
)
_BARE_PLACEHOLDER = re.compile(
    rf"(?:{_DOTS}|\({_DOTS}\)|\[{_DOTS}\]|<{_DOTS}>|.*\{{ *(?:{_DOTS}|/\* *{_DOTS} *\*/) *\}})[,;]?"
)
# In these languages a bare ellipsis isn't a statement or a value, so no parser is needed to recognize one.
_CODE_SUFFIX = re.compile(
    r"\.(?:[cm]?[jt]sx?|go|rs|java|kts?|scala|swift|c|cc|cpp|h|hpp|cs|rb|php|sh|sql|s?css|json|toml)$"
)


def find_added_lines(old: bytes, new: bytes) -> Iterator[bytes]:
    old_lines, new_lines = (map_lines(bytes.strip, split_lines(content)) for content in (old, new))
    for _, added in find_differences(old_lines, new_lines):
        yield from new_lines[added.start : added.stop]


def check_not_elided(path: str, old: bytes, new: bytes, added: Iterable[bytes]) -> None:
    """`added` holds at least the lines that are new."""
    if not old:
        return
    added_lines = {line.strip() for line in added}
    _check_remarks(path, old, new, added_lines)
    if path.endswith(".py") and any(_PYTHON_PLACEHOLDER.search(line[-_LONGEST:]) for line in added_lines):
        # Imported here because most patches never need the grammar.
        from patchgate_runner.patching.python_placeholders import find_placeholder_line

        if (index := find_placeholder_line(old, new)) is not None:
            advice = ". If that code is meant to go, write `pass` instead"
            raise _create_error(path, index, split_lines(new)[index].strip(), advice)


def _create_error(path: str, index: int, line: bytes, advice: str = "") -> Rejected:
    return Rejected(
        "elided",
        f"line {index + 1} of the new {path!r}, {show(line)}, stands in for code that the patch removes. "
        f"Write that code out, or send a diff that leaves it alone{advice}",
    )


def _check_remarks(path: str, old: bytes, new: bytes, added_lines: set[bytes]) -> None:
    is_prose = path.lower().endswith(PROSE_SUFFIXES)
    remarks = {line for line in added_lines if _is_remark(line, is_prose)}
    if _CODE_SUFFIX.search(path):
        remarks.update(filter(_is_bare_placeholder, added_lines))
    if not remarks:
        return
    before, after = (map_lines(bytes.strip, split_lines(content)) for content in (old, new))
    gone, fresh = Counter(before) - Counter(after), Counter(after) - Counter(before)
    quoted = _quoted_lines(path, new)
    changes = find_differences(before, after)
    lost = [
        sum(line in gone and _is_code(line, is_prose) for line in before[r.start : r.stop])
        for r, _ in changes
    ]
    for index, (_, inserted) in enumerate(changes):
        # Blank lines that both sides share can part a remark from the code that it stands for.
        count = sum(
            lost[other]
            for other in range(max(0, index - 1), min(len(changes), index + 2))
            if max(changes[other][1].start - inserted.stop, inserted.start - changes[other][1].stop) <= _NEAR
            and (other == index or not changes[other][1])
        )
        written = sum(_is_code(after[at], is_prose) and after[at] not in remarks for at in inserted)
        for at in inserted if count > written else ():
            if (
                after[at] in remarks
                and after[at] in fresh
                and at not in quoted
                and not _is_in_comment(after, at)
            ):
                raise _create_error(path, at, after[at])


def _is_bare_placeholder(line: bytes) -> bool:
    comment_mark, text = _parts(line)
    return len(line) <= _LONGEST and not comment_mark and bool(_BARE_PLACEHOLDER.fullmatch(text))


def _is_in_comment(lines: list[bytes], at: int) -> bool:
    """People write bare dots in a longer comment's example."""
    mark, text = _parts(lines[at])
    around = lines[max(0, at - 1) : at + 2]
    is_bare_comment = bool(mark) and not text.strip(" .…[]")
    return is_bare_comment and len(around) == 3 and all(_parts(line)[0] == mark for line in around)


def _parts(line: bytes) -> tuple[str, str]:
    """The comment's mark, if it has one, and its text."""
    match = _COMMENT.match(line[:_LONGEST].strip().decode(errors="replace"))
    return (match[1] or "", match[2]) if match else ("", "")


def _is_code(line: bytes, is_prose: bool) -> bool:
    return bool(line) and (is_prose or not _parts(line)[0])


def _is_remark(line: bytes, is_prose: bool) -> bool:
    mark, text = _parts(line)
    if len(line) > _LONGEST or (is_prose and mark not in ("", "<!--")):
        return False
    is_bracketed = is_prose and text.startswith(("[", "("))
    has_ellipsis = bool(_ELLIPSIS.search(text))
    if not (mark or is_bracketed or (has_ellipsis and text.lstrip("[(").startswith(("... ", "… ")))):
        return False
    words = " ".join(re.sub(r"\.\.\.|…|[()\[\]]", " ", text).strip(" .*/->}:").lower().split())
    return bool(
        _ALONE.fullmatch(words) or (has_ellipsis and (mark or words) and _BESIDE_ELLIPSIS.fullmatch(words))
    )


def _quoted_lines(path: str, content: bytes) -> set[int]:
    """The lines, from 0, that start inside a string."""
    quoted: set[int] = set()
    if path.endswith((".py", ".pyi")):
        lines = io.StringIO(content.decode(errors="replace"))
        with suppress(tokenize.TokenError, SyntaxError, ValueError):
            for token in tokenize.generate_tokens(lines.readline):
                quoted.update(range(token.start[0], token.end[0]))
    elif not path.lower().endswith(PROSE_SUFFIXES):
        quotes = 0
        for at, line in enumerate(split_lines(content)):
            if quotes % 2:
                quoted.add(at)
            quotes += line.count(b"`") + line.count(b'"""')
    return quoted
