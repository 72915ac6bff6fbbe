"""An allow-list of code that can run at import time without affecting existing tests.

Such code is *pure* here: it computes values and binds names, and mutates no object that existed before.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Container, Iterable

from patchgate_runner.guarding.class_hierarchy import resolve_bases
from patchgate_runner.guarding.python_modules import ModuleIndex, PythonModule, Statement
from patchgate_runner.guarding.python_nodes import (
    COMPREHENSIONS,
    DEFINITIONS,
    IMPORTS,
    get_arguments,
    get_bound_names,
    get_callee,
    get_dotted_name,
    get_expression,
    get_final_name,
    get_parameters,
    get_root_name,
    get_targets,
)
from patchgate_runner.guarding.python_syntax import Node

CONTAINERS = frozenset(["list", "dictionary", "set"]) | (COMPREHENSIONS - {"generator_expression"})
_MAX_CALL_DEPTH = 10
_PURE_KINDS = COMPREHENSIONS | {
    *("identifier", "attribute", "attribute_name", "keyword_name", "subscript", "slice", "integer", "float"),
    *("true", "false", "none", "ellipsis", "string", "bytes", "format_string", "template_string"),
    *("string_content", "interpolation", "type_conversion", "format_specifier", "format_expression", "list"),
    *("tuple", "set", "dictionary", "pair", "list_splat", "dictionary_splat", "parenthesized_expression"),
    *("binary_operator", "unary_operator", "boolean_operator", "not_operator", "comparison_operator"),
    *("conditional_expression", "for_in_clause", "if_clause", "argument_list", "keyword_argument", "type"),
    *("generic_type", "type_parameter", "union_type", "member_type", "constrained_type", "splat_type"),
    *("parameters", "lambda_parameters", "default_parameter", "typed_parameter", "typed_default_parameter"),
    *("list_splat_pattern", "dictionary_splat_pattern", "keyword_separator", "positional_separator", "block"),
    *("list_pattern", "assignment", "augmented_assignment", "type_alias_statement", "expression_statement"),
    *("if_statement", "elif_clause", "else_clause", "for_statement", "assert_statement", "return_statement"),
    *("continue_statement", "break_statement", "decorated_definition", "as_pattern", "as_pattern_target"),
}
_PURE_DECORATOR = re.compile(
    r"""builtins\.(property|staticmethod|classmethod) | pytest\.(mark\.\w+(\.with_args)?|fixture)
      | pytest_asyncio\.fixture | unittest\.(skip|skipIf|skipUnless|expectedFailure)
      | (unittest\.)?mock\.patch(\.(object|dict|multiple))? | abc\.abstractmethod | enum\.unique
      | typing(_extensions)?\.(overload|final|override|runtime_checkable) | dataclasses\.dataclass
      | attrs?\.(s|define|frozen) | functools\.(wraps|cache|lru_cache|cached_property|total_ordering)
      | contextlib\.(async)?contextmanager | hypothesis\.(given|example|settings|seed|strategies\.composite)
      | parameterized\.parameterized(\.expand)? | freezegun\.freeze_time | time_machine\.travel
      | responses\.activate | django\.test\.override_settings""",
    re.VERBOSE,
)
_PURE_FUNCTION = re.compile(
    _PURE_DECORATOR.pattern
    + r"""
      | builtins\.( abs|all|any|ascii|bin|bool|bytearray|bytes(\.fromhex)?|callable|chr|complex|dict(\.fromkeys)?|dir
                  |divmod|enumerate|filter|float|format|frozenset|getattr|hasattr|hash|hex|int|isinstance|issubclass
                  |len|list|map|max|memoryview|min|object|oct|ord|pow|range|repr|reversed|round|set|slice|sorted
                  |str(\.\w+)?|sum|tuple|type|zip|\w*(Error|Exception|Warning) )
      | pytest\.(param|approx|raises|warns) | (unittest\.)?mock\.(\w*Mock|call(\.\w+)?)
      | (math|string|textwrap|fractions|uuid|ipaddress|platform|base64|struct|zoneinfo)\.\w+
      | datetime\.(date|datetime|time|timedelta|timezone)(\.\w+)? | enum\.(auto|\w*Enum|\w*Flag)
      | typing(_extensions)?\.(TypeVar|TypeVarTuple|ParamSpec|NewType|NamedTuple|TypedDict|cast|get_args)
      | decimal\.Decimal | collections\.(namedtuple|OrderedDict|Counter|deque|defaultdict) | io\.(StringIO|BytesIO)
      | types\.(SimpleNamespace|MappingProxyType) | dataclasses\.field | attrs?\.(ib|field)
      | re\.(compile|escape|match|search|fullmatch) | json\.(dumps|loads) | functools\.partial
      | itertools\.(product|chain(\.from_iterable)?|combinations\w*|permutations|repeat|islice|zip_longest|pairwise)
      | operator\.(itemgetter|attrgetter) | contextlib\.nullcontext | pathlib\.\w*Path(\.(cwd|home))?
      | os\.(path\.\w+|getenv|environ\.get|getcwd|fspath|fsencode|fsdecode|listdir|gete?uid|cpu_count)
      | sys\.get(filesystemencoding|defaultencoding|recursionlimit) | shutil\.which | glob\.glob
      | sys\.(platform|version|implementation\.name)\.\w+ | sysconfig\.get_\w+ | logging\.getLogger
      | importlib\.(util\.find_spec|metadata\.version) | packaging\.version\.(parse|Version)
      | hypothesis\.strategies\.(?!register)\w+ | pandas\.(DataFrame|Series|Index|Timestamp|Timedelta)
      | numpy\.(array|asarray|arange|linspace|zeros|ones|eye|full|dtype|u?int\d+|float\d+)""",
    re.VERBOSE,
)
_MUTATING_DECORATOR = re.compile(
    r"(pytest\.mark|unittest(?!\.mock)|abc|enum\.unique|attrs?|responses)\b.*|.*(dataclass|ordering)"
)
_PLATFORM_MODULES = ("sys", "os", "signal", "socket", "time", "errno")
_LITERAL_KINDS = frozenset(
    [
        "string",
        "format_string",
        "integer",
        "float",
        "true",
        "false",
        "none",
        "comparison_operator",
        "not_operator",
    ]
)
_CALLBACK_KEYWORDS = {
    **dict.fromkeys(["sorted", "sort", "min", "max"], ("key",)),
    "dumps": ("default", "cls"),
    "loads": ("cls", "object_hook", "object_pairs_hook", "parse_int", "parse_float", "parse_constant"),
    "indent": ("predicate",),
}
_PURE_METHODS = frozenset(
    [
        *("format", "join", "split", "rsplit", "splitlines", "partition", "rpartition", "strip", "lstrip"),
        *("rstrip", "lower", "upper", "title", "encode", "decode", "startswith", "endswith", "replace"),
        *("count", "removeprefix", "removesuffix", "ljust", "rjust", "index", "find", "items", "keys"),
        *("values", "get", "copy", "union", "resolve", "absolute", "joinpath", "with_name", "with_suffix"),
        *("exists", "is_file", "is_dir", "glob", "rglob", "iterdir", "read_text", "read_bytes", "as_posix"),
        *("isoformat", "getvalue", "center", "zfill", "hex", "to_bytes"),
    ]
)
_CONTAINER_METHODS = frozenset(["append", "extend", "insert", "add", "update", "setdefault", "sort"])
_CLASS_CREATION_HOOKS = ("__init_subclass__", "__class_getitem__")


class PurityChecker:
    def __init__(self, index: ModuleIndex, is_protected: Callable[[str], bool]) -> None:
        self._index = index
        self._is_protected = is_protected
        self._results: dict[Statement, bool] = {}
        self._member_names: dict[PythonModule, dict[str, list[Statement]]] = {}
        self._depth = 0

    def find_side_effect(
        self,
        module: PythonModule,
        roots: Iterable[Node],
        local_names: Container[str] = (),
        mutable_names: Container[str] = (),
    ) -> Node | None:
        """Returns the first node that isn't proved pure.

        `local_names` hide the module's names. The objects in `mutable_names` are new, so they may be mutated.
        """
        pending = list(roots)
        bound_names = {name for root in pending for name in get_bound_names(root, ("function_definition",))}

        def is_local(name: str) -> bool:
            return name in bound_names or name in local_names

        decorators: set[Node] = set()
        test_decorator_nodes: set[Node] = set()
        while pending:
            node = pending.pop()
            children: Iterable[Node] = node.children
            # Only as a decorator is a fixture visible to the checks for autouse and overriding fixtures.
            is_name = node.kind in ("identifier", "attribute") and node not in decorators
            if is_name and get_final_name(node).endswith("fixture") and "pytest" in module.qualify_name(node):
                return node
            if node.kind == "decorated_definition" and node["definition"]["name"].text.lower().startswith(
                "test"
            ):
                test_decorator_nodes.update(each for child in node.children[:-1] for each in child.walk())
            if node in test_decorator_nodes and self._is_library_use(module, node, is_local):
                pass
            elif node.kind in ("function_definition", "lambda"):
                children = [child for child in node.children if child.role != "body"]
            elif node.kind == "class_definition":
                if not self._is_pure_class_creation(module, node):
                    return node
            elif node.kind == "decorator":
                decorators.add(get_callee(node.children[0]))
                if not self._is_pure_decorator(module, node.children[0], is_local):
                    return node
            elif node.kind == "call":
                if not self._is_pure_call(module, node, is_local, mutable_names):
                    return node
            elif node.kind in IMPORTS:
                continue
            elif node.kind not in _PURE_KINDS:
                return node
            for target in get_targets(node):
                if target.kind != "identifier" or node.kind == "augmented_assignment":
                    mutated = target if node.kind == "augmented_assignment" else target.children[0]
                    if mutated.kind != "identifier" or mutated.text not in mutable_names:
                        return node
            pending += children
        return None

    def _is_library_use(self, module: PythonModule, node: Node, is_local: Callable[[str], bool]) -> bool:
        """Whether `node` calls or applies a function of a dependency or of the source, and passes it no test code.

        In a new test's decorators, that can do no more than the same call in the test's body.
        """
        expression = node.children[0] if node.kind == "decorator" else node
        if node.kind not in ("decorator", "call") or is_local(
            get_root_name(callee := get_callee(expression))
        ):
            return False
        package = module.qualify_name(callee).partition(".")[0]
        if not package or package in sys.stdlib_module_names or re.fullmatch(r"_?pytest|mock", package):
            return False
        definitions = (self._index.resolve_expression(module, each) for each in expression.walk())
        is_test_code = any(
            each and self._is_protected(each.module.path) and (each.is_function or each.is_class)
            for each in definitions
        )
        path = self._index.find_module_path(module.path, package)
        return not is_test_code and not (path and self._is_protected(path))

    def _is_pure_call(
        self, module: PythonModule, call: Node, is_local: Callable[[str], bool], mutable_names: Container[str]
    ) -> bool:
        callee = call["function"]
        positional, keywords = get_arguments(call)
        name = (module.qualify_name(callee) or get_final_name(callee)).rpartition(".")[2]
        is_higher_order = name in _CALLBACK_KEYWORDS or name in ("map", "filter", "type", "raises", "warns")
        if is_higher_order and any(each.kind.endswith("_splat") for each in positional):
            return False
        # With further arguments these create a class, call a function, and rename a file.
        if (name in ("type", "raises", "warns") and positional[1:]) or (
            name == "replace" and len(positional) == 1
        ):
            return False
        callbacks = [keywords[each] for each in _CALLBACK_KEYWORDS.get(name, ()) if each in keywords]
        if name in ("map", "filter"):
            callbacks += [each for each in positional[:1] if each.kind != "none"]
        if (ids := keywords.get("ids")) and self._may_be_function(module, ids):
            callbacks.append(ids)
        for callback in callbacks:
            if self._mutates_argument(module, callback) or not self._is_pure_callable(
                module, callback, is_local
            ):
                return False
        # `pytest.mark.skip(test_add)` marks the existing test.
        is_applied = len(positional) == 1 and not keywords and self._mutates_argument(module, callee)
        if is_applied and not self._is_literal(module, positional[0]):
            return False
        if name == "getattr" and not (positional and module.qualify_name(positional[0]) in _PLATFORM_MODULES):
            return False
        names = get_dotted_name(callee)
        if len(names) == 2 and names[0] in mutable_names and names[1] in _CONTAINER_METHODS:
            return True
        return callee.kind != "lambda" and self._is_pure_callable(module, callee, is_local)

    def _mutates_argument(self, module: PythonModule, callee: Node) -> bool:
        """Whether `callee` is a decorator that changes a function or class in place, or a variable holding one."""
        if (alias := self._index.resolve_expression(module, callee)) and alias.value:
            module, callee = alias.module, get_callee(alias.value)
        return bool(_MUTATING_DECORATOR.fullmatch(module.qualify_name(callee)))

    def _is_literal(self, module: PythonModule, expression: Node) -> bool:
        constant = self._index.resolve_expression(module, expression)
        return (constant.value if constant and constant.value else expression).kind in _LITERAL_KINDS

    def _is_pure_decorator(
        self, module: PythonModule, decorator: Node, is_local: Callable[[str], bool]
    ) -> bool:
        callee = get_callee(decorator)
        if is_local(get_root_name(callee)):
            return get_final_name(callee) in ("setter", "deleter")
        if _PURE_DECORATOR.fullmatch(module.qualify_name(callee)):
            return True
        definition = self._index.resolve_expression(module, callee)
        if not definition or definition.is_class or not self._is_pure_callable(module, callee, is_local):
            return False
        if definition.value or callee is decorator:
            return True
        # The result of a decorator factory is called too.
        results = (each.children for each in definition.node.walk() if each.kind == "return_statement")
        names = (definition.module.qualify_name(get_callee(each[0])) for each in results if each)
        return all(map(_PURE_DECORATOR.fullmatch, names))

    def _may_be_function(self, module: PythonModule, expression: Node) -> bool:
        if not get_dotted_name(expression):
            return expression.kind == "lambda"
        definition = self._index.resolve_expression(module, expression)
        if not definition or definition.is_function or definition.is_class:
            return True
        return bool(definition.value and definition.value.kind in ("lambda", "identifier", "attribute"))

    def _is_pure_callable(self, module: PythonModule, callee: Node, is_local: Callable[[str], bool]) -> bool:
        if callee.kind == "lambda":
            return self._guard_depth(
                lambda: not self.find_side_effect(module, [callee["body"]], get_bound_names(callee))
            )
        names = get_dotted_name(callee)
        if names and not is_local(names[0]):
            qualified_name = module.qualify_name(callee)
            if _PURE_FUNCTION.fullmatch(qualified_name):
                return True
            definition = self._index.resolve_name(module, names)
            if definition and (definition.name == names[-1] or len(names) == 1):
                return self._is_pure_definition(definition)
            if qualified_name and not (definition and definition.value):
                return False
        method_name = get_final_name(callee)
        if callee.kind != "attribute" or method_name not in _PURE_METHODS:
            return False
        return all(self._is_pure_definition(each) for each in self._get_members(module).get(method_name, ()))

    def _get_members(self, module: PythonModule) -> dict[str, list[Statement]]:
        if module not in self._member_names:
            members = self._member_names[module] = {}
            for statement in module.scope.walk():
                if statement.owner:
                    members.setdefault(statement.name, []).append(statement)
        return self._member_names[module]

    def _is_pure_definition(self, definition: Statement) -> bool:
        """Whether calling what `definition` defines is pure."""
        scope = definition.owner.members if definition.owner else definition.module.scope
        if len(scope.bindings.get(definition.name, ())) != 1 and self._is_protected(definition.module.path):
            return False
        if definition.value:
            name = definition.module.qualify_name(get_callee(definition.value))
            is_alias = definition.value.kind != "call" and name.startswith(
                ("pytest.", "datetime.", "decimal.")
            )
            is_factory = name.startswith(
                ("pytest.mark.", "unittest.skip", "collections.namedtuple", "typing.N")
            )
            if name.endswith("fixture") and not definition.name.endswith("fixture"):
                return False
            return (is_alias or is_factory) and bool(_PURE_FUNCTION.fullmatch(name))
        if definition.is_class and not self._is_protected(definition.module.path):
            return True  # the project's constructors build the rows of most parameter tables
        if definition not in self._results:
            self._results[definition] = False  # for a recursive definition
            check = self._is_pure_constructor if definition.is_class else self._is_pure_function
            self._results[definition] = self._guard_depth(lambda: check(definition))
        return self._results[definition]

    def _guard_depth(self, check: Callable[[], bool]) -> bool:
        self._depth += 1
        try:
            return self._depth <= _MAX_CALL_DEPTH and check()
        finally:
            self._depth -= 1

    def _is_pure_function(self, function: Statement) -> bool:
        decorators = (function.module.qualify_name(get_callee(each)) for each in function.decorators)
        if not function.is_function or not all(map(_PURE_DECORATOR.fullmatch, decorators)):
            return False
        body = function.definition["body"]
        parameters = [each.name.lstrip("*") for each in get_parameters(function.definition)]
        mutable_names = find_new_containers(body.walk()) - set(parameters)
        if function.name in ("__init__", "__post_init__"):
            mutable_names.update(set(parameters[:1]) - get_bound_names(body))
        local_names = get_bound_names(function.node)
        return not self.find_side_effect(function.module, [body], local_names, mutable_names)

    def _is_pure_constructor(self, definition: Statement) -> bool:
        """Special methods and properties count, since an operator or an attribute access calls them."""
        implicit = (
            each
            for each in definition.members.statements
            if (
                each.name.startswith("__")
                and not (each.value and each.value.kind in ("string", "tuple", "false"))
            )
            or each.decorators
        )
        members = (*implicit, *resolve_bases(self._index, definition))
        return all(self._is_pure_definition(each) for each in members)

    def _is_pure_class_creation(self, module: PythonModule, definition: Node) -> bool:
        for argument in bases.children if (bases := definition.get_child("superclasses")) else ():
            if argument.kind == "dictionary_splat":
                return False
            is_metaclass = argument.kind == "keyword_argument" and argument["name"].text == "metaclass"
            if is_metaclass and module.qualify_name(argument["value"]) != "abc.ABCMeta":
                return False
        members = (get_expression(each) for each in definition["body"].children)
        names = {name for each in members for name in get_bound_names(each, ("function_definition",))}
        return names.isdisjoint(_CLASS_CREATION_HOOKS)


def find_new_containers(nodes: Iterable[Node]) -> set[str]:
    """The variables to which `nodes` assign nothing but list, dict and set displays."""
    containers: set[str] = set()
    others: set[str] = set()
    for node in nodes:
        if node.kind != "augmented_assignment":
            value = node.get_child("right") if node.kind == "assignment" else None
            is_container = bool(value and value.kind in CONTAINERS and node["left"].kind == "identifier")
            names = {target.text for target in get_targets(node) if target.kind == "identifier"}
            (containers if is_container else others).update(names)
        if node.kind in IMPORTS | DEFINITIONS:
            others.update(get_bound_names(node, DEFINITIONS))
    return containers - others
