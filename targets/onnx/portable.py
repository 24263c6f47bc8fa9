"""Respells legal nodes in the forms that the most runtimes and tools read correctly."""

from popgen.api import DType, rewrite
from popgen.operatorfactory import op

PORTABLE = {"stage": "portable", "group": "portable"}


@rewrite(op.dft, **PORTABLE)
def two_sided_along_axis_1(x, dft_length, axis, inverse, onesided):
    """OpenVINO takes axis 1 whatever the node's input says, and gives a one-sided result an axis too many."""
    axis = axis % x.rank
    if axis == 1 and x.rank > 2 and not onesided:
        return None
    if x.rank == 2:
        return op.squeeze(op.dft(op.unsqueeze(x, [0]), dft_length, 1, inverse, onesided), [0])
    order = list(range(x.rank))
    order[1], order[axis] = axis, 1
    y = op.dft(op.transpose(x, order), dft_length, 1, inverse, False)
    return op.transpose(op.slice(y, [0], [y.shape[1] // 2 + 1], [1]) if onesided else y, order)


for operator, is_all in [(op.reduce_min, True), (op.reduce_max, False)]:

    @rewrite(operator, dtypes="bool", **PORTABLE)
    def by_counting(x, axes, keepdims, is_all=is_all):
        """ONNX Runtime's symbolic shape inference crashes on a `ReduceMin` or `ReduceMax` whose axes are an input."""
        count = op.reduce_sum(op.cast(~x if is_all else x, DType.int32), axes, keepdims)
        return count == 0 if is_all else count > 0
