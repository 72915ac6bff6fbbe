"""Finds a `...` that replaces real Python code. It is valid syntax, so only the old file shows what it hides."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import tree_sitter_python
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_python.language())
_ELLIPSIS_VARIANT = re.compile(rb"\xe2\x80\xa6|\.{4,}|\. \. \.|<\.\.\.>")
_PLACEHOLDER = re.compile(rb"""(?:return +)?[(\[{]? *\.\.\. *[)\]}]?|Ellipsis|("{3}|'{3}|["']) *\.\.\. *\1""")
_NO_OPERATION = re.compile(rb"pass|return(?: None)?|raise NotImplementedError\b.*", re.DOTALL)
_OVERLOAD = re.compile(rb"@(?:\w+\.)?overload\b")
_ABSTRACT = re.compile(rb"@(?:\w+\.)?abstract\w+")
_ACCESSOR = re.compile(rb"@\w+\.(?:setter|deleter)\b")
_DEFINITIONS = ("function_definition", "class_definition")
_CONTAINERS = ("list", "set", "dictionary", "tuple", "argument_list", "ERROR")


class _Placeholder(NamedTuple):
    offset: int
    may_be_idiom: bool
    """True for uses such as `except KeyError: ...`, which are suspect only if the scope also shrinks."""


@dataclass(slots=True)
class _Scope:
    """The module, or all classes and functions with one qualified name."""

    code_lines: Counter[bytes] = field(default_factory=Counter)
    placeholders: list[_Placeholder] = field(default_factory=list)
    is_declaration: bool = False
    """Whether it is a protocol, a method of one, an abstract method, or under `if TYPE_CHECKING`."""


def find_placeholder_line(old: bytes, new: bytes) -> int | None:
    """Return the index of a line of `new` whose placeholder replaces code in the same scope of `old`."""
    old, new = (_ELLIPSIS_VARIANT.sub(b"...", content) for content in (old, new))
    old_scopes = _parse_scopes(old)
    for name, scope in _parse_scopes(new).items():
        old_scope = old_scopes.get(name)
        if not old_scope or len(scope.placeholders) <= len(old_scope.placeholders):
            continue
        became_declaration = scope.is_declaration and not old_scope.is_declaration
        if became_declaration or not old_scope.code_lines - scope.code_lines:
            continue
        has_shrunk = scope.code_lines.total() < old_scope.code_lines.total()
        offsets = [offset for offset, may_be_idiom in scope.placeholders if has_shrunk or not may_be_idiom]
        if offsets:
            return new.count(b"\n", 0, min(offsets))
    return None


def _parse_scopes(source: bytes) -> dict[bytes, _Scope]:
    scopes: dict[bytes, _Scope] = defaultdict(_Scope)
    # Each entry has a block, its scope's qualified name, and whether definitions in it are declarations.
    pending = [(Parser(_LANGUAGE).parse(source).root_node, b"", False, "module")]
    while pending:
        block, name, is_declaration, owner_type = pending.pop()
        scope = scopes[name]
        statements = [node for node in block.named_children if node.type != "comment"]
        for node in statements:
            decorators = b""
            if definition := node.child_by_field_name("definition"):
                decorators, node = source[node.start_byte : definition.start_byte], definition
            text = source[node.start_byte : node.end_byte]
            if node.type in _DEFINITIONS and (body := node.child_by_field_name("body")):
                if _OVERLOAD.search(decorators):
                    continue
                accessor = b"".join(_ACCESSOR.findall(decorators))
                child_name = b"%b.%b%b" % (name, _get_field_text(node, "name", source), accessor)
                scope.code_lines[child_name] += 1
                is_protocol = re.search(rb"\bProtocol\b", _get_field_text(node, "superclasses", source))
                declares = bool(is_declaration or is_protocol or _ABSTRACT.search(decorators))
                scopes[child_name].is_declaration = declares
                pending.append((body, child_name, declares, node.type))
            elif _PLACEHOLDER.fullmatch(text):
                is_only_statement = len(statements) == 1 and owner_type not in _DEFINITIONS
                is_string = text.startswith((b'"', b"'"))
                if not is_string or len(statements) == 1:
                    scope.placeholders.append(_Placeholder(node.start_byte, is_only_statement))
            elif node.type != "ERROR" and (blocks := list(_find_blocks(node))):
                header = text.partition(b"\n")[0]
                scope.code_lines[source[node.start_byte : blocks[0].start_byte].strip()] += 1
                declares = is_declaration or b"TYPE_CHECKING" in header
                pending += ((child, name, declares, node.type) for child in blocks)
            elif not _NO_OPERATION.fullmatch(text) and not _is_docstring(node):
                _add_statement(scope, node, source)
    return scopes


def _get_field_text(node: Node, field_name: str, source: bytes) -> bytes:
    child = node.child_by_field_name(field_name)
    return source[child.start_byte : child.end_byte] if child else b""


def _find_blocks(statement: Node) -> Iterator[Node]:
    """Yield the blocks of a compound statement, including those of its `else`, `except` and other clauses."""
    for child in statement.named_children:
        if child.type == "block":
            yield child
        elif child.type.endswith("_clause"):
            yield from (node for node in child.named_children if node.type == "block")


def _is_docstring(statement: Node) -> bool:
    return [child.type for child in statement.named_children] == ["string"] and (
        statement.type == "expression_statement"
    )


def _add_statement(scope: _Scope, statement: Node, source: bytes) -> None:
    """Count its lines, unless they are a placeholder for items, as in `TABLE = {...}`."""
    offset = statement.start_byte
    for line in source[offset : statement.end_byte].split(b"\n"):
        code = line.strip()
        is_candidate = code.rstrip(b",") == b"..." or code.endswith((b"= [...]", b"= {...}"))
        dots = offset + line.rfind(b"...")
        node = statement.descendant_for_byte_range(dots, dots + 3) if is_candidate else None
        if node and node.type == "ellipsis" and node.parent and node.parent.type in _CONTAINERS:
            # A required field is declared as `Field(..., description=...)`, often over several lines.
            if node.parent.type != "argument_list" or node.prev_named_sibling or not node.next_named_sibling:
                scope.placeholders.append(_Placeholder(dots, may_be_idiom=True))
        elif code:
            scope.code_lines[code] += 1
        offset += len(line) + 1
