"""What the tracer is asked to trace, and what it hands back."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from popgen._fields import Fields
from popgen.ir.graph import Origin, Program
from popgen.trace.autograd.state import Needs
from popgen.trace.constants import Recipe
from popgen.trace.model import structure
from popgen.trace.sizes.numbers import SYMBOLIC


class Axis(NamedTuple):
    """A dynamic size: `scale * name + offset`. An `automatic` one may turn out to be fixed."""

    name: str
    scale: int = 1
    offset: int = 0
    automatic: bool = False

    def __str__(self) -> str:
        return f"{self.scale}*" * (self.scale != 1) + self.name + f"{self.offset:+}" * bool(self.offset)


class Input(NamedTuple):
    """A leaf of the arguments that is an input of the graph: a tensor, or an integer that is dynamic as its axis 0."""

    leaf: int
    name: str
    axes: dict[int, Axis]


# The least and the greatest length of an axis, by the name of an input and its index.
# None is no upper bound.
Ranges = dict[tuple[str, int], tuple[int, int | None]]


class Request(Fields):
    """What to trace. `tree` is `(args, kwargs)`, with `leaves`. `training` overrides the mode of all modules."""

    model: Callable[..., Any]
    tree: structure.Tree
    leaves: list[Any]
    inputs: list[Input]
    output_names: Sequence[str] = ()
    training: bool | None = None
    differentiating: bool = False
    exporting: bool = True
    in_onnx_export: bool = False  # What `torch.onnx.is_in_onnx_export` tells the model.
    writes_onnx: bool = True  # Else the eager path is kept wherever it can be traced.
    opset: int = 20  # The one in which the ONNX operators that the model names are meant.
    # For a graph that runs on its own results: the parameters that it trains. What the model writes changes too.
    trained: Sequence[torch.Tensor] | None = None
    assumes_sizes: bool = False  # Keep the example's side of each branch on a size, with a check.
    sources: Sequence[str] = ()  # The names whose gradients the export will add.
    watch: bool = False  # Make the result of every call an output, after the model's own.


class Capture(Fields):
    """`tree` builds the model's result from `leaves`, where `OUTPUT` stands for the next output of the graph."""

    program: Program
    tree: structure.Tree
    leaves: list[Any]
    dtypes: list[torch.dtype]  # Of the outputs, before a pass splits the complex ones.
    updated: list[str]
    state: dict[str, torch.Tensor]  # The model's named tensors.
    keys: dict[str, str]  # Each of their names, to the key in `state`.
    watched: list[tuple[Origin, Recipe]]
    guesses: dict[int, str]  # By its origin, the reason for each check that the example itself may fail.
    autograd: Needs  # What the model's own use of autograd needs.
    differentiated: Sequence[str] = ()


OUTPUT = object()


def is_output(leaf: Any) -> bool:
    return isinstance(leaf, (torch.Tensor, int, float, *SYMBOLIC))
