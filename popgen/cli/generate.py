"""`popgen generate`."""

from __future__ import annotations

import gc
from pathlib import Path

import click

from popgen._garbage import without_collection
from popgen.cli import options
from popgen.cli.outputs import check_output


@click.command
@click.argument("specs", nargs=-1, type=Path)
@click.option("--out", type=Path, metavar="DIR", help="The folder to write to.")
@click.option(
    "--lang", default="python,cpp", show_default=True, help="The languages to write, with commas between them."
)
@click.option("--check", is_flag=True, help="Write nothing; fail unless the output is current.")
@options.target
@click.option("--depfile", type=Path, metavar="FILE", help="Write what the output depends on, for make.")
def generate(
    specs: tuple[Path, ...], out: Path | None, lang: str, check: bool, target: str | None, depfile: Path | None
) -> None:
    """Turn specs into Python and C++.

    SPECS are spec files; by default, the built-in ones.
    """
    check_output(depfile, specs)
    languages = tuple(dict.fromkeys(name.strip() for name in lang.split(",")))
    with without_collection():
        from popgen.codegen import driver

        driver.generate(specs, out, languages, check=check, target=target, depfile=depfile)
        gc.freeze()  # The process ends next, and a search for garbage would only delay the build that waits for it.
    print("The generated code is current." if check else "Generated.")
