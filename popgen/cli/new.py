"""`popgen new`."""

from __future__ import annotations

import click

from popgen.cli import options


@click.command
@click.argument("operator")
@options.imports
def new(operator: str, imports: tuple[str, ...]) -> None:
    """Print a starting spec from an operator's schema.

    OPERATOR is such as `aten::foo` or `foo.Tensor`.
    """
    from popgen.loading.code import import_all
    from popgen.maintaining.starting import starting_spec

    import_all(imports)
    print(starting_spec(operator), end="")
