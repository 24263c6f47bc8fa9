"""Lays out the generated Python files."""

from __future__ import annotations

from functools import partial
from typing import Any

from popgen.codegen.irdefs import TRAITS
from popgen.codegen.python import builders, targets
from popgen.codegen.python.functions import Printer
from popgen.codegen.python.syntax import constant
from popgen.codegen.render import Templates
from popgen.codegen.tree import Function, Library


def _values(functions: list[dict[str, Any]]) -> str:
    """The code in the views of `functions`, to find the names that it needs."""
    return " ".join(
        " ".join(value) if key == "body" else str(value)
        for function in functions
        for key, value in function.items()
        if key not in ("comment", "doc", "name", "groups")
    )


def _own(library: Library) -> frozenset[str]:
    return frozenset(builder.operator.name for builder in library.builders)


def function_text(function: Function, library: Library, templates: Templates) -> str:
    return templates.macro("python/macros", "definition", Printer(function.unit, _own(library)).function(function))


def _unit(library: Library, templates: Templates, unit: str) -> str:
    printer = Printer(unit, _own(library), unit == "prelude" and library.is_runtime(unit))
    views = [printer.function(function) for function in library.units[unit]]
    return templates.render("python/unit.py", unit=unit, imports=printer.imports(_values(views)), functions=views)


def _builders(library: Library, templates: Templates) -> dict[str, str]:
    printer = Printer("op", _own(library))
    views = [builders.view(printer, builder) for builder in library.builders]
    sets = {
        builders.dtype_set(allowed): sorted(allowed)
        for one in library.builders
        for allowed in one.operator.dtypes.values()
    }
    signatures = [builder.operator.signature for builder in library.builders]
    return {
        "op.py": templates.render(
            "python/op.py",
            imports=printer.imports(f"DType {_values(views)}"),
            sets=[(name, ", ".join(map(constant, members))) for name, members in sorted(sets.items())],
            builders=views,
        ),
        "operators.py": templates.render("python/operators.py", signatures=signatures, constant=constant),
    }


def _table(library: Library, templates: Templates) -> str:
    """Our template writes `lines`. A target's own may write `rows`, which have the same in parts."""
    rows, lines = [], []
    for one in sorted(library.lowerings, key=lambda one: one.name):
        module, function = one.function.unit.replace("/", "."), one.function.name
        rows.append((constant(one.name), constant(module), constant(function), one.parameters))
        lines.append((constant(one.name), constant(" ".join([module, function, *map(":".join, one.parameters)]))))
    return templates.render("python/table.py", rows=rows, lines=lines)


def emit(library: Library, templates: Templates) -> dict[str, str]:
    """The files of `python/`, by their paths in it."""
    files = {}
    for unit, functions in library.units.items():
        files[f"{unit}.py"] = library.recall(partial(_unit, library, templates, unit), functions, "python", unit)
    files["table.py"] = _table(library, templates)
    for table in dict.fromkeys(one.table for one in library.tabled):
        rules = [one for one in library.tabled if one.table == table]
        files[f"{table}.py"] = templates.render("python/tabled.py", table=table, rules=rules)
    if library.target or library.rewrites:
        files["_target.py"] = templates.render("python/target.py", **targets.view(library))
    operators = [builder.operator for builder in library.builders]
    if any(one.traits for one in operators):
        traits = [(name, text, [one.name for one in operators if name in one.traits]) for name, text in TRAITS.items()]
        files["traits.py"] = templates.render("python/traits.py", traits=traits)
    if library.builders:
        files |= library.recall(partial(_builders, library, templates), *library.rules_of_builders(), "python")
    return files
