"""The gradient of an embedding, whose padding row stays as it is."""

from popgen.api import gradient
from popgen.helpers import provably, tensor_long
from popgen.operatorfactory import op

from ..aten.tensors import flat, full, full_like, numel


@gradient("embedding")
def embedding_gradient(grad, y, weight, indices, padding, by_frequency):
    indices = tensor_long(flat(indices))
    rows = op.reshape(grad, [numel(indices), weight.shape[1]])
    if not provably(padding < 0):
        rows = op.where(op.unsqueeze(indices == padding, [1]), 0, rows)
    if by_frequency:
        counts = op.scatter_elements(
            full(weight.shape[:1], 0, rows.dtype), indices, full(indices.shape, 1, rows.dtype), 0, "add"
        )
        rows = rows / op.unsqueeze(op.gather(counts, indices), [1])
    return op.scatter_elements(
        full_like(weight, 0), op.expand(op.unsqueeze(indices, [1]), rows.shape), rows, 0, "add"
    ), None
