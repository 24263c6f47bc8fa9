"""`popgen.export`: a model, through the tracer and the passes, to its target's file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import IO, Any

import torch

from popgen._deferred import defer_modules
from popgen._garbage import without_collection
from popgen.errors import PopgenError, reporting_crashes
from popgen.exporting import options, quantising, rules
from popgen.exporting.arguments import Arguments
from popgen.exporting.demands import demands
from popgen.exporting.dynamic_shapes import inputs_of
from popgen.exporting.exported import Exported
from popgen.exporting.probing import example_sizes
from popgen.exporting.result import ExportResult
from popgen.exporting.tracing import trace
from popgen.targets import writing
from popgen.trace.request import Ranges, Request

defer_modules(globals())
from popgen.exporting import programs, ranges  # noqa: E402

__all__ = ["ExportResult", "export"]


@without_collection()
@reporting_crashes()
def export(
    model: Any,
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: Any = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    opset_version: int | None = None,
    external_data: bool | None = None,
    verify: bool = False,
    check_assumptions: bool = True,
    control_flow: str = "graph",
    grad: str | Sequence[str] | None = None,
    specs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    target: str | os.PathLike[str] | None = None,
    target_options: Mapping[str, Any] | None = None,
    assume_finite: bool = False,
    quantize: str | None = None,
    **torch_options: Any,
) -> ExportResult:
    """Export a module, a function or an `ExportedProgram`, as it runs on `args` and `kwargs`, and save it to `f`.

    `dynamic_shapes` mirrors the arguments, with `{axis: "name"}` for each tensor. `verify` runs the graph beside eager
    PyTorch before anything is saved. `check_assumptions=False` leaves out the checks that make a run fail where its
    sizes break an assumption. With `control_flow="assume"`, a branch on a size keeps the example's side and becomes
    an assumption, in place of an `If`. `target_options` sets the options that the `target` declares.
    `assume_finite=True` promises that no value is NaN or infinite, and leaves out the nodes that handle them.
    `quantize="int8"` or `"int4"` stores the weights in that many bits. Other keywords are those of `torch.onnx.export`.
    """
    settings = options.settings(opset_version, torch_options)
    options.check_destination(f)
    chosen = rules.load(specs, target, target_options, assume_finite)
    if f is not None:
        writing.require_writer(chosen.back_half)
    differentiated = options.names("grad", [grad] if isinstance(grad, str) else grad)
    width = quantising.bits(quantize, chosen.back_half, opset_version, bool(differentiated), settings.export_params)

    args, kwargs = options.call_arguments(args, kwargs, settings.legacy)
    program = model if isinstance(model, torch.export.ExportedProgram) else None
    if program is not None:
        model, args, kwargs = programs.unpacked(program, args, kwargs)
    if not callable(model):
        raise PopgenError(
            f"The model must be a module, a function or an ExportedProgram, not a {type(model).__name__}."
        )
    arguments = Arguments(model, args, kwargs)
    inputs, declared = inputs_of(arguments, options.names("input_names", input_names), dynamic_shapes, dynamic_axes)
    binding: Ranges = {}
    if program is not None:
        inputs, binding = programs.with_dynamic_sizes(program, arguments, inputs)
    outputs = options.names("output_names", output_names, taken=[one.name for one in inputs])

    request = Request(model, arguments.tree, arguments.leaves, inputs, outputs, settings.training, bool(differentiated))
    request.assumes_sizes = options.assumes_sizes(control_flow) or bool(chosen.options.get("assume_sizes"))
    request.sources, request.opset = differentiated, settings.opset

    def converted(bits: int | None, opset: int | None) -> ExportResult:
        captured = trace(request, chosen)
        if binding:
            ranges.add_checks(captured.program, binding, "the range of the ExportedProgram")
        demanded = [one.assumption for one in demands(captured.program, example_sizes(request))]
        if differentiated:
            from popgen.exporting.gradients import add_gradients  # Most exports need none of its imports.

            add_gradients(captured, differentiated, chosen)
        options.check_axis_owners(dynamic_axes, captured.program)
        if not settings.export_params:
            options.drop_parameters(captured)
        conversion = chosen.conversion(captured.program, settings, check_assumptions)
        conversion.opset = quantising.default_opset(settings.opset, captured.program, bits) if opset is None else opset
        conversion.quantisation = quantising.quantisation(bits, captured)
        float_twin = partial(converted, None, conversion.opset) if bits else None
        exported = Exported(request, captured, chosen, conversion)
        if exported.guesses and check_assumptions:
            from popgen.exporting.running.trial import try_example  # Most exports run nothing.

            try_example(exported)
        return ExportResult(exported, demanded, declared, float_twin)

    result = converted(width, opset_version)
    if verify:
        result.verify()
    if f is not None:
        result.save(f, external_data=external_data)
    if settings.verbose:
        print(result)
    return result
