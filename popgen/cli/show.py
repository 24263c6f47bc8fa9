"""`popgen show`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from popgen.cli.outputs import check_output
from popgen.errors import PopgenError


def show(
    file: Annotated[Path, Argument(help="An ONNX file.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="By default, FILE.svg.")] = None,
    netron: Annotated[bool, Option("--netron", help="Open the file in Netron instead.")] = False,
) -> None:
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
