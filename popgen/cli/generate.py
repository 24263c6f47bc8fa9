"""`popgen generate`."""

from __future__ import annotations

import gc
from pathlib import Path
from typing import Annotated

import typer

from popgen._garbage import without_collection
from popgen.cli.options import Target
from popgen.cli.outputs import check_output


def generate(
    specs: Annotated[list[Path] | None, typer.Argument(help="Spec files; by default, the built-in ones.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to write to.")] = None,
    lang: Annotated[str, typer.Option(help="The languages to write, with commas between them.")] = "python,cpp",
    check: Annotated[bool, typer.Option("--check", help="Write nothing; fail unless the output is current.")] = False,
    target: Target = None,
    depfile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write what the output depends on, for make.")
    ] = None,
) -> None:
    """Turn specs into Python and C++."""
    check_output(depfile, specs or ())
    languages = tuple(dict.fromkeys(name.strip() for name in lang.split(",")))
    with without_collection():
        from popgen.codegen import driver

        driver.generate(tuple(specs or ()), out, languages, check=check, target=target, depfile=depfile)
        gc.freeze()  # The process ends next, and a search for garbage would only delay the build that waits for it.
    print("The generated code is current." if check else "Generated.")
