"""Records a lowering's own gradient, as a subgraph."""

from popgen._registry import Helper, primitive
from popgen.api import Tensor, require

from .dtypes import FLOAT

category, new_input, open_graph = Helper("category"), Helper("new_input"), Helper("open_graph")
close_graph, gradient_node = Helper("close_graph"), Helper("gradient_node")
is_differentiating, set_differentiating = Helper("is_differentiating"), Helper("set_differentiating")


@primitive
def differentiates(outputs: list[Tensor]) -> bool:
    """Whether a lowering with these outputs has to record its own gradient."""
    return is_differentiating() and any(category(output.dtype) >= FLOAT for output in outputs)


@primitive
def begin_gradient(outputs: list[Tensor]) -> list[Tensor]:
    """Opens the subgraph that computes a gradient. Returns the gradients of `outputs`, which are its inputs."""
    set_differentiating(False)
    open_graph()
    return [new_input(output.dtype, output.shape) for output in outputs]


@primitive
def end_gradient(outputs: list[Tensor], arguments: list[Tensor | None], gradients: list[Tensor | None]) -> list[Tensor]:
    """Closes it. Returns copies of `outputs` whose gradients flow to `arguments` through that subgraph alone."""
    require(len(arguments) == len(gradients), f"there are {len(gradients)} gradients for {len(arguments)} tensors")
    pairs = [(x, grad) for x, grad in zip(arguments, gradients, strict=True) if x is not None and grad is not None]
    backward = close_graph([grad for _, grad in pairs])
    set_differentiating(True)
    inputs = outputs + [x for x, _ in pairs]
    return gradient_node(inputs, [x.dtype for x in outputs], [x.shape for x in outputs], backward)
