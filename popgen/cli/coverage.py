"""`popgen coverage`."""

from __future__ import annotations

import shlex
from collections import Counter
from pathlib import Path

import click

from popgen.cli import options


@click.command
@click.argument("model", required=False)
@options.specs
@options.target
@click.option("--core", is_flag=True, help="List only the operators of Core ATen.")
@click.option("--reference", type=Path, metavar="FILE", help="Write the operator reference, in Markdown.")
def coverage(
    model: str | None, specs: tuple[Path, ...], target: str | None, core: bool, reference: Path | None
) -> None:
    """List all the operators that a model lacks; with no model, what is supported.

    MODEL is `file.py:function`, a `.pt2` file, or `hf:NAME`. With a target and no model, it also lists the IR operators
    that are legal, rewritten or missing.
    """
    if core and (model or reference):
        raise click.BadParameter("it takes no model, and writes no reference", param_hint="--core")
    if reference:
        if model or specs or target:
            raise click.BadParameter("it takes no model, specs or target", param_hint="--reference")
        from popgen._files import write_text
        from popgen.maintaining import reference as writer

        write_text(reference, writer.reference())
    elif model:
        _of_model(model, list(specs), target)
    else:
        _of_pytorch(list(specs), target, core)


def _of_pytorch(specs: list[Path], target: str | None, only_core: bool) -> None:
    from popgen.exporting import rules
    from popgen.ir.backend import load_table
    from popgen.pytorch.schemas import core_overloads
    from popgen.trace.dispatch import routes

    chosen = rules.load(specs, target)
    lowerings = load_table(chosen.packages)
    found = routes.routes(lowerings)
    core = {name: routes.SPEC if name in lowerings else found.get(name, routes.NONE) for name in core_overloads()}
    found = core if only_core else found
    for name, route in found.items():
        print(f"{route:14}{name}")
    if target and not only_core:
        from popgen.maintaining.legality import table

        rows = table(chosen.back_half)
        for name, fate, detail in rows:
            print(f"{fate:14}op.{name}{f' ({detail})' if detail else ''}")
        counts = Counter(fate for _, fate, _ in rows).most_common()
        print(f"IR operators: {', '.join(f'{count} {fate}' for fate, count in counts)}")
    print(f"Core ATen: {list(core.values()).count(routes.SPEC)} of {len(core)} overloads have a spec")
    print(", ".join(f"{route}: {count}" for route, count in Counter(found.values()).most_common()))


def _of_model(name: str, specs: list[Path], target: str | None) -> None:
    from popgen import exporting, loading
    from popgen.loading.source import blamed
    from popgen.trace.dispatch.unsupported import surveying
    from popgen.trace.errors import UnsupportedOperators

    source = loading.load(name)
    source.options |= {"specs": specs} if specs else {}
    source.options |= {"target": target} if target else {}
    source.options["verify"] = False
    try:
        with blamed(f"export {name}", source.file), surveying():
            result = exporting.export(source.model, source.args, **source.options)
    except UnsupportedOperators as error:
        for operator, count in Counter(call.operator for call in error.calls).most_common():
            print(f"{operator}: {count} {'call' if count == 1 else 'calls'}{error.reasons.get(operator, '')}")
            lines = Counter((call.file, call.line, call.function) for call in error.calls if call.operator == operator)
            for (file, line, function), times in lines.items():
                print(f"  {times:4} at {file}:{line} in {function}")
        if not error.complete:
            print("The trace stopped early, so the model may lack more.")
        custom = source.file and not all(call.operator.startswith("aten::") for call in error.calls)
        imports = f" --import {shlex.quote(name.rpartition(':')[0])}" if custom else ""
        print(f"`popgen new OPERATOR{imports}` prints a starting spec.")
        raise SystemExit(1) from None
    used = {origin.operator for origin in result.program.origins if "::" in origin.operator}
    print(f"The model lacks nothing: all its {len(used)} operators lower.")
