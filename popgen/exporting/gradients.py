"""Adds the gradients that `grad=` asks for to a traced program."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from popgen import differentiate
from popgen._spelling import suggestion
from popgen.errors import PopgenError
from popgen.exporting.rules import Rules
from popgen.pytorch import hooks
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.trace.request import Capture


def add_gradients(captured: Capture, wanted: Sequence[str], rules: Rules) -> None:
    """They follow the model's own outputs, as `<name>.grad`. The word `parameters` stands for all that are trained."""
    program = captured.program
    sources = {value.name: value for value in program.graph.inputs}
    sources |= {name: program.weights[stored].value for name, stored in captured.keys.items()}
    trained = [name for name, x in captured.state.items() if isinstance(x, torch.nn.Parameter) and x.requires_grad]
    names = [one for name in wanted for one in (trained if name == "parameters" and name not in sources else [name])]
    if not names:
        raise PopgenError('`grad="parameters"` finds no parameter that requires a gradient.')
    for name in names:
        if name not in sources:
            raise PopgenError(f"`grad` names `{name}`, which is no input and no weight.{suggestion(name, sources)}")
        if f"{name}.grad" in program.output_names or names.count(name) > 1:
            raise PopgenError(f"There would be two outputs named `{name}.grad`.")
        if sources[name].name in program.weights:
            if hooks.has_gradient_hooks(captured.state[sources[name].name]):
                raise PopgenError(f"`{name}` has a hook on its gradient, which a graph cannot run.")
            program.weights[sources[name].name].pinned = True
    at = len(program.output_names) - len(captured.updated)
    if not at:
        raise PopgenError("`grad` needs a loss as the model's first output.")
    ir, loss = rules.builder(program), program.graph.outputs[0]
    found = differentiate.gradients(ir, loss, [sources[name] for name in names], packages=rules.packages)
    program.graph.outputs[at:at] = found
    program.output_names[at:at] = [f"{name}.grad" for name in names]
    captured.dtypes[at:at] = [TORCH_TYPES[value.dtype] for value in found]
    captured.differentiated = names
    differentiate.remove_gradient_marks(program)
