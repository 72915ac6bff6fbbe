"""Parses Python with tree-sitter into a tree from which comments, docstrings and formatting are removed.

Two nodes have the same `digest` if they differ only in those. Expressions are traversed without recursion. Blocks
nest at most `MAX_BLOCK_DEPTH` deep, as in CPython, so callers may recurse over them.
"""

from __future__ import annotations

import io
import tokenize
import unicodedata
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b

import tree_sitter
import tree_sitter_python

from patchgate_runner.guarding.python_strings import decode_string_content

MAX_SOURCE_BYTES = 4 << 20
MAX_BLOCK_DEPTH = 100

_LANGUAGE = tree_sitter.Language(tree_sitter_python.language())
_TRIVIA = frozenset(["comment", "line_continuation", "(", ")", "[", "]", "{", "}", ";", "string_end"])
_ATOMS = frozenset(["string_content", "dotted_name", "relative_import"])
_DEFINITION_CONTAINERS = frozenset(
    ["function_definition", "class_definition", "decorated_definition", "block"]
)
_TUPLES = frozenset(["tuple", "expression_list", "pattern_list", "tuple_pattern"])
_OPTIONAL_COMMAS = _TUPLES | {
    *("argument_list", "parameters", "lambda_parameters", "list", "list_pattern", "set", "dictionary"),
    *("with_clause", "type_parameter", "import_from_statement"),
}
_ANNOTATION_KINDS = frozenset(
    [
        *("type", "identifier", "attribute", "attribute_name", "subscript", "generic_type", "type_parameter"),
        *("union_type", "member_type", "binary_operator", "string", "none", "ellipsis", "list", "tuple"),
        *("integer", "true", "false"),
    ]
)


@dataclass(slots=True, eq=False, repr=False)
class Node:
    kind: str
    """The grammar's node type. Attribute and keyword names are `attribute_name` and `keyword_name`."""
    role: str | None
    """The grammar's field name for this node in its parent."""
    text: str
    """The value of a leaf. For any other node, its keywords and operators, separated by spaces."""
    children: tuple[Node, ...]
    digest: bytes
    start_byte: int
    end_byte: int

    def get_child(self, role: str) -> Node | None:
        return next((child for child in self.children if child.role == role), None)

    def __getitem__(self, role: str) -> Node:
        """The child that the grammar requires in this role."""
        if (child := self.get_child(role)) is None:
            raise KeyError(f"a {self.kind} node has no child in the role {role!r}")
        return child

    def walk(self, opaque_kinds: Container[str] = ()) -> Iterator[Node]:
        """Yields this node and its descendants in source order, without entering nodes of `opaque_kinds`."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            if node.children and node.kind not in opaque_kinds:
                stack.extend(reversed(node.children))


@dataclass(frozen=True, slots=True)
class SyntaxTree:
    root: Node
    source: bytes
    """In UTF-8 with LF line endings. The nodes' offsets refer to it."""
    docstrings: tuple[str, ...]
    """Of the module, and of the classes and functions that aren't local to a function."""

    def get_text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def get_lines(self, node: Node) -> str:
        """The text of `node` with its indentation and trailing comment."""
        start = self.source.rfind(b"\n", max(0, node.start_byte - 200), node.start_byte) + 1
        end = self.source.find(b"\n", node.end_byte, node.end_byte + 200)
        if not start and node.start_byte > 200:
            start = node.start_byte
        return self.source[start : max(end, node.end_byte)].decode(errors="replace")


def parse_python(content: bytes) -> SyntaxTree | None:
    """Returns None if `content` is too large, can't be decoded or has a syntax error outside a function body."""
    if len(content) > MAX_SOURCE_BYTES or b"\0" in content:
        return None
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        source = content.decode(encoding).encode()
        tree = tree_sitter.Parser(_LANGUAGE).parse(source)
        return None if tree.root_node.is_error else _Normalizer(source).normalize_tree(tree)
    except (SyntaxError, UnicodeError, LookupError):
        return None


def is_plain_annotation(annotation: Node) -> bool:
    """Whether evaluating `annotation` calls nothing and binds nothing."""
    return all(node.kind in _ANNOTATION_KINDS for node in annotation.walk())


def _create_node(kind: str, role: str | None, parts: list[Node | str], start: int, end: int) -> Node:
    """Each of `parts` is a child, a token or the value of a leaf."""
    content = [kind.encode()]
    children, tokens = [], []
    for part in parts:
        if isinstance(part, str):
            tokens.append(part)
            encoded = part.encode(errors="surrogatepass")
            content.append(b"\0%d:%s" % (len(encoded), encoded))
        else:
            children.append(part)
            content.append(b"\1" + part.digest)
    digest = blake2b(b"".join(content), digest_size=16).digest()
    return Node(kind, role, " ".join(tokens), tuple(children), digest, start, end)


@dataclass(slots=True)
class _Frame:
    """A node whose children are being converted."""

    kind: str
    role: str | None
    start: int
    end: int
    scope: str
    """The kind of the innermost module, class or function, this node included."""
    function_depth: int
    block_depth: int
    parts: list[Node | str] = field(default_factory=list)


class _Normalizer:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._docstrings: list[str] = []
        self._stack = [_Frame("module", None, 0, len(source), "module", 0, 0)]

    def normalize_tree(self, tree: tree_sitter.Tree) -> SyntaxTree:
        cursor, stack = tree.walk(), self._stack
        has_node = cursor.goto_first_child()
        while has_node:
            node = cursor.node
            assert node is not None
            kind = node.type
            if node.has_error and kind == "block" and stack[-1].kind == "function_definition":
                stack[-1].parts.append(self._create_unparsed_body(node))
            elif node.has_error and kind not in _DEFINITION_CONTAINERS:
                raise SyntaxError(f"the grammar can't parse line {node.start_point.row + 1}")
            elif kind in _TRIVIA:
                pass
            elif not node.is_named:
                stack[-1].parts.append(kind)
            elif kind in _ATOMS or not node.child_count:
                stack[-1].parts.append(self._create_leaf(kind, cursor.field_name, node))
            else:
                self._push_frame(kind, cursor.field_name, node)
                cursor.goto_first_child()
                continue
            while not (has_node := cursor.goto_next_sibling()) and len(stack) > 1:
                cursor.goto_parent()
                converted = self._convert_frame(stack.pop())
                stack[-1].parts.append(converted)
        return SyntaxTree(self._convert_frame(stack[0]), self._source, tuple(self._docstrings))

    def _push_frame(self, kind: str, role: str | None, node: tree_sitter.Node) -> None:
        parent = self._stack[-1]
        scope = kind if kind in ("function_definition", "class_definition") else parent.scope
        function_depth = parent.function_depth + (kind == "function_definition")
        block_depth = parent.block_depth + (kind == "block")
        if block_depth > MAX_BLOCK_DEPTH:
            raise SyntaxError(f"blocks are nested more than {MAX_BLOCK_DEPTH} deep")
        self._stack.append(
            _Frame(kind, role, node.start_byte, node.end_byte, scope, function_depth, block_depth)
        )

    def _create_unparsed_body(self, node: tree_sitter.Node) -> Node:
        """The grammar has gaps. A function body that falls into one is compared as text, as a single statement."""
        start, end = node.start_byte, node.end_byte
        text = self._source[start:end]
        indent = self._source[self._source.rfind(b"\n", 0, start) + 1 : start]
        if indent.strip() or not all(
            line.startswith(indent) for line in text.split(b"\n")[1:] if line.strip()
        ):
            raise SyntaxError(
                f"the extent of the function body on line {node.start_point.row + 1} is uncertain"
            )
        statement = _create_node("unparsed_statement", None, [text.decode()], start, end)
        return _create_node("block", "body", [statement], start, end)

    def _create_leaf(self, kind: str, role: str | None, node: tree_sitter.Node) -> Node:
        start, end = node.start_byte, node.end_byte
        text = self._source[start:end].decode()
        if kind in ("identifier", "dotted_name", "relative_import"):
            text = "".join(unicodedata.normalize("NFKC", text).replace("\\", "").split())
            if role == "attribute":
                kind = "attribute_name"
            elif role == "name" and self._stack[-1].kind == "keyword_argument":
                kind = "keyword_name"
        elif kind in ("integer", "float"):
            text = text.lower().replace("_", "")
        return _create_node(kind, role, [text], start, end)

    def _convert_frame(self, frame: _Frame) -> Node:
        kind, parts = frame.kind, frame.parts
        if kind in _OPTIONAL_COMMAS:
            if kind == "tuple_pattern" and len(parts) == 1:
                kind = "parenthesized_expression"
            elif kind in _TUPLES:
                kind = "tuple"
            parts = [part for part in parts if part != ","]
        is_sole_generator = len(parts) == 1 and getattr(parts[0], "kind", "") == "generator_expression"
        is_call_of_generator = kind == "argument_list" and frame.role == "arguments" and is_sole_generator
        if kind == "parenthesized_expression" or is_call_of_generator:
            if len(parts) == 1 and isinstance(inner := parts[0], Node) and not self._needs_parentheses(inner):
                inner.role = frame.role
                return inner
        elif kind in ("block", "module"):
            parts = self._filter_statements(frame)
        elif kind == "string":
            kind, parts = self._decode_string(frame)
        elif kind == "concatenated_string":
            kind, parts = _concatenate_strings([part for part in parts if isinstance(part, Node)])
        elif kind == "format_specifier" or (kind == "interpolation" and "=" in parts):
            parts = [*parts, self._source[frame.start : frame.end].decode()]
        elif kind == "subscript" and parts[-1] == "," and len(parts) > 3:
            parts = parts[:-1]
        elif kind == "assignment" and len(parts) == 5 and frame.scope != "class_definition":
            if isinstance(annotation := parts[2], Node) and is_plain_annotation(annotation):
                parts = [parts[0], *parts[3:]]
        elif kind == "class_definition":
            parts = [
                part
                for part in parts
                if isinstance(part, str) or part.role != "superclasses" or part.children
            ]
        return _create_node(kind, frame.role, parts, frame.start, frame.end)

    def _needs_parentheses(self, inner: Node) -> bool:
        """The grammar's precedence of `^`, `await` and `:=` differs from CPython's."""
        is_affected = inner.kind in ("await", "named_expression") or (
            inner.kind == "binary_operator" and inner.text == "^"
        )
        return is_affected and self._stack[-1].kind in ("binary_operator", "conditional_expression", "await")

    def _filter_statements(self, frame: _Frame) -> list[Node | str]:
        statements = [part for part in frame.parts if isinstance(part, Node)]
        self._check_indentation(statements)
        # The docstring of a local definition is test input, such as the help text of a command.
        is_local = frame.function_depth > (frame.scope == "function_definition")
        kept: list[Node | str] = []
        for index, statement in enumerate(statements):
            value = statement.children[0] if len(statement.children) == 1 else statement
            is_expression = statement.kind == "expression_statement"
            if is_expression and value.kind == "string" and not is_local:
                if index == 0:
                    self._docstrings.append(value.text)
            elif statement.kind != "pass_statement" and not (is_expression and value.kind == "ellipsis"):
                kept.append(statement)
        return kept

    def _check_indentation(self, statements: list[Node]) -> None:
        """The grammar accepts inconsistent indentation, and may then nest statements as CPython would not."""
        indents = set()
        previous_end = 0
        for statement in statements:
            newline = self._source.rfind(b"\n", previous_end, statement.start_byte)
            if newline >= 0 and not (indent := self._source[newline + 1 : statement.start_byte]).strip():
                indents.add(indent.rpartition(b"\f")[2])
            previous_end = statement.end_byte
        if len(indents) > 1:
            raise SyntaxError("a block is indented inconsistently")

    def _decode_string(self, frame: _Frame) -> tuple[str, list[Node | str]]:
        opening, *contents = (part for part in frame.parts if isinstance(part, Node))
        prefix = opening.text.rstrip("\"'").lower()
        if "t" in prefix:
            return "template_string", [*contents, self._source[frame.start : frame.end].decode()]
        if all(part.kind != "interpolation" for part in contents):
            content = self._source[opening.end_byte : frame.end - len(opening.text) + len(prefix)].decode()
            return "bytes" if "b" in prefix else "string", [decode_string_content(content, prefix)]
        # The text between interpolations is sliced from the source, since the grammar omits some of it.
        chunks, offset = [], opening.end_byte
        for interpolation in (*(part for part in contents if part.kind == "interpolation"), None):
            end = interpolation.start_byte if interpolation else frame.end - len(opening.text) + len(prefix)
            value = decode_string_content(self._source[offset:end].decode(), prefix)
            chunks.append(_create_node("string", None, [value], offset, end))
            if interpolation:
                chunks.append(interpolation)
                offset = interpolation.end_byte
        return _concatenate_strings(chunks)


def _concatenate_strings(strings: list[Node]) -> tuple[str, list[Node | str]]:
    parts: list[Node | str] = []
    literal: list[str] = []
    for string in strings:
        for chunk in string.children if string.kind == "format_string" else (string,):
            if chunk.kind in ("string", "bytes"):
                literal.append(chunk.text)
            else:
                parts += [_create_node("string", None, ["".join(literal)], 0, 0), chunk]
                literal = []
    if not parts:
        return strings[0].kind, ["".join(literal)]
    return "format_string", [*parts, _create_node("string", None, ["".join(literal)], 0, 0)]
