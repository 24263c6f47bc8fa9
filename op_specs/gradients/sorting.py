"""The gradient of `mode`, which always has to choose among equal elements."""

from popgen.api import gradient, require
from popgen.helpers import dimension, provably
from popgen.operatorfactory import op

from ..aten.tensors import full_like, with_size


@gradient("mode")
def mode_gradient(grads, outputs, x, dim):
    if x.rank == 0:
        return grads[0]
    axis = dimension(dim, x)
    # PyTorch picks the element by an unstable sort, which keeps the order of up to 16.
    require(provably(x.shape[axis] <= 16), "its gradient is PyTorch's only along an axis of at most 16 elements")
    kept = with_size(x.shape, axis, 1)
    return op.scatter_elements(full_like(x, 0), op.reshape(outputs[1], kept), op.reshape(grads[0], kept), axis)
