"""`popgen new`."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from popgen.cli import options


@click.command
@click.argument("operator", required=False)
@click.option("--target", type=Path, metavar="NAME", help="Make a folder of this name, with a target that runs.")
@options.imports
def new(operator: str | None, target: Path | None, imports: tuple[str, ...]) -> None:
    """Print a starting spec from an operator's schema, or start a target.

    OPERATOR is such as `aten::foo` or `foo.Tensor`.
    """
    from popgen.loading.code import import_all
    from popgen.maintaining.starting import start_target, starting_spec

    if operator is not None and target is None:
        import_all(imports)
        print(starting_spec(operator), end="")
    elif target is not None and operator is None:
        files = start_target(target)
        print(f"Wrote {', '.join(files)} in {target}. Try `popgen test softplus --target {shlex.quote(str(target))}`.")
    else:
        raise click.UsageError("Give either an OPERATOR or --target.")
