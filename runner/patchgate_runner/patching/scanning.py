"""Walks through a reply, and hands each block to the reader of its form."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from patchgate_runner.patching import envelope, margins, names, search_replace, unified, whole_files
from patchgate_runner.patching.cache_paths import drop_stub, parse_stub
from patchgate_runner.patching.cursor import BEGIN_PATCH, FENCE, MAIL, SEARCH, Cursor, closes
from patchgate_runner.patching.edits import Edit, Rejected, show
from patchgate_runner.patching.hunks import is_headless, read_hunks
from patchgate_runner.patching.prose_operations import ProseOperations

_ALTERNATIVE = re.compile(
    rb"(?i)\W{0,8}(?:alternatively\b|(?:option|alternative|approach) (?:2|b|two)\b|alternative\W*$"
    rb"|or(?:[,:]| instead| if you)|(?:another|an alternative) (?:option|way|approach|fix)\b)"
)
_RETRACTION = re.compile(
    rb"(?i)^\W{0,8}(?:wait\b.*\b(?:wrong|incorrect|mistake)|optional(?:ly\b|\W*:)|do this\W*$"
    rb"|if you(?: would|'d)? (?:prefer|rather))"
    rb"|\b(?:(?:ignore|disregard|scratch) (?:that[.,;]|the above|(?:the|my) previous)|I made a mistake"
    rb"|(?:use|do|try|apply) this(?: \w+)? instead|the (?:correct|corrected|revised) (?:fix|patch|diff)\b)"
    rb"|(?<!`)</think(?:ing)?>|<\|channel\|>final"
)
_ADDITION = re.compile(rb"(?i)\b(?:add|append|insert) (?:this|these|the following)\b[^.]*:\W*$")
_LEFT_OUT = re.compile(rb"Binary files .* differ\r?$|Only in \S+: \S+\r?$")
_STRAY = re.compile(
    rb"@@ -\d|@@ @@|@@@ |GIT binary patch|\*\*\* (?:Add|Update|Delete) File:|[ \t]+<{7} SEARCH|<{5,9} ?S"
    rb"|<file (?:path|name)=|<write_to_file>"
)
_COMMIT_HEADER = re.compile(rb"commit [0-9a-f]{40,64}\b")
_COMMIT_METADATA = re.compile(rb"(?:Merge|Author|Commit|Date|Notes)\w*:| {4}|\s*$")
_MARKERS = (b"diff --git ", b"--- a/", b"<<<<<<< SEARCH", b"*** Begin Patch")
_THOUGHTS = re.compile(rb"\s*([<\[])((?:think|thinking|reasoning)>|THINK\])")
_HERE_DOCUMENT = re.compile(rb"""<<-? ?['"]?(\w+)['"]?""")
_WRITES_FILE = re.compile(rb"(?:\$ )?(?:cat (?:<<\S+ )?>>? ?[\w.]|sed -i)")
_MOVES_FILE = re.compile(rb"(?:\$ )?(?:git )?(?:rm|mv) (?:-\w+ )?(\S+)")
_INSTRUCTION = re.compile(
    rb"(?i)(?:^|[,:.] |\b(?:then|also|and|now|to|should|finally) )\W{0,8}"
    rb"(?:add|append|insert|create|change|replace|update|modify|edit|put|save)\b"
)


class Scanner:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.has_thought = False
        self.begin()

    def begin(self) -> None:
        self.found: list[list[Edit]] = [[]]
        self.heading = b""
        """The last line of prose, if no block has come since."""
        self.lead_in = b""
        """The line of prose before `heading`."""
        self.mentioned: set[str] = set()
        """The repo's files that prose has named since the last edit."""
        self.section = ""
        """The path in the last title, if no edit has come since."""
        self.under_title: dict[str, list[Edit]] = {}
        self.asides: list[Edit] = []
        self.listed: set[tuple[str, int, bytes]] = set()
        """The lines of the hunks so far, but for those of `unlisted`: few replies need them."""
        self.unlisted: list[Edit] = []
        self.alternative = b""
        self.prose_operations = ProseOperations(self.cursor.tree)
        self.in_message = False
        self.unnamed: list[tuple[bytes, Edit]] = []
        """Blocks that may be the target's content, each with its language."""

    def commits(self) -> list[list[Edit]]:
        cursor = self.cursor
        while cursor.peek():
            self.step()
        if cursor.fence and any(self.found):
            raise cursor.malformed("a code block is never closed. Was it cut off?")
        if any(self.found):
            self.check_ending()
        self.take_titled()
        if any(self.found):
            self.found[-1] += self.asides
        if self.unnamed and not any(self.found):
            blocks = [edit for language, edit in self.unnamed if language not in whole_files.TERMINAL]
            blocks = blocks or [edit for _, edit in self.unnamed]
            if len(blocks) > 1:
                raise Rejected("ambiguous", f"{len(blocks)} code blocks could be {cursor.target!r}. Send one")
            cursor.repairs.append(f"{cursor.target!r} was taken from a code block")
            self.found = [blocks]
        edits = [edit for commit in self.found for edit in commit if not edit.is_aside]
        # With a target and no edits, the text is the file's content rather than prose.
        if edits or not cursor.target:
            self.prose_operations.check_against(edits)
        if cursor.has_dropped_stub and not edits:
            raise Rejected("empty", "the patch only changes cache files, and omits their content")
        return [commit for commit in self.found if commit]

    def check_ending(self) -> None:
        cursor, last = self.cursor, self.heading.strip()
        path = last.startswith((b"#", b"**")) and names.in_heading(last, cursor.tree)
        is_marker = len(last) > 3 and last.strip(b"-") and any(mark.startswith(last) for mark in _MARKERS)
        if is_marker or (path and all(edit.path != path for edit in self.found[-1])):
            raise cursor.malformed(f"nothing follows {show(last)}. Was it cut off?")

    def take_titled(self) -> None:
        """The only block under a file's title is that file, even with prose between them."""
        edited = {edit.path for edit in self.found[-1]}
        for path, blocks in self.under_title.items():
            if path in edited:
                self.asides += (replace(block, is_aside=True) for block in blocks)
            elif len(blocks) == 1:
                self.found[-1].append(replace(blocks[0], is_far=True))
            else:
                raise Rejected(
                    "ambiguous", f"{len(blocks)} code blocks could be {path!r}. Send one, or a diff"
                )

    def skip_thoughts(self, tag: re.Match[bytes]) -> None:
        """A reasoning model's drafts are not its answer."""
        cursor = self.cursor
        while (end := b"%s/%s" % (tag[1], tag[2])) not in cursor.peek():
            if not cursor.take():
                raise cursor.malformed(f"the reply ends inside {tag[0].strip().decode()}. Was it cut off?")
        cursor.lines[cursor.at] = cursor.peek().partition(end)[2] or b"\n"
        self.has_thought = True

    def step(self) -> None:
        cursor, line = self.cursor, self.cursor.peek()
        if MAIL.match(line):
            self.found.append([])
            self.in_message = True
            cursor.at += 1
        elif _COMMIT_HEADER.match(line):
            # `git show` indents the commit message, which may quote code or another diff.
            cursor.at += 1
            while cursor.peek() and _COMMIT_METADATA.match(cursor.peek()):
                cursor.at += 1
        elif line.startswith(b"diff --git "):
            self.in_message = False
            if edit := unified.read_git(cursor):
                self.add(edit)
        elif cursor.has_names(cursor.at):
            self.add(unified.read_plain(cursor))
        elif self.in_message:
            cursor.at += 1
        elif not (cursor.fence or self.has_thought or self.found[-1]) and (tag := _THOUGHTS.match(line)):
            self.skip_thoughts(tag)
        elif BEGIN_PATCH.match(line):
            self.add(*envelope.read_envelope(cursor))
        elif SEARCH.match(line):
            self.add(search_replace.read_block(cursor, self.path("a line above it with the path")))
        elif cursor.starts_edit(cursor.at):
            path = self.path("'---' and '+++' lines")
            self.add(Edit(path, path, hunks=read_hunks(cursor, path, is_git=False)))
        elif _LEFT_OUT.match(line):
            drop_stub(cursor, parse_stub(line, cursor.tree))
        elif not cursor.fence and not FENCE.match(line) and margins.unindent(cursor):
            pass
        elif _STRAY.match(line) or search_replace.REPLACE.match(line):
            raise cursor.malformed("this is part of an edit whose start is missing or misshapen")
        elif closes(cursor.fence, line):
            cursor.fence, self.heading = b"", b""
            cursor.at += 1
        elif not cursor.fence and (fence := FENCE.match(line)):
            self.block(len(fence[1]), fence[2], fence[3].strip())
        elif not cursor.fence and (words := margins.free_fence(cursor)):
            self.prose(words)
        elif not cursor.fence and line.strip() == b"</think>":
            # Some chat templates write the opening tag themselves, so the reply lacks it.
            self.begin()
            cursor.at += 1
        elif self.is_edit_command(line):
            raise cursor.malformed("commands aren't run. Send this change as a diff")
        elif not cursor.take().isspace():
            self.prose(line)

    def is_edit_command(self, line: bytes) -> bool:
        if moves := _MOVES_FILE.match(line):
            return bool(names.in_sentence(moves[1], self.cursor.tree))
        return bool(_WRITES_FILE.match(line)) and not self.cursor.starts_edit(self.cursor.at + 1)

    def prose(self, line: bytes) -> None:
        cursor = self.cursor
        self.lead_in, self.heading = self.heading, line
        if word := _HERE_DOCUMENT.search(line[:400]):
            cursor.terminator = word[1]
        if not cursor.fence:
            self.prose_operations.read_line(line)
            self.mentioned |= names.in_sentence(line, cursor.tree)
            if line.startswith((b"#", b"**")):
                self.section = names.in_heading(line, cursor.tree) or ""
            if self.found[-1] and (_ALTERNATIVE.match(line) or _RETRACTION.search(line[-400:])):
                self.alternative = line

    def add(self, *edits: Edit) -> None:
        if self.alternative:
            problem = f"the reply offers rival changes, at {show(self.alternative)}"
            raise Rejected("ambiguous", f"{problem}. Send only the one to apply")
        self.found[-1] += edits
        self.unlisted += edits
        self.heading, self.mentioned, self.section, self.in_message = b"", set(), "", False

    def path(self, needed: str) -> str:
        """The file for an edit that doesn't name one itself."""
        cursor = self.cursor
        if path := names.in_heading(self.heading, cursor.tree) or cursor.target:
            return path
        paths = self.mentioned | {edit.path for edit in self.found[-1][-1:]}
        if len(named := names.in_sentence(self.heading, cursor.tree)) == 1:
            paths = named
        if len(paths) != 1:
            raise cursor.malformed(
                f"nothing says which file this is for. It needs {needed}, or --patch-target"
            )
        return paths.pop()

    def block(self, indent: int, fence: bytes, info: bytes) -> None:
        cursor = self.cursor
        if indent:
            margins.unindent_block(cursor, indent, fence)
        first = cursor.skip_blank(cursor.at + 1)
        path = whole_files.path_of_block(cursor, info, self.heading)
        language = re.split(rb"[ :]", info.lower())[0]
        is_diff = language in (b"diff", b"patch", b"udiff") or self.is_marked(first, fence, path)
        if is_diff or cursor.starts_edit(first) or cursor.starts_edit(cursor.skip_blank(first + 1)):
            if path and not path.endswith((".diff", ".patch")):
                self.heading = path.encode()
            repair = "the edits were taken out of code fences"
            cursor.repairs += [repair] * (not self.found[-1])
            cursor.fence, cursor.at = fence, first
            if is_diff:
                self.headless()
        elif path and whole_files.suits(path, language, cursor.tree):
            self.add(self.whole(path, fence))
        elif cursor.target:
            self.unnamed.append((language, self.whole(cursor.target, fence)))
            self.heading = b""
        elif language in whole_files.TERMINAL or self.quotes_edit(fence):
            cursor.fence, cursor.at = fence, first
        elif _INSTRUCTION.search(self.heading[:400]) and (
            path := names.in_instruction(self.heading, cursor.tree)
        ):
            self.asides.append(replace(self.whole(path, fence), is_aside=True))
            self.heading = b""
        elif self.section and whole_files.suits(self.section, language, cursor.tree):
            self.under_title.setdefault(self.section, []).append(self.whole(self.section, fence))
            self.heading = b""
        else:
            cursor.fence, cursor.at = fence, first

    def whole(self, path: str, fence: bytes) -> Edit:
        content = whole_files.read_content(self.cursor, fence, path)
        is_called_whole = whole_files.is_called_whole(self.heading)
        is_addition = bool(self.heading and _ADDITION.search(self.lead_in[-400:]))
        return Edit(
            None,
            path,
            content=content,
            is_fenced=True,
            is_called_whole=is_called_whole,
            is_addition=is_addition,
        )

    def is_marked(self, index: int, fence: bytes, path: str | None) -> bool:
        """Whether a block for a source file is a diff's body, though its fence doesn't say so."""
        cursor, marks = self.cursor, set()
        if not path or path not in cursor.tree.files or path.endswith(whole_files.PROSE_SUFFIXES):
            return False
        while (mark := cursor.line(index)[:1]) in (b" ", b"+", b"-", b"\n"):
            marks.add(mark)
            index += 1
        return marks >= {b"+", b"-"} and closes(fence, cursor.line(index))

    def quotes_edit(self, fence: bytes) -> bool:
        cursor, index = self.cursor, self.cursor.at + 1
        while cursor.line(index) and not closes(fence, cursor.line(index)):
            if cursor.starts_edit(index):
                return True
            index += 1
        return False

    def headless(self) -> None:
        """Changes with no headers at all. They often only show again a part of the edit before them."""
        cursor = self.cursor
        if not cursor.peek().startswith((b"+", b"-", b" ")) and names.in_heading(cursor.peek(), cursor.tree):
            self.heading = cursor.take()
        if cursor.starts_edit(start := cursor.at) or not is_headless(cursor, start):
            return
        needed = "'---', '+++' and '@@' lines"
        is_named = cursor.target or self.mentioned or names.in_heading(self.heading, cursor.tree)
        path = self.path(needed)
        edit = Edit(path, path, hunks=read_hunks(cursor, path, is_git=False))
        while self.unlisted:
            self.listed.update(_marked_lines(self.unlisted.pop()))
        if self.listed.issuperset(_marked_lines(edit)):
            return
        if not is_named:
            cursor.at = start
            raise cursor.malformed(f"this diff needs {needed} above its changes")
        self.add(edit)


def _marked_lines(edit: Edit) -> Iterator[tuple[str, int, bytes]]:
    for hunk in edit.hunks:
        yield from ((edit.path, mark, line) for mark, line in zip(hunk.marks, hunk.lines, strict=True))
