"""`popgen show`."""

from __future__ import annotations

from pathlib import Path

import click

from popgen.cli.outputs import check_output
from popgen.errors import PopgenError


@click.command
@click.argument("file", type=Path)
@click.option("--output", "-o", type=Path, metavar="FILE", help="By default, FILE.svg.")
@click.option("--netron", is_flag=True, help="Open the file in Netron instead.")
def show(file: Path, output: Path | None, netron: bool) -> None:
    """Draw the graph of an ONNX file, as an SVG or in Netron."""
    from popgen._files import write_text
    from popgen.maintaining import drawing

    model = drawing.read(file)
    if netron:
        try:
            import netron as viewer
        except ModuleNotFoundError:
            raise PopgenError("--netron needs Netron: pip install netron") from None
        viewer.start(str(file))
        viewer.wait()
        return
    output = output or file.with_name(f"{file.stem}.svg")
    check_output(output, [file])
    write_text(output, drawing.svg(model))
    print(f"Drew {output}")
