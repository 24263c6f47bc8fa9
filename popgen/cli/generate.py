"""`popgen generate`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

_LANGUAGES = ("python", "cpp")


def generate(
    specs: Annotated[list[Path] | None, typer.Argument(help="Spec files; by default, the built-in ones.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to write to.")] = None,
    lang: Annotated[str, typer.Option(help="The languages to write, with commas between them.")] = "python,cpp",
    check: Annotated[bool, typer.Option("--check", help="Write nothing; fail unless the output is current.")] = False,
) -> None:
    """Turn specs into Python and C++."""
    from popgen.codegen import driver

    languages = tuple(dict.fromkeys(name.strip() for name in lang.split(",")))
    if not set(languages) <= set(_LANGUAGES):
        raise typer.BadParameter(f"the languages are {' and '.join(_LANGUAGES)}, not {lang!r}", param_hint="--lang")
    driver.generate(specs=tuple(specs or ()), out=out, languages=languages, check=check)
    print("The generated code is current." if check else f"Generated {' and '.join(languages)}.")
