"""Describes a target's tables for the Python template."""

from __future__ import annotations

import dataclasses
from typing import Any

from popgen.codegen.python.builders import dtype_set
from popgen.codegen.python.syntax import constant, tuple_text
from popgen.codegen.tree import Library, Rewrite


def view(library: Library) -> dict[str, Any]:
    sets: dict[str, str] = {}

    def text(value: Any) -> str:
        if isinstance(value, frozenset):
            sets[dtype_set(value)] = ", ".join(map(constant, sorted(value)))
            return dtype_set(value)
        if isinstance(value, dict):
            return f"{{{', '.join(f'{constant(key)}: {text(item)}' for key, item in value.items())}}}"
        return tuple_text(list(map(text, value))) if isinstance(value, tuple) else constant(value)

    def row(rule: Rewrite) -> str:
        defaults = {one.name: one.default for one in dataclasses.fields(rule) if one.default is not dataclasses.MISSING}
        options = {name: getattr(rule, name) for name, default in defaults.items() if getattr(rule, name) != default}
        module = rule.function.unit.replace("/", ".")
        return text((rule.name, rule.operator, module, rule.function.name, rule.parameters, options))

    fields = {name: value for name, value in (library.target or {}).items() if name != "stages"}
    legal = [(constant(operator), text(rows)) for operator, rows in fields.pop("legal", {}).items()]
    return {
        "fields": [(constant(name), text(value)) for name, value in fields.items()],
        "legal": legal,
        "rewrites": list(map(row, library.rewrites)),
        "sets": sorted(sets.items()),
    }
