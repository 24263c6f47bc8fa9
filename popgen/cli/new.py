"""`popgen new`."""

from __future__ import annotations

from typing import Annotated

from typer import Argument


def new(operator: Annotated[str, Argument(help="Such as `aten::foo` or `foo.Tensor`.")]) -> None:
    """Print a starting spec from an operator's schema."""
    from popgen.maintaining.starting import starting_spec

    print(starting_spec(operator), end="")
