"""A script in the style of PopTorch's popgen."""

import math

from popgen.api import convert, expand, forward, generate, simplify
from popgen.helpers import (
    alpha,
    cfloat,
    cint,
    clong,
    clong_list,
    cstr,
    dimension,
    empty_initializer,
    output_shape,
    output_type,
    reduction,
    tensor_list,
    tensor_long,
    tensor_shape,
    tensor_type,
)
from popgen.operatorfactory import op

SELU = (1.6732632423543772, 1.0507009873554805)

simplify("expm1", lambda x: op.exp(x) - 1.0)
simplify("swish", lambda x: x * op.sigmoid(x))

for name in ["detach", "expm1", "isnan", "log1p", "logical_not"]:
    convert(name, 1)
for name in ["atan2", "fmod", "logical_and", "logical_or", "max", "remainder"]:
    convert(name, 2)
convert("t", 1, "transpose")
convert("silu", 1, "swish")
convert("no_longer_in_pytorch", 1)

expand("log10", lambda x: op.log(x) / math.log(10))
expand("selu", lambda x: op.selu(x, cfloat(SELU[0]), cfloat(SELU[1])))
expand("leaky_relu", lambda x, slope: op.leakyrelu(x, cfloat(slope)))
expand("hardtanh", lambda x, low, high: op.clip(x, cfloat(high), cfloat(low)))
expand("cat", lambda xs, axis: op.concat(tensor_list(xs), clong(axis)))
expand("sub", lambda x, y, a: op.sub(x, alpha(y, a)))
expand("index_select", lambda x, axis, at: op.gather(x, at, dimension(axis, tensor_type(x))))
expand("topk", lambda x, k, axis: op.topk(x, tensor_long(k), dimension(axis, tensor_type(x))))
expand("addmm", lambda c, a, b, beta, scale: op.gemm(a, b, c, cfloat(scale), cfloat(beta), clong(0), clong(0)))
expand("pixel_shuffle", lambda x, block: op.depthtospace(x, clong(block), cstr("CRD")))
expand("constant_pad_nd", lambda x, pads, value: op.constantPad(x, clong_list(pads), cfloat(value)))
expand("reflection_pad1d", lambda x, pads: op.reflectionPad(x, clong_list(pads)))
expand("replication_pad2d", lambda x, pads: op.edgePad(x, clong_list(pads)))
expand("randn", lambda: op.randomNormal(empty_initializer(), output_shape(), cfloat(0), cfloat(1), output_type()))
expand("uniform_", lambda x, low, high: op.randomUniform(x, tensor_shape(x), cfloat(high), cfloat(low)))
forward("reflection_pad2d", "reflection_pad1d")
forward("log_sigmoid_forward", "silu")


def l1_loss_handler(x, target, mode):
    return op.identityloss(op.l1loss(x - target, cfloat(1.0), reduction(clong(mode))), cint(2))


def hinge_embedding_loss_handler(x, y, margin, mode):
    loss = op.where(y.equal(-1.0), op.max(0.0, margin - x), op.where(y.equal(1.0), x, 0.0))
    return op.identityloss(loss, reduction(mode))


generate("poptorch_script.py", "c10::aten", "handlers/Handlers.gen.cpp", globals())
