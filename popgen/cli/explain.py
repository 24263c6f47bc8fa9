"""`popgen explain`."""

from __future__ import annotations

from typing import Annotated

from typer import Argument

from popgen.cli.options import Specs


def explain(operator: Annotated[str, Argument(help="Such as `foo` or `foo.Tensor`.")], specs: Specs = None) -> None:
    """Show an operator's schema, its spec, both generated functions and an example graph."""
    from rich.console import Console
    from rich.syntax import Syntax

    from popgen.maintaining.explaining import sections

    console = Console(soft_wrap=True, markup=False, highlight=False)
    for title, language, text in sections(operator, specs or ()):
        console.print(f"== {title}", style="bold")
        console.print(Syntax(text, language, background_color="default").highlight(text.rstrip()), "")
