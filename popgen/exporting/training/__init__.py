"""`popgen.export_training_step`: a model's loss, its gradients and an optimizer's update, as one graph."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import IO, Any

import torch

from popgen import differentiate
from popgen._garbage import without_collection
from popgen.errors import PopgenError, reporting_crashes
from popgen.exporting import options, rules
from popgen.exporting.arguments import Arguments
from popgen.exporting.dynamic_shapes import inputs_of
from popgen.exporting.exported import Exported
from popgen.exporting.tracing import trace
from popgen.exporting.training.optimizers import Updater, check_optimizer, clipped
from popgen.exporting.training.stepping import Stepper
from popgen.exporting.training.usage import use_flags
from popgen.ir.graph import Origin
from popgen.pytorch import hooks
from popgen.targets import writing
from popgen.trace.request import Capture, Request

__all__ = ["TrainingStep", "export_training_step"]


class TrainingStep:
    """An exported step, with its own copy of all that training changes. Calling it trains that copy.

    `state_names` are the inputs that have an output `<name>.updated`; `rate_names` are the learning rates.
    """

    def __init__(self, exported: Exported, state: list[str], rates: list[str]) -> None:
        self._exported, self.state_names, self.rate_names = exported, state, rates

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._exported, self.state_names)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Take one step, and return what the model returns. A step that fails changes nothing."""
        return self._stepper.call(args, kwargs)

    def set_learning_rate(self, rate: float, group: int = 0) -> None:
        """Set the learning rate of one of the optimizer's parameter groups, for the steps from now on."""
        if not 0 <= group < len(self.rate_names):
            raise PopgenError(f"There is no parameter group {group}; the optimizer has {len(self.rate_names)}.")
        self._stepper.fill(self.rate_names[group], rate)

    def state_dict(self) -> dict[str, torch.Tensor]:
        """The model's parameters and buffers that training changes, for `load_state_dict(…, strict=False)`."""
        keys = self._exported.captured.keys
        return {name: self._stepper.read(key) for name, key in keys.items() if key in self.state_names}

    def save(self, f: str | os.PathLike[str] | IO[bytes], external_data: bool | None = None) -> None:
        """The file holds the state after the steps so far, so it is also a checkpoint."""
        if "_stepper" in vars(self):
            self._stepper.store()
        writing.save(self._exported.conversion, f, external_data)


@without_collection()
@reporting_crashes()
def export_training_step(
    model: Any,
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    optimizer: torch.optim.Optimizer,
    max_grad_norm: float | None = None,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: Any = None,
    opset_version: int | None = None,
    external_data: bool | None = None,
    check_assumptions: bool = True,
    specs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    target: str | os.PathLike[str] | None = None,
    target_options: Mapping[str, Any] | None = None,
    assume_finite: bool = False,
) -> TrainingStep:
    """Export `model(*args, **kwargs)`, whose first output is the loss, followed by `backward` and `optimizer.step`.

    `max_grad_norm` clips the gradients in between, as `clip_grad_norm_` does. Other keywords are those of `export`.
    """
    check_optimizer(optimizer)
    if max_grad_norm is not None and not (isinstance(max_grad_norm, int | float) and max_grad_norm > 0):
        raise PopgenError(f"`max_grad_norm` must be a positive number, not {max_grad_norm!r}.")
    if not callable(model):
        raise PopgenError(f"The model must be a module or a function, not a {type(model).__name__}.")
    settings = options.settings(opset_version, {})
    options.check_destination(f)
    chosen = rules.load(specs, target, target_options, assume_finite)
    if f is not None:
        writing.require_writer(chosen.back_half)
    arguments = Arguments(model, *options.call_arguments(args, kwargs))
    inputs, _ = inputs_of(arguments, options.names("input_names", input_names), dynamic_shapes, None)
    outputs = options.names("output_names", output_names, taken=[one.name for one in inputs])
    trained = [one for group in optimizer.param_groups for one in group["params"] if one.requires_grad]
    request = Request(model, arguments.tree, arguments.leaves, inputs, outputs, differentiating=True, trained=trained)
    request.opset, request.assumes_sizes = settings.opset, bool(chosen.options.get("assume_sizes"))
    captured = trace(request, chosen)

    program = captured.program
    updater = _add_update(captured, optimizer, max_grad_norm, chosen)
    exported = Exported(request, captured, chosen, chosen.conversion(program, settings, check_assumptions))
    # An initializer that is also an input is ONNX's default value: the first step needs only the data.
    state = [name for name in dict.fromkeys([*captured.updated, *updater.updated]) if name in program.weights]
    for name in [*state, *updater.rates]:
        if (weight := program.weights.get(name)) and weight.array is not None:
            weight.array = weight.array.copy()
            program.graph.inputs.append(weight.value)
    step = TrainingStep(exported, state, updater.rates)
    if f is not None:
        step.save(f, external_data)
    return step


def _trained(captured: Capture, optimizer: torch.optim.Optimizer) -> dict[str, tuple[torch.Tensor, int]]:
    """Each parameter that the loss depends on, with the index of its group. PyTorch's optimizers skip the others."""
    program, names = captured.program, {id(tensor): name for name, tensor in captured.state.items()}
    if len(program.output_names) == len(captured.updated):
        raise PopgenError("A training step needs a loss as the model's first output.")
    influences = differentiate.influences(program.graph, program.graph.outputs[0])
    trained = {}
    for index, group in enumerate(optimizer.param_groups):
        for parameter in group["params"]:
            if (name := names.get(id(parameter))) is None:
                what = f"a tensor of shape {list(parameter.shape)}"
                raise PopgenError(f"The optimizer trains {what}, which is no parameter of the model.")
            if parameter.requires_grad and program.weights[name].value in influences:
                if parameter.is_complex() or parameter.is_meta:
                    raise PopgenError(f"`{name}` is complex or has no data, so a training step cannot update it.")
                if hooks.has_gradient_hooks(parameter) or hooks.has_accumulation_hooks(parameter):
                    raise PopgenError(f"`{name}` has a hook on its gradient, which a graph cannot run.")
                trained[name] = parameter, index
    if not trained:
        raise PopgenError("The loss depends on none of the optimizer's parameters.")
    return trained


def _add_update(
    captured: Capture, optimizer: torch.optim.Optimizer, max_grad_norm: float | None, chosen: rules.Rules
) -> Updater:
    program, trained = captured.program, _trained(captured, optimizer)
    ir = chosen.builder(program)
    sources = [program.weights[name].value for name in trained]
    flags = dict(zip(trained, use_flags(ir, program.graph.outputs[0], sources), strict=True))
    gradients = differentiate.gradients(ir, program.graph.outputs[0], sources, packages=chosen.packages)
    ir.origin = len(program.origins)
    program.origins.append(Origin(type(optimizer).__name__, "optimizer"))
    if max_grad_norm is not None:
        gradients = clipped(ir, gradients, float(max_grad_norm))
    outputs = dict(zip(program.output_names, program.graph.outputs, strict=True))
    updater = Updater(ir, optimizer)
    for (name, (parameter, index)), source, gradient in zip(trained.items(), sources, gradients, strict=True):
        program.weights[name].pinned = True
        # The model may have written the parameter itself.
        updater.update(name, parameter, index, outputs.get(f"{name}.updated", source), gradient, flags[name])
    outputs |= {f"{name}.updated": value for name, value in updater.updated.items()}
    program.output_names, program.graph.outputs = list(outputs), list(outputs.values())
    differentiate.remove_gradient_marks(program)
    return updater
