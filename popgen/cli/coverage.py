"""`popgen coverage`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from popgen.cli.options import Specs


def coverage(
    model: Annotated[str | None, Argument(help="`file.py:function`, a `.pt2` file, or `hf:NAME`.")] = None,
    specs: Specs = None,
    reference: Annotated[Path | None, Option(metavar="FILE", help="Write the operator reference, in Markdown.")] = None,
) -> None:
    """List all the operators that a model lacks; with no model, what is supported."""
    if reference:
        from popgen.codegen.write import write
        from popgen.maintaining import reference as writer

        write({}, {reference: writer.reference()})
    elif model:
        _of_model(model, specs or [])
    else:
        _of_pytorch(specs or [])


def _of_pytorch(specs: list[Path]) -> None:
    from popgen.codegen.packages import packages
    from popgen.ir.backend import load_table
    from popgen.trace import routes

    found = routes.routes(load_table(packages(specs, None)))
    for name, route in found.items():
        print(f"{route:14}{name}")
    print(", ".join(f"{route}: {count}" for route, count in Counter(found.values()).most_common()))


def _of_model(name: str, specs: list[Path]) -> None:
    from popgen import exporting, loading
    from popgen.loading.source import blamed
    from popgen.trace.locations import UnsupportedOperators

    source = loading.load(name)
    if specs:
        source.options["specs"] = specs
    try:
        with blamed(f"export {name}", source.file):
            result = exporting.export(source.model, source.args, **source.options)
    except UnsupportedOperators as error:
        for operator, count in Counter(call.operator for call in error.calls).most_common():
            print(f"{operator}: {count} {'call' if count == 1 else 'calls'}")
            lines = Counter((call.file, call.line, call.function) for call in error.calls if call.operator == operator)
            for (file, line, function), times in lines.items():
                print(f"  {times:4} at {file}:{line} in {function}")
        if not error.complete:
            print("The trace stopped early, so the model may lack more.")
        print("`popgen new OPERATOR` prints a starting spec.")
        raise Exit(1) from None
    used = {origin.operator for origin in result.program.origins if "::" in origin.operator}
    print(f"The model lacks nothing: all its {len(used)} operators lower.")
