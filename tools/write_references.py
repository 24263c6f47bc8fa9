"""Writes the pages of docs/reference/ that follow from the source. With --check, it fails if one is stale."""

from __future__ import annotations

import argparse
import ast
import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import torch

from popgen import _paths, cli, helpers
from popgen._files import write_text
from popgen.codegen.diagnostics import Diagnostic, raise_all
from popgen.codegen.irdefs import DTYPE_GROUPS, Operator, Parameter, read_operators
from popgen.codegen.render import Templates
from popgen.ir.dtypes import DType
from popgen.maintaining import reference
from popgen.passes.rewriting import built_in

FOLDER = _paths.ROOT / "docs" / "reference"
PUBLIC_MODULES = ("popgen", "popgen.api", "popgen.ir", "popgen.ir.ops")
# Which operators have a decomposition depends on the release of PyTorch. The committed page lists those of this one.
TORCH_RELEASE = "2.13."
_LINE_LENGTH = 100


def _render(page: str, **values: Any) -> str:
    return Templates().render(f"docs/{page}", **values).rstrip() + "\n"


def _cell(text: str) -> str:
    """Git hosts and MkDocs escape a `|` in a table differently, but both read an entity."""
    return " ".join(text.split()).replace("|", "&#124;")


class Entry(NamedTuple):
    """A public name. `members` are the methods and properties of a class."""

    name: str
    signature: str
    doc: str
    members: list[Entry]


def _signature(name: str, function: Callable[..., Any]) -> str:
    """Without annotations, many of which name private types."""
    parameters = [
        one.replace(annotation=one.empty, default=... if type(one.default) is object else one.default)
        for one in inspect.signature(function).parameters.values()
        if one.name != "self"
    ]
    text = str(inspect.Signature(parameters)).replace("=Ellipsis", "=...").replace("'", '"')
    if len(name + text) <= _LINE_LENGTH:
        return name + text
    return "\n".join([f"{name}(", *(f"    {one}," for one in text[1:-1].split(", ")), ")"])


def _doc(value: Any) -> str:
    return inspect.cleandoc(value.__doc__ or "")


def _members(owner: type) -> Iterator[Entry]:
    for name, member in vars(owner).items():
        if name.startswith("_") and name != "__call__":
            continue
        if inspect.isfunction(member):
            yield Entry(name, _signature(name, member), _cell(_doc(member)), [])
        elif isinstance(member, property | functools.cached_property):
            yield Entry(name, name, _cell(_doc(member)), [])


def _entry(name: str, value: Any) -> Entry:
    if inspect.isfunction(value):
        return Entry(name, _signature(name, value), _doc(value), [])
    if name == "popgen.ir.Session":  # The only class whose constructor users call with arguments.
        return Entry(name, _signature(name, value), _doc(value), list(_members(value)))
    bases = [f"`{base.__name__}`" for base in value.__bases__ if base.__module__.startswith("popgen")]
    doc = _doc(value) + (f"\n\nA subclass of {' and '.join(bases)}." if bases else "")
    return Entry(name, "", doc.strip(), list(_members(value)))


def python_page() -> str:
    modules = []
    for name in PUBLIC_MODULES:
        module = importlib.import_module(name)
        values = {f"{name}.{one}": getattr(module, one) for one in sorted(module.__all__, key=str.lower)}
        entries = [_entry(one, value) for one, value in values.items() if callable(value)]
        modules.append((name, entries, [one for one, value in values.items() if not callable(value)]))
    return _render("python.md", modules=modules)


def commands_page() -> str:
    commands = []
    root = click.Context(cli.app, info_name="popgen")
    for name, command in cli.app.commands.items():
        context = click.Context(command, root, name)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        commands.append((name, usage, inspect.cleandoc(command.help or ""), _options(context)))
    return _render("commands.md", commands=commands, options=_options(root))


def _options(context: click.Context) -> list[tuple[str, str]]:
    records = (one.get_help_record(context) for one in context.command.params if isinstance(one, click.Option))
    return [(flag.replace("|", ", "), _cell(text)) for flag, text in filter(None, records)]


def helpers_page() -> str:
    source = Path(helpers.__file__).read_text(encoding="utf-8")
    headings = {number: line[2:] for number, line in enumerate(source.splitlines(), 1) if line.startswith("# ")}
    groups: dict[str, list[tuple[str, str]]] = {heading: [] for heading in headings.values()}
    for statement in ast.parse(source).body[1:]:
        if isinstance(statement, ast.Expr):
            call, _, meaning = ast.literal_eval(statement.value).partition("`: ")
            heading = headings[max(number for number in headings if number < statement.lineno)]
            groups[heading].append((f"{call}`", _cell(meaning)))
    return _render("helpers.md", groups=groups)


def _dtypes(operator: Operator, variable: str) -> str:
    return _dtype_names(set(operator.dtypes[variable]))


def _dtype_names(left: set[DType]) -> str:
    names = []
    for name, group in sorted(DTYPE_GROUPS.items(), key=lambda item: -len(item[1])):
        if group <= left:
            names.append(name)
            left -= group
    return ", ".join(names)


def _parameter(operator: Operator, parameter: Parameter) -> str:
    """In the notation of the YAML file."""
    operand, kind = parameter.operand, parameter.variable or parameter.operand.kind
    if kind == f"{operand.name}_type":
        kind = _dtypes(operator, kind)
    kind += "?" * operand.optional + "[]" * operand.variadic
    default = f'"{operand.default}"' if isinstance(operand.default, str) else operand.default
    return f"{operand.name}: {kind}" + ("" if default is None else f" = {default}")


def _ir_row(operator: Operator) -> tuple[str, ...]:
    results = [
        (f"{output.derive.removesuffix('_type')}({output.source})" if output.derive else str(output.source))
        + "[]" * operand.variadic
        for output, operand in zip(operator.outputs, operator.signature.outputs, strict=True)
    ]
    call = f"({', '.join(_parameter(operator, one) for one in operator.parameters)}) -> {', '.join(results)}"
    variables = [f"{one}: {_dtypes(operator, one)}" for one in operator.dtypes if not one.endswith("_type")]
    return operator.name, call, "; ".join(variables), operator.signature.onnx, _cell(operator.doc)


def _core_types(operator: Operator) -> str:
    """Those in which the target `core` keeps it. No writer sees an `identity`."""
    allowed = operator.dtypes.get("T", DType) if operator.name != "identity" else ()
    return _dtype_names({dtype for dtype in allowed if built_in("core").is_legal(operator.name, dtype, 0)})


def ir_page() -> str:
    groups, structural = [], ["size_tensor", "check", "if", "loop"]
    core: dict[str, list[str]] = {}
    for path in sorted((_paths.SPECS / "ir").glob("*.yaml")):
        operators: dict[str, Operator] = {}
        errors: list[Diagnostic] = []
        read_operators(path, operators, errors)
        raise_all(errors)
        comment = re.match(r"(#.*\n)*", path.read_text(encoding="utf-8"))
        about = re.sub(r"(?m)^# ?", "", comment[0]).strip() if comment else ""
        groups.append((path.stem.replace("_", " ").capitalize(), about, list(map(_ir_row, operators.values()))))
        for operator in operators.values():
            if dtypes := _core_types(operator):
                core.setdefault(dtypes, []).append(operator.name)
    count = sum(map(len, [*core.values(), structural]))
    return _render("ir.md", groups=groups, core=core, structural=structural, count=count)


PAGES = {"python.md": python_page, "commands.md": commands_page, "helpers.md": helpers_page, "ir.md": ir_page}
if torch.__version__.startswith(TORCH_RELEASE):
    PAGES["operators.md"] = reference.reference


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail unless every page is current")
    check = parser.parse_args(arguments).check
    texts = {FOLDER / name: page() for name, page in PAGES.items()}
    stale = [path for path, text in texts.items() if not path.exists() or path.read_text(encoding="utf-8") != text]
    if check and stale:
        sys.exit(f"Stale in docs/reference: {', '.join(path.name for path in stale)}. Run `make generate`.")
    for path in stale:
        write_text(path, texts[path])


if __name__ == "__main__":
    main()
