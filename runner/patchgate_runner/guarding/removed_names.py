"""The names that a patch removes from the source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from patchgate.tree import Changes
from patchgate_runner.files import Files
from patchgate_runner.guarding.python_modules import ModuleIndex, PythonModule
from patchgate_runner.guarding.python_nodes import get_identifiers, get_parameters

_QualifiedName = tuple[str, ...]


def find_removed_names(old: Files, new: Files, source_changes: Changes) -> frozenset[str]:
    """The simple names of the definitions, re-exports, modules and parameters (as "name=") that are gone.

    A name that moved to another changed file isn't removed. A file that no longer parses removes nothing.
    """
    old_index, new_index = ModuleIndex(old), ModuleIndex(new)
    removed: set[_QualifiedName] = set()
    added: set[_QualifiedName] = set()
    module_counts: Counter[str] = Counter()
    for path in source_changes:
        old_module, new_module = old_index.get_module(path), new_index.get_module(path)
        if not new_module and path in new.tree.files:
            continue
        old_names = set(_list_names(old_module, old_index)) if old_module else set()
        new_names = set(_list_names(new_module, new_index)) if new_module else set()
        still_bound = {(name,) for name in new_module.scope.bindings} if new_module else set()
        removed |= old_names - new_names - still_bound
        added |= new_names - old_names
        module_counts.update([old_module.import_name] if old_module else [])
        module_counts.subtract([new_module.import_name] if new_module else [])
    return frozenset({name[-1] for name in removed - added} | set(+module_counts))


def _list_names(module: PythonModule, index: ModuleIndex) -> Iterator[_QualifiedName]:
    used_names = get_identifiers(module.tree.root)
    exports = module.scope.bindings.get("__all__", ())
    exported = {node.text for each in exports for node in each.node.walk() if node.kind == "string"}
    for statement in module.scope.walk():
        prefix = tuple(statement.owner.qualified_name.split("::")) if statement.owner else ()
        if imported := statement.imported:
            # An import that the module itself uses is an implementation detail, unless it is declared public.
            is_public = module.path.endswith("__init__.py") or imported.bound_name not in used_names
            is_internal = bool(index.find_imported_paths(module.path, imported))
            if imported.member == "*" or not (imported.bound_name in exported or (is_public and is_internal)):
                continue
        yield from ((*prefix, name) for name in statement.bound_names)
        if statement.is_function:
            for parameter in get_parameters(statement.definition):
                if parameter.name.isidentifier() and parameter.name not in ("self", "cls"):
                    yield (*prefix, statement.name, f"{parameter.name}=")
