"""The gradient of the IR's Fourier transform."""

from popgen.api import gradient
from popgen.helpers import dimension, with_shape
from popgen.operatorfactory import op

from ..aten.tensors import with_size


@gradient(op.dft)
def dft_gradient(grad, y, x, length, axis, inverse):
    """The adjoint is the opposite transform, cut or padded to the input, and without the parts that it lacks."""
    axis = dimension(axis, x)
    n = x.shape[axis] if length is None else length
    whole = op.pad(grad, [0] * x.rank + with_size([0] * x.rank, axis, n - grad.shape[axis]))
    back = op.dft(with_shape(whole, with_size(grad.shape, axis, n)), None, axis, not inverse)
    back = back / n if inverse else back * n
    return with_shape(op.pad(back, [0] * x.rank + [want - have for want, have in zip(x.shape, back.shape)]), x.shape)
