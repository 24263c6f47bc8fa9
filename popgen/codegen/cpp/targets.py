"""Describes a target's tables for the C++ templates."""

from __future__ import annotations

from typing import Any

from popgen.codegen.cpp.builders import dtype_set
from popgen.codegen.cpp.functions import qualified
from popgen.codegen.cpp.syntax import literal, quoted
from popgen.codegen.tree import Library, Rewrite


def _option(default: bool | int | str) -> str:
    if isinstance(default, str):
        return f"std::string({quoted(default)})"
    return literal(default) if isinstance(default, bool) else f"std::int64_t{{{default}}}"


def _row(rule: Rewrite, root: str, is_ours: bool) -> str:
    dtypes = "dtypes::any" if rule.dtypes is None else dtype_set(rule.dtypes) or "DTypeSet{}"
    names = map(quoted, (rule.name, rule.operator, rule.parameters, rule.stage, rule.on, rule.group))
    handler = f"handler<{root}::{qualified(rule.function)}>"
    return f"{{{', '.join([*names, dtypes, str(rule.priority), literal(rule.widen), literal(is_ours), handler])}}}"


def view(library: Library, root: str) -> dict[str, Any]:
    """A user's program links what their folder extends itself, so the function of that folder takes it."""
    fields, is_ours = library.target or {}, bool(library.shipped_as)
    settings = [f"{name} = {quoted(fields[name])}" for name in ("name", "title") if name in fields]
    if "title" not in fields and fields.get("legal"):
        settings.append("title.clear()")
    if "opsets" in fields:
        settings.append(f"opsets = std::pair{literal(fields['opsets'])}")
    if "stages" in fields:
        settings.append(f"stages = {literal(fields['stages'])}")
    if library.builders:
        settings.append(f"add({root}_signatures())")
    settings += [f"options[{quoted(name)}] = {_option(one)}" for name, one in fields.get("options", {}).items()]
    settings += [f"skip({quoted(group)})" for group in fields.get("skip", ())]
    for operator, rows in fields.get("legal", {}).items():
        listed = ", ".join(f"{{{dtype_set(dtypes)}, {since}, {before}}}" for dtypes, since, before in rows if dtypes)
        settings.append(f"legal[{quoted(operator)}] = {{{listed}}}")
    return {
        "function": f"target_{library.shipped_as}" if is_ours else "custom_target",
        "takes_base": not is_ours,
        "parent": is_ours and "extends" in fields and f"target_{fields['extends']}",
        "settings": settings,
        "rewrites": [_row(rule, root, is_ours) for rule in library.rewrites],
    }
