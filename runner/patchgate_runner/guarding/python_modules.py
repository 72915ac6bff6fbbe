"""The statements and name bindings of a Python module, and the resolution of names across the modules of a tree."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

from patchgate_runner.files import Files
from patchgate_runner.guarding.python_nodes import (
    COMPREHENSIONS,
    DEFINITIONS,
    IMPORTS,
    Import,
    get_bound_names,
    get_dotted_name,
    get_expression,
    get_imports,
)
from patchgate_runner.guarding.python_syntax import Node, SyntaxTree, parse_python

_NESTED_SCOPES = DEFINITIONS | {"lambda"}
_DEFAULT_ROOTS = ("", "src", "lib", "tests")
_MAX_RESOLUTION_STEPS = 50


@dataclass(eq=False, repr=False)
class Statement:
    """A statement of a module or class body.

    An import gives one for each name. An `if` or `try` gives one for the header of each clause, followed by
    those of the clause's body.
    """

    module: PythonModule
    owner: Statement | None
    """The enclosing class."""
    node: Node
    condition: bytes
    """A digest of the enclosing `if` and `try` clauses. Empty if there are none."""
    imported: Import | None = None
    header: tuple[Node, ...] | None = None
    """The expressions in a clause's header."""

    @cached_property
    def definition(self) -> Node:
        """The node without its decorators or expression-statement wrapper."""
        node = self.node
        return node["definition"] if node.kind == "decorated_definition" else get_expression(node)

    @property
    def is_function(self) -> bool:
        return self.definition.kind == "function_definition"

    @property
    def is_class(self) -> bool:
        return self.definition.kind == "class_definition"

    @cached_property
    def decorators(self) -> list[Node]:
        return [child.children[0] for child in self.node.children if child.kind == "decorator"]

    @cached_property
    def value(self) -> Node | None:
        """The right side of `name = value`."""
        node = self.definition
        is_simple = node.kind == "assignment" and node["left"].kind == "identifier"
        value = node.get_child("right") if is_simple else None
        return None if value and value.kind == "assignment" else value

    @cached_property
    def name(self) -> str:
        """The name that a definition, an import or `name = value` binds. Otherwise empty."""
        if self.imported:
            return self.imported.bound_name
        if self.definition.kind in DEFINITIONS:
            return self.definition["name"].text
        return self.definition["left"].text if self.value else ""

    @property
    def qualified_name(self) -> str:
        """As in a pytest node id."""
        return f"{self.owner.qualified_name}::{self.name}" if self.owner else self.name

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The code that belongs to this statement, which for a clause excludes its body."""
        return (self.node,) if self.header is None else self.header

    @cached_property
    def bound_names(self) -> set[str]:
        if self.name:
            return {self.name}
        opaque_kinds = _NESTED_SCOPES | COMPREHENSIONS
        return {name for node in self.nodes for name in get_bound_names(node, opaque_kinds)}

    @cached_property
    def members(self) -> Scope:
        return Scope(self.module, self, self.definition["body"].children if self.is_class else ())

    @property
    def bases(self) -> list[Node]:
        arguments = self.definition.get_child("superclasses")
        nodes = (
            node for node in (arguments.children if arguments else ()) if node.kind != "keyword_argument"
        )
        return [node["value"] if node.kind == "subscript" else node for node in nodes]

    def get_text(self) -> str:
        text = self.module.tree.get_lines(self.node)
        return text if self.header is None else text.partition("\n")[0]


class Scope:
    def __init__(self, module: PythonModule, owner: Statement | None, nodes: Sequence[Node]) -> None:
        self.module, self.owner = module, owner
        self.statements = list(self._flatten(nodes, b""))
        bindings = defaultdict(list)
        for statement in self.statements:
            for name in statement.bound_names:
                bindings[name].append(statement)
        self.bindings: dict[str, list[Statement]] = dict(bindings)

    def walk(self) -> Iterator[Statement]:
        """Yields the statements of this scope and of the classes in it."""
        for statement in self.statements:
            yield statement
            if statement.is_class:
                yield from statement.members.walk()

    def _flatten(self, nodes: Sequence[Node], condition: bytes) -> Iterator[Statement]:
        for node in nodes:
            if node.kind in IMPORTS:
                for imported in get_imports(node):
                    yield Statement(self.module, self.owner, node, condition, imported=imported)
            elif node.kind in ("if_statement", "try_statement") and not is_main_guard(node):
                clause_condition = condition
                for clause in (node, *(child for child in node.children if child.kind.endswith("_clause"))):
                    body = next(child for child in clause.children if child.kind == "block")
                    header = clause.children[: clause.children.index(body)]
                    content = b"".join(
                        [clause_condition, clause.text.encode(), *(each.digest for each in header)]
                    )
                    clause_condition = blake2b(content, digest_size=16).digest()
                    yield Statement(self.module, self.owner, clause, clause_condition, header=header)
                    yield from self._flatten(body.children, clause_condition)
            else:
                yield Statement(self.module, self.owner, node, condition)


def is_main_guard(node: Node) -> bool:
    """Whether `node` is `if __name__ == "__main__":` with no other clause."""
    if node.kind != "if_statement" or node.get_child("alternative") or node["condition"].text != "==":
        return False
    operands = {(child.kind, child.text) for child in node["condition"].children}
    return operands == {("identifier", "__name__"), ("string", "__main__")}


class PythonModule:
    def __init__(self, path: str, tree: SyntaxTree) -> None:
        self.path, self.tree = path, tree
        self.scope = Scope(self, None, tree.root.children)

    @property
    def import_name(self) -> str:
        """The last component of the module's dotted name."""
        return posixpath.basename(self.path.removesuffix(".py").removesuffix("/__init__"))

    def qualify_name(self, expression: Node) -> str:
        """The dotted name of an imported or built-in object, such as "pytest.mark.skip" or "builtins.len".

        Empty if `expression` is not a dotted name, or starts with a name that the module binds in another way.
        """
        if not (names := get_dotted_name(expression)):
            return ""
        origin = self._origins.get(names[0], f"builtins.{names[0]}")
        return ".".join([origin, *names[1:]]) if origin else ""

    @cached_property
    def _origins(self) -> dict[str, str]:
        origins = {}
        for name, statements in self.scope.bindings.items():
            names = {each.imported.qualified_name if each.imported else "" for each in statements}
            origins[name] = names.pop() if len(names) == 1 else ""
        return origins


class ModuleIndex:
    """Parses each module of `files` on first use. `roots` are further directories on the import path."""

    def __init__(self, files: Files, roots: Sequence[str] = ()) -> None:
        self.files = files
        self._roots = tuple(dict.fromkeys([*roots, *_DEFAULT_ROOTS]))
        self._modules: dict[str, PythonModule | None] = {}
        self._paths: dict[tuple[str, str], str | None] = {}
        self._imports: dict[str, frozenset[str]] = {}

    def get_module(self, path: str) -> PythonModule | None:
        """Returns None if `path` is absent or can't be parsed as Python."""
        if path not in self._modules:
            content = self.files.read(path) if path.endswith(".py") else None
            tree = None if content is None else parse_python(content)
            self._modules[path] = PythonModule(path, tree) if tree else None
        return self._modules[path]

    def get_conftests(self, path: str) -> Iterator[PythonModule]:
        """Yields the conftest.py modules that apply to `path`, nearest first."""
        for directory in _get_ancestors(path):
            if module := self.get_module(posixpath.join(directory, "conftest.py")):
                yield module

    def find_module_path(self, importer_path: str, dotted_name: str) -> str | None:
        key = (posixpath.dirname(importer_path), dotted_name)
        if key not in self._paths:
            existing = self.files.tree.files
            relative_name = dotted_name.lstrip(".")
            ancestors = list(_get_ancestors(importer_path))
            if level := len(dotted_name) - len(relative_name):
                roots = ancestors[level - 1 : level]
            else:
                roots = [*(each for each in ancestors if f"{each}/__init__.py" not in existing), *self._roots]
            stems = (posixpath.join(root, *relative_name.split(".")).rstrip("/") for root in roots)
            paths = (path for stem in stems for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py"))
            self._paths[key] = next((path for path in paths if path in existing), None)
        return self._paths[key]

    def find_imported_paths(self, importer_path: str, imported: Import) -> list[str]:
        """The files of the tree that the import executes: the module and its parent packages."""
        name = imported.qualified_name if imported.member else imported.module
        ends = [index for index, char in enumerate(name) if char == "." and name[:index].strip(".")]
        names = dict.fromkeys([*(name[:end] for end in ends), imported.module, name])
        return [path for each in names if (path := self.find_module_path(importer_path, each))]

    def list_imported_paths(self, importer_path: str) -> frozenset[str]:
        """The files of the tree that a module's import statements execute, those in functions included."""
        if importer_path not in self._imports:
            module = self.get_module(importer_path)
            nodes = (node for node in (module.tree.root.walk() if module else ()) if node.kind in IMPORTS)
            imports = (each for node in nodes for each in get_imports(node))
            self._imports[importer_path] = frozenset(
                path for each in imports for path in self.find_imported_paths(importer_path, each)
            )
        return self._imports[importer_path]

    def resolve_expression(self, module: PythonModule, expression: Node) -> Statement | None:
        names = get_dotted_name(expression)
        return self.resolve_name(module, names) if names else None

    def resolve_name(self, module: PythonModule, names: Sequence[str]) -> Statement | None:
        """Follows a dotted name through imports to the module-level or class-level statement that defines it.

        Trailing components that name no class member, such as the methods of a constant, are ignored.
        """
        pending = [(module, list(names))]
        for _ in range(_MAX_RESOLUTION_STEPS):
            if not pending:
                break
            module, (name, *attributes) = pending.pop()
            if not (statements := module.scope.bindings.get(name)):
                for star in module.scope.bindings.get("*", ()):
                    if star.imported:
                        pending += self._split_name(module, star.imported.module, [name, *attributes])
            elif imported := statements[-1].imported:
                members = [imported.member] if imported.member else []
                source = imported.module if members else imported.qualified_name
                pending += self._split_name(module, source, [*members, *attributes])
            else:
                statement = statements[-1]
                while attributes and attributes[0] in statement.members.bindings:
                    statement = statement.members.bindings[attributes.pop(0)][-1]
                return statement
        return None

    def _split_name(
        self, importer: PythonModule, source: str, names: list[str]
    ) -> Iterator[tuple[PythonModule, list[str]]]:
        """Yields each module that a prefix of `source` plus `names` denotes, with the remaining names."""
        for index, name in enumerate(names[:10]):
            if (path := self.find_module_path(importer.path, source)) and (module := self.get_module(path)):
                yield module, names[index:]
            source += name if source.endswith(".") else f".{name}"


def _get_ancestors(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))
