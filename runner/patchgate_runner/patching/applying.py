"""Applies a patch to a tree, all or nothing."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from patchgate.patch import MAX_PATCH_BYTES, Patch, WholeFile
from patchgate.tree import FILE, SYMLINK, Entry, Tree, digest_of, is_safe
from patchgate_runner.patching import excerpts, reply, splicing
from patchgate_runner.patching.binary import apply_binary, has_id
from patchgate_runner.patching.dividers import resolve_block
from patchgate_runner.patching.draft import Applied, Draft, Read
from patchgate_runner.patching.edits import BOM, UTF16, Edit, Rejected, split_lines
from patchgate_runner.patching.elision import check_not_elided, find_added_lines
from patchgate_runner.patching.locating import File
from patchgate_runner.patching.placing import Placed, cut_off, place
from patchgate_runner.patching.whole_files import without_label

_LONGEST_LINK = 4000
_MOST_SEQUELS = 50


def apply(tree: Tree, patch: Patch, read: Read) -> Applied:
    """`read` gives the content for a digest in `tree`. Raises Rejected."""
    if patch.too_large or patch.size > MAX_PATCH_BYTES:
        raise Rejected("too_large", f"the patch is larger than {MAX_PATCH_BYTES >> 20} MiB. Split it")
    draft = Draft(tree, read)
    if patch.files:
        commits = [list(map(_edit_of, patch.files))]
    elif patch.text.removeprefix(BOM).strip():
        commits = reply.parse(patch.text, tree, patch.target.removeprefix("./"), draft.repairs)
    else:
        raise Rejected("empty", "the patch is empty")
    for edits in commits:
        _Commit(draft).make(edits)
    return draft.finish()


def _edit_of(file: WholeFile) -> Edit:
    path = file.path.removeprefix("./")
    if file.content is None:
        return Edit(path, None, is_blind=True)
    return Edit(None, path, content=file.content, is_verbatim=True)


@dataclass(slots=True)
class _Pending:
    """Blocks for one file are all placed on the same version of it, which is how rivals come to light."""

    old: Entry
    file: File
    placed: list[Placed] = field(default_factory=list)
    growth: int = 0


class _Commit:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.pending: dict[str, _Pending] = {}
        self.hunks: dict[str, int] = {}
        """How many each path has had, so that a message can number them through the whole reply."""
        self.sequels: Counter[str] = Counter()
        self.written: set[str] = set()

    def make(self, edits: list[Edit]) -> None:
        draft = self.draft
        for path in (path for edit in edits for path in (edit.source, edit.target) if path is not None):
            if not is_safe(path):
                raise Rejected("unsafe_path", f"{path[:200]!r} isn't a path inside the repo and outside .git")
        # In git's diffs, renames and copies start from the files as they were before the commit.
        origins = {
            index: self.existing(edit.source, edit)
            for index, edit in enumerate(edits)
            if edit.source and edit.target and edit.source != edit.target
        }
        draft.changes.update(
            (edits[index].source or "", None) for index in origins if not edits[index].is_copy
        )
        last = {
            (edit.source, edit.old_id): index
            for index, edit in enumerate(edits)
            if edit.source == edit.target
        }
        for index, edit in enumerate(edits):
            if edit.content is None:
                sequel = max(last.get((edit.path, old_id), 0) for old_id in (edit.old_id, ""))
                self.edit(edit, origins.get(index), has_sequel=sequel > index)
        for path in list(self.pending):
            self.settle(path)
        final = {edit.path: edit for edit in edits if not edit.is_aside}
        for edit in edits:
            if edit.content is None or edit.is_aside:
                continue
            # A reply may begin by quoting the file as it is.
            quoted = edit.is_fenced and final[edit.path] is not edit and draft.tree.files.get(edit.path)
            if not quoted or quoted.digest != digest_of(edit.content):
                self.replace(edit, edit.content)
        asides: dict[str, list[bytes]] = {}
        for edit in edits:
            if edit.is_aside:
                asides.setdefault(edit.path, []).append(edit.content or b"")
        for path, blocks in asides.items():
            versions = draft.tree.files.get(path), draft.entry(path)
            old, new = (draft.content(entry) if entry else b"" for entry in versions)
            excerpts.check_only_quotes(path, old, new, b"".join(blocks))

    def existing(self, path: str, edit: Edit) -> Entry:
        if entry := self.draft.entry(path):
            return entry
        self.draft.check_folders(path)
        like = [other for other in self.draft.namesakes(path) if other != path]
        if self.is_already_removed(path, edit, like):
            done = f"moved to {edit.target!r}" if edit.target else "absent"
            raise Rejected("already_applied", f"{path!r} is already {done}")
        hint = f". It has {min(like)!r}" if like else ""
        raise Rejected("no_match", f"the patch changes {path!r}, but the repo has no such file{hint}")

    def is_already_removed(self, path: str, edit: Edit, namesakes: list[str]) -> bool:
        """Whether `path` is absent because `edit` was applied, rather than because the path is wrong."""
        if edit.is_copy or any(other.endswith(f"/{path}") and other != edit.target for other in namesakes):
            return False
        if edit.target is None:
            return True
        if edit.target == path or not (entry := self.draft.entry(edit.target)):
            return False
        target = File(edit.target, self.draft.content(entry), hide_bom=True)
        return all(target.find(hunk.new) for hunk in edit.hunks if hunk.new)

    def edit(self, edit: Edit, origin: Entry | None, has_sequel: bool) -> None:
        """`has_sequel` says that a later block was written against the same version of the file."""
        draft, path = self.draft, edit.path
        only_adds = [(hunk.start, hunk.old) for hunk in edit.hunks] == [(0, [])]
        if only_adds and edit.source == edit.target and not draft.entry(path):
            edit.source = None
            draft.repairs.append(f"{path!r} was created, though the diff doesn't say /dev/null")
        if path in self.pending and edit.source == edit.target and edit.hunks and not edit.mode:
            try:
                return self.place(edit)
            except Rejected:
                # It may build on the blocks before it, and then the file is read anew.
                self.sequels[path] += 1
                if self.sequels[path] > _MOST_SEQUELS:
                    problem = f"over {_MOST_SEQUELS} blocks for {path!r} build on one another"
                    raise Rejected("too_large", f"{problem}. Send their sum") from None
        self.settle(path)
        old = origin or (self.existing(edit.source, edit) if edit.source else None)
        mode = edit.mode or (old.mode if old else FILE)
        if old and (mode == SYMLINK) != (old.mode == SYMLINK):
            raise Rejected("malformed", f"a new mode can't turn {path!r} into a symlink or back")
        present = draft.entry(path) if edit.source != path else None
        self.rewrite(edit, old._replace(mode=mode) if old else draft.store(mode, b""), has_sequel)
        if edit.source == edit.target:
            return None
        self.settle(path)
        new = draft.entry(path)
        if present:
            code = "already_applied" if present == new else "no_match"
            raise Rejected(code, f"the patch creates {path!r}, which already exists")
        if edit.target is None:
            if new and new.size and not edit.is_blind:
                raise Rejected("no_match", f"the patch deletes {path!r} without removing all of its lines")
            draft.changes[path] = None
        elif mode == SYMLINK and not (new and new.size):
            raise Rejected("unsafe_path", f"the symlink {path!r} doesn't point to a path")
        return None

    def rewrite(self, edit: Edit, old: Entry, has_sequel: bool) -> None:
        draft, path = self.draft, edit.path
        draft.changes[path] = old
        self.written.add(path)
        if not (edit.binary or edit.hunks):
            return
        content = draft.content(old)
        if edit.binary:
            self.write(path, old.mode, apply_binary(edit, content, edit.binary, draft.room))
            return
        # A correct blob id shows that git wrote the hunks from a real file, so they need no heuristics.
        new = splicing.as_stated(content, edit.hunks) if edit.new_id else None
        if new is not None and has_id(new, edit.new_id) and not has_sequel:
            self.write(path, old.mode, new)
            return
        mentions_bom = any(
            line.startswith(BOM) for hunk in edit.hunks for line in (*hunk.old[:1], *hunk.new[:1])
        )
        self.pending[path] = _Pending(old, File(path, content, hide_bom=not mentions_bom))
        self.place(edit)
        if edit.hunks[-1].shortfall and has_id(content, edit.old_id):
            self.settle(path)
            if not has_id(draft.content(draft.entry(path) or old), edit.new_id):
                raise cut_off(f"hunk {self.hunks[path]} of {path!r}")

    def place(self, edit: Edit) -> None:
        pending, count = self.pending[edit.path], self.hunks.get(edit.path, 0)
        repairs: list[str] = []
        hunks = [resolve_block(edit.search_block, pending.file)] if edit.search_block else edit.hunks
        pending.placed += place(pending.file, hunks, count + 1, pending.growth, repairs)
        pending.growth += sum(len(hunk.new) - len(hunk.old) for hunk in hunks)
        self.hunks[edit.path] = count + len(hunks)
        self.draft.repairs += repairs

    def settle(self, path: str) -> None:
        if pending := self.pending.pop(path, None):
            new = splicing.splice(pending.file, pending.placed, self.draft.repairs)
            added = (line for item in pending.placed for line in item.hunk.added)
            check_not_elided(path, self.draft.content(pending.old), new, added)
            self.write(path, pending.old.mode, new)

    def replace(self, edit: Edit, content: bytes) -> None:
        draft, path = self.draft, edit.path
        old = draft.entry(path)
        if old and old.mode == SYMLINK:
            raise Rejected("unsafe_path", f"{path!r} is a symlink. Write to the file that it points to")
        before = draft.content(old) if old else b""
        if edit.is_fenced and (unlabelled := without_label(content, path, before, draft.tree)) != content:
            content = unlabelled
            draft.repairs.append(f"the comment that names {path!r} was left out of it")
        if before and not edit.is_verbatim and content.startswith(UTF16) and not before.startswith(UTF16):
            raise Rejected("malformed", f"the patch is in UTF-16, and {path!r} isn't. Save it as UTF-8")
        new = content if edit.is_verbatim else splicing.in_style_of(before, content)
        if path in self.written and new != before:
            if path in self.hunks and not edit.is_called_whole and excerpts.is_part_of(before, content):
                return
            raise Rejected(
                "ambiguous", f"the patch has rival versions of {path!r}. Send only the one to apply"
            )
        if not (old or edit.is_verbatim):
            self.check_not_misplaced(path, new)
            draft.repairs.append(f"{path!r} isn't in the repo, so it was created")
        if edit.is_fenced:
            excerpts.check_holds_no_edit(path, before, new)
        if not edit.is_verbatim:
            excerpts.check_starts_whole(path, before, new)
        if new != content:
            draft.repairs.append(f"{path!r} keeps its own line ends and byte order mark")
        check_not_elided(path, before, new, find_added_lines(before, new))
        if edit.is_fenced and not edit.is_called_whole:
            excerpts.check_is_all(path, before, new, edit.is_far)
            if edit.is_addition:
                excerpts.check_keeps_most(path, before, new)
        self.written.add(path)
        self.write(path, old.mode if old else FILE, new)

    def check_not_misplaced(self, path: str, content: bytes) -> None:
        """A new 'x.py' that is mostly 'src/x.py' would leave the real file untouched, and its tests green."""
        lines = set(map(bytes.strip, split_lines(content))) - {b""}
        for other in self.draft.namesakes(path)[:20]:
            if other.endswith(f"/{path}") and (entry := self.draft.entry(other)):
                shared = lines.intersection(map(bytes.strip, split_lines(self.draft.content(entry))))
                if shared and 2 * len(shared) >= len(lines):
                    problem = f"the repo has no {path!r}, and the text is much like {other!r}"
                    raise Rejected(
                        "ambiguous", f"{problem}. Give the whole path, or create the file with a diff"
                    )

    def write(self, path: str, mode: str, content: bytes) -> None:
        if mode == SYMLINK and (b"\0" in content or len(content) > _LONGEST_LINK):
            raise Rejected("unsafe_path", f"the symlink {path!r} doesn't point to a path")
        self.draft.changes[path] = self.draft.store(mode, content)
