"""`popgen explain`."""

from __future__ import annotations

from typing import Annotated

from typer import Argument

from popgen.cli.options import Imports, Specs, Target


def explain(
    operator: Annotated[str, Argument(help="Such as `foo` or `foo.Tensor`.")],
    specs: Specs = None,
    target: Target = None,
    imports: Imports = None,
) -> None:
    """Show an operator's schema, its spec, both generated functions and an example graph."""
    from rich.console import Console
    from rich.syntax import Syntax

    from popgen.loading.code import import_all
    from popgen.maintaining.explaining import sections
    from popgen.maintaining.trying import Bench

    import_all(imports or ())
    console = Console(soft_wrap=True, markup=False, highlight=False)
    for title, language, text in sections(operator, Bench(specs or (), target)):
        console.print(f"== {title}", style="bold")
        console.print(Syntax(text, language, background_color="default").highlight(text.rstrip()))
