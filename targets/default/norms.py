"""Hides from ONNX Runtime the formulas that it would take for a norm, but that are none, or that its kernel lacks.

It looks for `x / sqrt(mean(x ** p) + epsilon) * scale`, where `x` may be centred, by the kinds of the nodes alone.
"""

from popgen.api import DType, Tensor, rewrite
from popgen.helpers import made_by, maker
from popgen.operatorfactory import op

from ..onnx.fusions import number


def uncast(x: Tensor) -> Tensor:
    cast = made_by(x, op.cast)
    return x if cast is None else cast[0]


def is_plainly_centred(x: Tensor, dtype: DType) -> bool:
    """Whether `x`, if it takes a mean away, is `y - mean(y)`. The kernel takes `y` uncast, in the scale's `dtype`."""
    difference = made_by(x, op.sub)
    if difference is None or (maker(difference[0]) != "reduce_mean" and maker(difference[1]) != "reduce_mean"):
        return True
    y, mean = difference[0], made_by(difference[1], op.reduce_mean)
    return mean is not None and mean[0] is y and mean[2] and uncast(y).dtype == dtype


def is_false_norm(x: Tensor, root: Tensor, dtype: DType) -> bool:
    variance = made_by(root, op.sqrt)
    terms = None if variance is None else made_by(variance[0], op.add)
    if terms is None:
        return False
    for term, epsilon in [(terms[0], terms[1]), (terms[1], terms[0])]:
        mean = made_by(term, op.reduce_mean)
        power = None if mean is None else made_by(mean[0], op.pow, op.mul)
        if mean is not None and power is not None:
            base, other = power
            is_square = other is base if maker(mean[0]) == "mul" else number(other) == 2
            return not (is_square and base is x and mean[2] and epsilon.rank <= x.rank and is_plainly_centred(x, dtype))
    return False


def disguised(y: Tensor) -> Tensor:
    source = uncast(y)
    quotient = made_by(source, op.div)
    if quotient is None or not is_false_norm(quotient[0], quotient[1], y.dtype):
        return y
    return op.cast(quotient[0] / op.neg(-quotient[1]), y.dtype)


@rewrite(op.mul, on="legal", dtypes="float")
def is_fused_wrongly_into_a_norm(a, b):
    if maker(a) not in ["div", "cast"] and maker(b) not in ["div", "cast"]:
        return None
    left, right = disguised(a), disguised(b)
    return None if left is a and right is b else left * right
