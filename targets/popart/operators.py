"""PopART's operators, with its names and its order of arguments, defined over our IR."""

from popgen.api import DType, Size, Tensor, definition, require
from popgen.helpers import as_size, clong, constant, is_floating, refuse
from popgen.operatorfactory import op

from ...op_specs.aten.complex_functions import angle_of

definition("logical_and")(lambda a, b: op.cast(a, DType.bool) & op.cast(b, DType.bool))
definition("logical_or")(lambda a, b: op.cast(a, DType.bool) | op.cast(b, DType.bool))
definition("logical_not")(lambda x: ~op.cast(x, DType.bool))
definition("isnan")(lambda x: op.is_nan(x) if is_floating(x) else x != x)
definition("atan2")(lambda y, x: angle_of(y, x))
definition("fmod")(lambda a, b: op.mod(a, b, fmod=True))
definition("remainder")(lambda a, b: op.mod(a, b))
definition("swish")(lambda x: x * op.sigmoid(x))
definition("detach")(lambda x: op.stop_gradient(x))
definition("transpose")(lambda x: op.transpose(x, list(reversed(range(x.rank)))))
definition("leakyrelu")(lambda x, alpha: op.leaky_relu(x, alpha))
definition("clip")(lambda x, high, low: op.clip(x, low, high))
definition("topk")(lambda x, k, axis: op.top_k(x, as_size(k, natural=True), axis))
definition("depthtospace")(lambda x, block, mode: op.depth_to_space(x, block, mode))


def onnx_pads(x: Tensor, pads: list[Size]) -> list[Size]:
    """PyTorch lists a pair for each axis from the last; ONNX lists all starts, then all ends."""
    require(len(pads) % 2 == 0 and len(pads) <= 2 * x.rank, f"{len(pads)} pads do not fit a tensor of rank {x.rank}")
    unpadded = [0] * (x.rank - len(pads) // 2)
    return unpadded + list(reversed(pads[0::2])) + unpadded + list(reversed(pads[1::2]))


definition("constantPad")(lambda x, pads, value: op.pad(x, onnx_pads(x, pads), constant(value, x.dtype)))
definition("reflectionPad")(lambda x, pads: op.pad(x, onnx_pads(x, pads), mode="reflect"))
definition("edgePad")(lambda x, pads: op.pad(x, onnx_pads(x, pads), mode="edge"))


@definition("randomNormal")
def random_normal(like, shape, mean, scale, dtype=None):
    return op.random_normal(shape, like.dtype if dtype is None else dtype) * scale + mean


@definition("randomUniform")
def random_uniform(like, shape, high, low, dtype=None):
    return op.random_uniform(shape, like.dtype if dtype is None else dtype) * (high - low) + low


@definition("reduction")
def popart_reduction(r):
    """PyTorch counts none, mean, sum; PopART counts sum, mean, none."""
    require(0 <= clong(r) <= 2, "a reduction is 0, 1 or 2")
    return 2 - clong(r)


@definition("identityloss")
def identity_loss(x, reduction):
    if not 0 <= reduction <= 2:
        refuse("a reduction is 0 for sum, 1 for mean or 2 for none")
    return op.identity_loss(x, ["sum", "mean", "none"][reduction])


definition("l1loss")(lambda x, scale, reduction: identity_loss(abs(x) * scale, reduction))
