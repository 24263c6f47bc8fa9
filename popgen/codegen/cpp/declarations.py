"""Describes the defaults of the schemas' arguments for the C++ template."""

from __future__ import annotations

import hashlib
from typing import Any

from popgen.codegen.cpp.syntax import literal, quoted
from popgen.codegen.tree import Lowering


def _boxed(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"Boxed(Boxed::Kind::list, List<Boxed>{{{', '.join(map(_boxed, value))}}})"
    return f"Boxed({literal(value)})"


def view(lowerings: list[Lowering]) -> dict[str, Any]:
    """Each default is a function. It is named for its value, so that a new one changes no other row."""
    values: dict[str, str] = {}
    rows = []
    for lowering in sorted(lowerings, key=lambda one: one.name):
        for one in lowering.declared:
            function = "nullptr"
            if one.has_default:
                if (text := _boxed(one.default)) not in values:
                    values[text] = f"value_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
                function = values[text]
            rows.append((quoted(lowering.name), quoted(one.name), one.length, function))
    return {"values": dict(sorted(values.items())), "rows": rows}
