"""Parses shell scripts with tree-sitter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import tree_sitter
import tree_sitter_bash

UNKNOWN = "${}"
"""Stands for the result of a command substitution within a word."""

_LANGUAGE = tree_sitter.Language(tree_sitter_bash.language())
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_VERBATIM = ("string", "raw_string", "heredoc_body", "concatenation")


@dataclass(frozen=True, slots=True)
class ShellCommand:
    words: tuple[str, ...]
    """The program and its arguments, without quotes. Variables and globs are not expanded."""
    is_captured: bool
    """Whether standard output goes to a pipe, a file or a substitution."""


@dataclass(slots=True)
class ShellScript:
    commands: list[ShellCommand] = field(default_factory=list)
    variables: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """Every value that an assignment or a `for` loop gives to each variable."""
    redirected_paths: list[str] = field(default_factory=list)


def parse_shell(text: str) -> ShellScript:
    """Recovers from syntax errors, since a missed command would leave its script unprotected."""
    script = ShellScript()
    text = text.replace("\r\n", "\n")
    root = _parse(text.encode(errors="replace"))
    _collect_commands(root, script)
    if root.has_error:
        for line in text.replace("\\\n", " ").splitlines():
            _collect_commands(_parse(line.encode(errors="replace")), script)
    return script


def differs_only_in_comments(old: bytes, new: bytes) -> bool:
    """Also ignores blank lines and indentation. False if either script has a syntax error."""
    if (b"\r" in old) != (b"\r" in new):  # a shell reads a carriage return as part of a word
        return False
    old_root, new_root = _parse(old), _parse(new)
    if old_root.has_error or new_root.has_error:
        return False
    return list(_list_tokens(old_root, old)) == list(_list_tokens(new_root, new))


def _parse(source: bytes) -> tree_sitter.Node:
    return tree_sitter.Parser(_LANGUAGE).parse(source).root_node


def _list_tokens(root: tree_sitter.Node, source: bytes) -> Iterator[tuple[int, str, bytes]]:
    stack = [(root, 0)]
    previous_end = 0
    while stack:
        node, depth = stack.pop()
        if node.child_count and node.type not in _VERBATIM:
            yield depth, node.type, b""
            stack += [(child, depth + 1) for child in reversed(node.children)]
            continue
        gap, text = source[previous_end : node.start_byte], source[node.start_byte : node.end_byte]
        previous_end = node.end_byte
        is_shebang = node.start_byte == 0 and text.startswith(b"#!")
        # A comment or a blank line ends a continued command, and `#` within a word starts no comment.
        is_attached = not gap and node.start_byte > 0
        if node.type != "comment" or is_shebang or is_attached or b"\\" in gap:
            yield depth, node.type, text
        if b"\\" in gap and gap.count(b"\n") > gap.count(b"\\"):
            yield depth, "line_break", b""


def _collect_commands(root: tree_sitter.Node, script: ShellScript) -> None:
    stack = [(root, False)]
    while stack:
        node, is_captured = stack.pop()
        children = node.named_children
        captured = [is_captured or node.type in _SUBSTITUTIONS] * len(children)
        if node.type == "command" and (name := node.child_by_field_name("name")):
            words = (name, *node.children_by_field_name("argument"))
            is_captured = is_captured or any(map(_redirects_output, children))
            script.commands.append(ShellCommand(tuple(map(_get_word, words)), is_captured))
        elif node.type == "pipeline":
            captured[:-1] = [True] * (len(children) - 1)
        elif node.type == "redirected_statement" and any(map(_redirects_output, children)):
            captured[0] = True
        elif node.type == "list":  # the grammar attaches the last command's redirection to the whole list
            is_redirected = (
                bool(node.parent and node.parent.type == "redirected_statement") if is_captured else False
            )
            captured[:-1] = [is_captured and not is_redirected] * (len(children) - 1)
        elif node.type in ("variable_assignment", "for_statement"):
            if variable := node.child_by_field_name("name") or node.child_by_field_name("variable"):
                script.variables[_get_word(variable)] += map(_get_word, node.children_by_field_name("value"))
        elif node.type == "file_redirect":
            script.redirected_paths += map(_get_word, node.children_by_field_name("destination"))
        stack += reversed(list(zip(children, captured, strict=True)))


def _redirects_output(node: tree_sitter.Node) -> bool:
    if node.type != "file_redirect" or not (destination := node.child_by_field_name("destination")):
        return False
    descriptor = node.child_by_field_name("descriptor")
    is_output = any(child.type in (">", ">>", ">|", "&>", "&>>") for child in node.children)
    return (
        is_output
        and (not descriptor or descriptor.text == b"1")
        and not _get_word(destination).startswith("/dev")
    )


def _get_word(root: tree_sitter.Node) -> str:
    chunks = []
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type in _SUBSTITUTIONS:
            chunks.append(UNKNOWN)
        elif node.type in ("command_name", "concatenation", "string"):
            stack += (child for child in reversed(node.children) if child.type != '"')
        else:
            text = (node.text or b"").decode(errors="replace")
            chunks.append(text[1:-1] if node.type == "raw_string" else text.replace('\\"', '"'))
    return "".join(chunks)
