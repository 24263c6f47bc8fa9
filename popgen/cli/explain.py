"""`popgen explain`."""

from __future__ import annotations

from pathlib import Path

import click

from popgen.cli import options


@click.command
@click.argument("operator")
@options.specs
@options.target
@options.imports
def explain(operator: str, specs: tuple[Path, ...], target: str | None, imports: tuple[str, ...]) -> None:
    """Show an operator's schema, its spec, both generated functions and an example graph.

    OPERATOR is such as `foo` or `foo.Tensor`. For an IR operator, written `op.foo`, it shows where the operator is
    legal, and the rewrites that it is offered to.
    """
    from rich.console import Console
    from rich.syntax import Syntax

    from popgen.loading.code import import_all
    from popgen.maintaining.explaining import sections
    from popgen.maintaining.trying import Bench

    import_all(imports)
    console = Console(soft_wrap=True, markup=False, highlight=False)
    for title, language, text in sections(operator, Bench(specs, target)):
        console.print(f"== {title}", style="bold")
        console.print(Syntax(text, language, background_color="default").highlight(text.rstrip()))
