"""`popgen export`."""

from __future__ import annotations

import re
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from popgen._extras import require
from popgen.cli import options
from popgen.cli.outputs import check_output
from popgen.errors import PopgenError, UnfitOption

if TYPE_CHECKING:
    from popgen.exporting import ExportResult
    from popgen.loading import Source


@click.command
@click.argument("model")
@click.option("--output", "-o", type=Path, metavar="FILE", help="The file to write.")
@click.option(
    "--folder",
    type=Path,
    metavar="DIR",
    help="For hf: a folder to write in place of --output, with the configuration and the tokenizer.",
)
@click.option(
    "--dynamic",
    multiple=True,
    metavar="AXES",
    help="`x:0=batch,1=sequence`, or `0=batch` for every input. Can be repeated.",
)
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="SIZES",
    help="For TorchScript: an example input, as `1,3,224,224` or `int64:1,16`. Can be repeated.",
)
@click.option("--static", is_flag=True, help="Fix all sizes but those given by --dynamic.")
@click.option("--verify", is_flag=True, help="Compare with eager PyTorch, at other sizes too.")
@click.option("--opset", type=int, help="The ONNX opset; by default 20, or 21 for a quantised model.")
@click.option(
    "--external-data", is_flag=True, help="Put weights in a second file: for ONNX FILE.data, even under 2 GB."
)
@click.option("--no-checks", is_flag=True, help="Leave the checks of assumptions out of the graph.")
@click.option(
    "--control-flow",
    type=click.Choice(["graph", "assume"]),
    help="Put a branch on a size into the graph, as by default, or assume the example's side of it.",
)
@options.specs
@options.target
@click.option(
    "--option", "settings", multiple=True, metavar="NAME=VALUE", help="An option of the target. Can be repeated."
)
@click.option("--assume-finite", is_flag=True, help="Leave out the nodes that handle NaN and infinity.")
@click.option("--quantize", type=click.Choice(["int8", "int4"]), help="Store the weights in 8 or in 4 bits.")
@click.option("--architecture", default="", help="For hf: a class of transformers, in place of the checkpoint's.")
@click.option("--revision", default="", help="For hf: a branch, tag or commit on the hub, in place of main.")
@click.option("--subfolder", default="", help="For hf: the folder inside NAME that holds the checkpoint.")
@click.option("--dtype", default="", help="For hf: such as float32, in place of the checkpoint's.")
@click.option("--no-cache", is_flag=True, help="For hf: leave out the key-value cache.")
@click.option("--decoder", is_flag=True, help="For hf: leave out the encoder.")
def export(
    model: str,
    output: Path | None,
    folder: Path | None,
    dynamic: tuple[str, ...],
    inputs: tuple[str, ...],
    static: bool,
    verify: bool,
    opset: int | None,
    external_data: bool,
    no_checks: bool,
    control_flow: str | None,
    specs: tuple[Path, ...],
    target: str | None,
    settings: tuple[str, ...],
    assume_finite: bool,
    quantize: str | None,
    **hub: str | bool,
) -> None:
    """Export a model to an ONNX file, or to that of another target.

    MODEL is `file.py:function`, a TorchScript `.pt` file, a `.pt2` file, or `hf:NAME`.
    """
    from popgen.cli import display

    destination = _destination(output, folder, has_own_inputs=bool(static or dynamic or inputs))
    with display.stages() as stages:
        stages.start(f"Loading {model}")
        from popgen import loading
        from popgen.exporting.options import check_destination
        from popgen.loading import axes
        from popgen.loading.folders import check_folder
        from popgen.loading.source import blamed

        target_options = dict(map(_option, settings))
        if verify and not target:
            require("onnxruntime", "--verify")
        cache_option = ""
        if folder:
            check_folder(folder, [model.removeprefix("hf:"), *specs, target or ""])
            cache_option = _cache_option(specs, target)
            sources, layout = loading.load_for_folder(model, bool(cache_option), **_given(**hub))
        else:
            check_destination(output)
            check_output(output, [model, model.rpartition(":")[0], *specs])
            sources, layout = {"": loading.load(model, inputs, **_given(**hub))}, None
        flags = _given(specs=specs, target=target, external_data=external_data, verify=verify, quantize=quantize)
        flags |= _given(control_flow=control_flow, target_options=target_options, assume_finite=assume_finite)
        flags |= {} if opset is None else {"opset_version": opset}
        flags |= {"check_assumptions": False} if no_checks else {}

        parts, further, sizes = {}, {}, {}
        for name, source in sources.items():
            with blamed(f"set the dynamic axes of {model}"):
                axes.apply(source, static, dynamic)
            given = source.options | flags
            verifies, external = given.pop("verify", False), given.pop("external_data", None)
            stages.start("Tracing")
            with blamed(f"export {model}", source.file):
                exported, result = parts[name] = _exported(source, given, cache_option)
            _warn_of_bfloat16(result, model.startswith("hf:"))
            further[name] = {"Notes": exported.notes + (layout.notes if layout else [])}
            if verifies:
                stages.start("Verifying")
                further[name]["Verified"] = _verified(result, exported)
            exported.unwrap_names(result.program)

        def advance(name: str, done: int, total: int) -> None:
            sizes[name] = total
            stages.advance(done, total)

        stages.start(f"Writing {destination}")
        if layout:
            layout.write(destination, parts, external, advance)
        else:
            result.save(destination, external, partial(advance, ""))
    for name, (_, result) in parts.items():
        print(display.summary(result, destination / name, sizes.get(name, 0), further[name]))


def _destination(output: Path | None, folder: Path | None, has_own_inputs: bool) -> Path:
    destination = output or folder
    if destination is None or (output and folder):
        raise click.UsageError("Give either '--output' / '-o' or '--folder'.")
    if folder and has_own_inputs:
        raise click.UsageError(
            "A folder's runtime chooses the sizes, so --static, --dynamic and --input need --output."
        )
    return destination


def _cache_option(specs: tuple[Path, ...], target: str | None) -> str:
    """The option by which the target writes a cache in place. Only a target that has one can serve a model."""
    from popgen.exporting import rules

    back_half = rules.load(specs, target).back_half
    if not back_half.writes_onnx:
        raise PopgenError(f"a folder holds ONNX, which the target `{back_half.name}` does not write; use --output")
    return back_half.cache_option


def _exported(source: Source, given: dict[str, Any], cache_option: str) -> tuple[Source, ExportResult]:
    """The source is another if the model's cache cannot be shared."""
    from popgen import exporting

    if source.unshared:
        options = {cache_option: True} | given.get("target_options", {})
        try:
            if options[cache_option]:
                return source, exporting.export(source.model, source.args, None, **given | {"target_options": options})
            why = f"the option `{cache_option}` is off"
        except UnfitOption as error:
            if error.option != cache_option:
                raise
            why = error.why
        source, given = source.unshared(why), given | {"target_options": options | {cache_option: False}}
    return source, exporting.export(source.model, source.args, None, **given)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _option(text: str) -> tuple[str, bool | int | str]:
    """A bare name turns an option on."""
    name, is_given, value = text.partition("=")
    if not is_given or value.lower() in ("true", "false"):
        return name, value.lower() != "false"
    return name, int(value) if re.fullmatch("-?[0-9]{1,18}", value) else value


def _verified(result: ExportResult, source: Source) -> list[str]:
    from popgen.exporting.verifying.runtime_release import naming_an_old_runtime
    from popgen.ir.dtypes import DType

    if result._float_twin:
        first, *rest = _verified(result._float_twin(), source)
        result._measure()
        return [f"before quantisation, {first}", *rest]
    with naming_an_old_runtime(result._conversion.target):
        # A reference knows which inputs are valid together only for the source's own dynamic axes.
        errors = [source.reference(result, source.has_own_axes)] if source.reference else []
        errors += [] if source.reference and source.has_own_axes else [result.verify()]
    lines = [f"{result._runner.title} agrees with PyTorch; the largest difference is {max(errors):.1e}"]
    if any(value.dtype in (DType.float16, DType.bfloat16) for value in result.program.graph.outputs):
        lines.append("in 16 bits, an output also passes if it is about as near to the float32 result as PyTorch's")
    return lines


def _warn_of_bfloat16(result: ExportResult, is_hub: bool) -> None:
    from popgen.ir.dtypes import DType

    graph = result.program.graph
    ports = [("feed", "input", value.name, value) for value in graph.inputs]
    ports += [("read", "output", *pair) for pair in zip(result.output_names, graph.outputs, strict=True)]
    narrow = [port[:3] for port in ports if port[3].dtype == DType.bfloat16]
    if narrow and result._conversion.target.writes_onnx:
        verb, kind, name = narrow[0]
        remedy = "add --dtype float32 or --dtype float16" if is_hub else "convert the model and its inputs to float32"
        warnings.warn(
            f"NumPy and browsers cannot {verb} the bfloat16 {kind} `{name}`; for them, {remedy}", stacklevel=1
        )
