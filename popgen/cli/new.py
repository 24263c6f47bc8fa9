"""`popgen new`."""

from __future__ import annotations

from typing import Annotated

from typer import Argument

from popgen.cli.options import Imports


def new(
    operator: Annotated[str, Argument(help="Such as `aten::foo` or `foo.Tensor`.")], imports: Imports = None
) -> None:
    """Print a starting spec from an operator's schema."""
    from popgen.loading.code import import_all
    from popgen.maintaining.starting import starting_spec

    import_all(imports or ())
    print(starting_spec(operator), end="")
