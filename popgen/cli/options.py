"""The options that several commands share."""

from pathlib import Path

import click

specs = click.option(
    "--specs", multiple=True, type=Path, metavar="FILE", help="A spec file of your own. Can be repeated."
)
target = click.option("--target", help="The name of a target that comes with popgen, or the folder of your own.")
imports = click.option(
    "--import",
    "imports",
    multiple=True,
    metavar="CODE",
    help="A Python file or module that registers the operator. Can be repeated.",
)
