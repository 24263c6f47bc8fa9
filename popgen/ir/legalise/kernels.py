"""The kernels that ONNX Runtime 1.32 has on the CPU. `tests/ir/legalise/test_kernels.py` shows each gap."""

from __future__ import annotations

from typing import NamedTuple

from popgen.ir.dtypes import COMPLEX, DType

OPSETS = range(17, 29)


def dtypes(names: str) -> frozenset[DType]:
    return frozenset(DType[name] for name in names.split())


# Where it has only a float32 kernel, ONNX Runtime casts float16 itself. Those nodes stay, as other providers run them.
SINGLE = dtypes("float16 float32")
FLOATS = SINGLE | dtypes("float64")
SIGNED = dtypes("int8 int16 int32 int64")
UNSIGNED = dtypes("uint8 uint16 uint32 uint64")
INTEGERS = SIGNED | UNSIGNED
WORDS = dtypes("int32 int64")
BYTES = dtypes("int8 uint8")
BOOLS = dtypes("bool")
NUMBERS = FLOATS | INTEGERS
_NO_SHORTS = NUMBERS - dtypes("int16 uint16")
_EVERY = frozenset(dtype for dtype in DType if dtype.category != COMPLEX)


class Kernels(NamedTuple):
    dtypes: frozenset[DType]
    opsets: range = OPSETS


def _since(opset: int) -> range:
    return range(opset, OPSETS.stop)


def _before(opset: int) -> range:
    return range(OPSETS.start, opset)


# An operator that is not listed runs on every real dtype at every opset.
_ROWS = {
    "add sub mul div abs mod less less_or_equal greater greater_or_equal": Kernels(NUMBERS),
    "equal expand tile compress": Kernels(NUMBERS | BOOLS),
    "max min clip": Kernels(_NO_SHORTS),
    "neg": Kernels(FLOATS | SIGNED),
    "sign": Kernels(_EVERY - BOOLS),
    "pow reduce_sum reduce_prod cum_sum": Kernels(FLOATS | WORDS),
    "floor ceil round reciprocal sqrt exp log sin cos tanh sigmoid is_nan": Kernels(FLOATS),
    "is_inf": Kernels(dtypes("float32 float64")),
    "tan sinh cosh asin acos atan asinh acosh atanh erf": Kernels(SINGLE),
    "expm1 log1p group_normalization": Kernels(frozenset()),
    "where": Kernels(FLOATS | WORDS | BYTES | dtypes("uint32")),
    "bitwise_and bitwise_or bitwise_xor bitwise_not": Kernels(INTEGERS, _since(18)),
    "bit_shift": Kernels(UNSIGNED),
    "bitcast": Kernels(_EVERY - BOOLS, _since(26)),
    "relu": Kernels(FLOATS | dtypes("int8 int32")),
    "leaky_relu prelu elu selu hard_sigmoid hard_swish softplus softsign": Kernels(SINGLE),
    "celu": Kernels(dtypes("float32")),
    "mish": Kernels(SINGLE, _since(18)),
    "gelu": Kernels(SINGLE, _since(20)),
    "softmax log_softmax reduce_mean reduce_l2 gemm dft batch_normalization": Kernels(FLOATS),
    "layer_normalization": Kernels(FLOATS | dtypes("bfloat16")),
    "reduce_log_sum_exp": Kernels(FLOATS, _before(28)),
    "reduce_max reduce_min arg_max arg_min": Kernels(FLOATS | WORDS | BYTES),
    "cum_prod": Kernels(FLOATS | WORDS | dtypes("uint32 uint64"), _since(26)),
    "top_k": Kernels(FLOATS | SIGNED | dtypes("uint8")),
    "unique": Kernels(FLOATS | dtypes("int8 int64")),
    "non_zero": Kernels(SINGLE | WORDS | dtypes("bool uint8")),
    "pad": Kernels(_NO_SHORTS | BOOLS),
    "trilu": Kernels(FLOATS | WORDS | BOOLS),
    "depth_to_space space_to_depth max_pool max_pool_with_indices": Kernels(FLOATS | BYTES),
    "matmul": Kernels(FLOATS | WORDS | dtypes("uint32 uint64")),
    "conv conv_transpose average_pool global_average_pool instance_normalization det rnn gru lstm": Kernels(SINGLE),
    "resize": Kernels(SINGLE | BYTES | dtypes("int32")),
    "grid_sample": Kernels(FLOATS),
    "roi_align": Kernels(FLOATS, _before(22)),
    "max_roi_pool": Kernels(SINGLE, _before(22)),
    "deform_conv": Kernels(FLOATS, _since(19)),
    "col2im": Kernels(SINGLE, _since(18)),
    "rms_normalization": Kernels(FLOATS, _since(23)),
    "attention": Kernels(SINGLE, range(23, 25)),
    "random_normal_like random_uniform_like": Kernels(dtypes("float32 float64"), _before(22)),
}
KERNELS = {op: kernels for ops, kernels in _ROWS.items() for op in ops.split()}

# Dtypes that hold every element of another, best first. Integers wrap alike when they are cast back.
_WIDER = {
    DType.bool: "uint8 int32 int64",
    DType.int8: "int32 int64",
    DType.uint8: "int32 int64",
    DType.int16: "int32 int64",
    DType.uint16: "int32 int64",
    DType.int32: "int64",
    DType.uint32: "int64",
}
# These give the same bits for uint64 as for int64.
_SIGNLESS = {"neg", "where", "trilu", "non_zero", "reduce_sum", "reduce_prod", "cum_sum"}


def has_kernel(op: str, dtype: DType, opset: int) -> bool:
    kernels = KERNELS.get(op)
    return kernels is None or (dtype in kernels.dtypes and opset in kernels.opsets)


def carrier(op: str, dtype: DType, opset: int) -> DType | None:
    """An integer dtype that has a kernel, and in which `op` gives the same result."""
    if op in ("bit_shift", "bitcast", "resize"):
        return None
    names = "int64" if dtype is DType.uint64 and op in _SIGNLESS else _WIDER.get(dtype, "")
    return next((DType[name] for name in names.split() if has_kernel(op, DType[name], opset)), None)


def why_missing(op: str, dtype: DType, opset: int) -> str:
    kernels = KERNELS[op]
    if dtype in kernels.dtypes:
        nearest = min(kernels.opsets, key=lambda other: abs(other - opset))
        return f"ONNX Runtime cannot run `{op}` at opset {opset}. Export with opset_version={nearest}."
    return f"ONNX Runtime has no {dtype} kernel for `{op}`, and another dtype would lose precision."
