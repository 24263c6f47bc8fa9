"""`popgen export`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from popgen.cli.options import Specs, Target
from popgen.cli.outputs import check_output

if TYPE_CHECKING:
    from popgen.exporting import ExportResult
    from popgen.loading import Source

_HUB = "Options for hf: models"


def export(
    model: Annotated[str, Argument(help="`file.py:function`, a `.pt2` file, or `hf:NAME`.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The ONNX file to write.")],
    dynamic: Annotated[
        list[str] | None,
        Option(metavar="AXES", help="`x:0=batch,1=sequence`, or `0=batch` for every input. Can be repeated."),
    ] = None,
    static: Annotated[bool, Option("--static", help="Fix all sizes but those given by --dynamic.")] = False,
    verify: Annotated[bool, Option("--verify", help="Compare with eager PyTorch, at other sizes too.")] = False,
    opset: Annotated[int | None, Option(help="The ONNX opset; by default, 20.")] = None,
    external_data: Annotated[
        bool, Option("--external-data", help="Put weights in FILE.data, even under 2 GB.")
    ] = False,
    no_checks: Annotated[bool, Option("--no-checks", help="Leave the checks of assumptions out of the graph.")] = False,
    specs: Specs = None,
    target: Target = None,
    architecture: Annotated[
        str, Option(help="A class of transformers, in place of the checkpoint's.", rich_help_panel=_HUB)
    ] = "",
    dtype: Annotated[str, Option(help="Such as float32, in place of the checkpoint's.", rich_help_panel=_HUB)] = "",
    no_cache: Annotated[
        bool, Option("--no-cache", help="Leave out the key-value cache.", rich_help_panel=_HUB)
    ] = False,
    decoder: Annotated[bool, Option("--decoder", help="Leave out the encoder.", rich_help_panel=_HUB)] = False,
) -> None:
    """Export a model to an ONNX file."""
    from popgen.cli import display

    with display.stages() as stages:
        stages.start(f"Loading {model}")
        from popgen import exporting, loading
        from popgen.exporting.options import check_destination
        from popgen.loading import axes
        from popgen.loading.source import blamed

        check_destination(output)
        check_output(output, [model, model.rpartition(":")[0], *(specs or ())])
        source = loading.load(
            model, **_given(architecture=architecture, dtype=dtype, no_cache=no_cache, decoder=decoder)
        )
        with blamed(f"set the dynamic axes of {model}"):
            axes.apply(source, static, dynamic or ())
        options = source.options | _given(specs=specs, target=target, external_data=external_data, verify=verify)
        options |= {} if opset is None else {"opset_version": opset}
        options |= {"check_assumptions": False} if no_checks else {}
        verify, external = options.pop("verify", False), options.pop("external_data", None)

        stages.start("Tracing")
        with blamed(f"export {model}", source.file):
            result = exporting.export(source.model, source.args, None, **options)
        further = {"Notes": source.notes}
        if verify:
            stages.start("Verifying")
            further["Verified"] = [_verified(result, source)]
        source.unwrap_names(result.program)

        stages.start(f"Writing {output}")
        size = 0

        def advance(done: int, total: int) -> None:
            nonlocal size
            size = total
            stages.advance(done, total)

        result.save(output, external, advance)
    print(display.summary(result, output, size, further))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _verified(result: ExportResult, source: Source) -> str:
    runs = [source.args, *source.other_args]
    error = max(map(result.verify, runs)) if source.other_args else result.verify()
    return f"ONNX Runtime agrees with PyTorch; the largest difference is {error:.1e}"
