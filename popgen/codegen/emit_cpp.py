"""Prints the tree as C++."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from popgen._paths import SPECS
from popgen.codegen.cpp import builders, declarations, functions, primitives, targets
from popgen.codegen.cpp.layout import wrapped
from popgen.codegen.cpp.syntax import identifier, literal, namespace, quoted
from popgen.codegen.irdefs import Operator
from popgen.codegen.render import HEADER, Templates
from popgen.codegen.tree import BuilderFunction, Function, Library
from popgen.ir.dtypes import UNSIGNED, DType


def _declarations(root: str, callees: Iterable[Function], operators: Iterable[Operator]) -> list[tuple[str, list[str]]]:
    groups = defaultdict(list)
    for operator in sorted(set(operators), key=lambda one: one.name):
        groups["popgen::op"].append(builders.declaration(operator))
    for _, callee in sorted({(one.lender, one.unit, one.name): one for one in callees}.items()):
        home = functions.root_of(callee.lender) if callee.lender else root
        groups[f"popgen::{home}::{namespace(callee.unit)}"].append(functions.declaration(callee))
    return list(groups.items())


def _runtime_namespace(unit: str) -> str:
    return "popgen::rt" if unit == "prelude" else f"popgen::{unit.rpartition('/')[2]}"


def _runtime_header(library: Library, render: Callable[..., str]) -> str:
    groups = defaultdict(list)
    for function in (one for one in library.prelude if one.unit not in ("prelude", *library.python_only)):
        groups[_runtime_namespace(function.unit)].append(functions.declaration(function))
    return render("specified.h", declarations=groups.items())


def _root(library: Library) -> str:
    """A user's specs get their own namespace, to link beside ours."""
    if library.shipped_as:
        return functions.root_of(library.shipped_as)
    is_ours = any(Path(one.operator.span.file).is_relative_to(SPECS.resolve()) for one in library.builders)
    return "builtin" if is_ours else "custom"


def function_text(function: Function, library: Library) -> str:
    return wrapped("\n".join(functions.definition(function, _root(library)).lines))


def _unit(library: Library, render: Callable[..., str], root: str, unit: str, rows: object) -> str:
    definitions = [functions.definition(function, root) for function in library.units[unit]]
    callees = (callee for one in definitions for callee in one.callees if callee.lender or callee.unit != unit)
    operators = (operator for one in definitions for operator in one.operators)
    return render(
        "unit.cpp",
        unit=unit,
        is_runtime=library.is_runtime(unit),
        namespace=_runtime_namespace(unit) if library.is_runtime(unit) else f"popgen::{root}::{namespace(unit)}",
        declarations=_declarations(root, callees, operators),
        functions=[one.lines for one in definitions],
        rows=rows,
    )


def _builders(library: Library, render: Callable[..., str], root: str) -> dict[str, str]:
    files = {}
    families: dict[str, list[BuilderFunction]] = defaultdict(list)
    for builder in library.builders:
        families[namespace(Path(builder.operator.span.file).stem)].append(builder)
    views = {stem: [builders.view(one, root) for one in family] for stem, family in families.items()}
    for stem, family in families.items():
        rules = (rule for one in family for rule in (one.shape_rule, one.shortcut) if rule)
        needed = _declarations(root, rules, ())
        files[f"op/{stem}.op.cpp"] = render("op.cpp", stem=stem, builders=views[stem], declarations=needed)
    header = {"builtin": "op.h", "custom": "custom_op.h"}.get(root, f"target_{library.shipped_as}_op.h")
    files[f"include/popgen/{header}"] = render("op.h", builders=[view for family in views.values() for view in family])
    signatures = [builders.signature_row(one.operator.signature) for one in library.builders]
    return files | {"operators.cpp": render("operators.cpp", rows=signatures)}


def emit(library: Library, templates: Templates) -> dict[str, str]:
    """The files of `cpp/`, by their paths in it."""
    root = _root(library)
    files: dict[str, str] = {}

    def render(template: str, **values: object) -> str:
        return wrapped(templates.render(f"cpp/{template}", origin=root, **values))

    rows = defaultdict(list)
    for row in sorted(library.lowerings, key=lambda one: one.name):
        parameters = ", ".join(f"{name}: {kind}" for name, kind in row.parameters)
        rows[row.function.unit].append((quoted(row.name), quoted(parameters), identifier(row.function.name)))
    for unit, members in (item for item in library.units.items() if item[0] not in library.python_only):
        parts = root, unit, rows.get(unit)
        files[f"{unit}.cpp"] = library.recall(partial(_unit, library, render, *parts), members, "cpp", parts)
    files["table.cpp"] = render("table.cpp", namespaces=[f"{root}::{namespace(unit)}" for unit in sorted(rows)])
    if root == "builtin":
        files["include/popgen/specified.h"] = library.recall(
            partial(_runtime_header, library, render), library.prelude, "specified.h"
        )
        files["include/popgen/primitives.h"] = library.recall(
            lambda: render("primitives.h", lines=list(map(functions.declaration, primitives.declared()))), [], "rows"
        )
        files["include/popgen/dtype_table.h"] = render(
            "dtype_table.h",
            dtypes=list(DType),
            unsigned=UNSIGNED,
            groups=builders.GROUPS,
            identifier=identifier,
            literal=literal,
        )
        declared = [(one.name, one.declared) for one in library.lowerings if one.declared]
        files["declarations.cpp"] = library.recall(
            lambda: render("declarations.cpp", **declarations.view(library.lowerings)), [], declared
        )
    if library.target or library.rewrites:
        view, rewrites = targets.view(library, root), [rule.function for rule in library.rewrites]
        needed = library.recall(lambda: _declarations(root, rewrites, ()), rewrites, root)
        files["_target.cpp"] = render("target.cpp", declarations=needed, **view)
        files[f"include/popgen/{view['function']}.h"] = render("target.h", **view)
        if library.shipped_as:
            files["extends.txt"] = f"# {HEADER}\n{(library.target or {}).get('extends', '')}\n"
    if library.builders:
        files |= library.recall(partial(_builders, library, render, root), *library.rules_of_builders(), "cpp", root)
    return files
