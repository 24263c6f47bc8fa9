"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Specs = Annotated[
    list[Path] | None, Option("--specs", metavar="FILE", help="A spec file of your own. Can be repeated.")
]
Target = Annotated[str | None, Option(help="The name of a target that comes with popgen, or the folder of your own.")]
Imports = Annotated[
    list[str] | None,
    Option("--import", metavar="CODE", help="A Python file or module that registers the operator. Can be repeated."),
]
