"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Specs = Annotated[
    list[Path] | None, Option("--specs", metavar="FILE", help="A spec file of your own. Can be repeated.")
]
