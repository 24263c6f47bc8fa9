"""How operators read weights, for the passes that quantise them or compute them ahead of the run."""

from popgen._registry import for_python
from popgen.api import DType, Tensor
from popgen.helpers import inputs_of, is_complex, is_floating, is_integer, made_by, maker
from popgen.operatorfactory import op

from .constants import are_fixed, fixed

LONGEST_CHAIN = 64  # A spec has no `while`. A weight behind more nodes than this is left as it is.


# From a product to its weight


@for_python
def second_factor(y: Tensor) -> tuple[Tensor, int] | None:
    """If `y` is a product with a matrix or a stack of them: that operand, and the axis of it that is summed."""
    product = made_by(y, op.gemm)
    if product is not None:
        _, b, _, _, _, _, turns_b = product
        return b, 1 if turns_b else 0
    factors = made_by(y, op.matmul)
    if factors is None:
        return None
    _, b = factors
    return (b, b.rank - 2) if b.rank >= 2 else None


@for_python
def kernel_of(y: Tensor) -> tuple[Tensor, int] | None:
    """If `y` is a convolution: its kernel, and the axis of that which has the output channels."""
    found = made_by(y, op.conv, op.conv_transpose)
    return None if found is None else (found[1], 1 if maker(y) == "conv_transpose" else 0)


@for_python
def rearranged(x: Tensor, axis: int) -> tuple[Tensor, int] | None:
    """If `x` has all the elements of another tensor: that tensor, and where `axis` lies in it."""
    turned = made_by(x, op.transpose)
    if turned is not None:
        source, perm = turned
        return source, perm[axis]
    same = made_by(x, op.cast, op.identity)
    return None if same is None else (same[0], axis)


def taken_from(x: Tensor, axis: int) -> tuple[Tensor, int] | None:
    """The same, if `x` has some of them."""
    lookup = made_by(x, op.gather)
    if lookup is not None:
        table, indices, along = lookup
        return (table, axis + 1 - indices.rank) if along == 0 and axis >= indices.rank else None
    part = made_by(x, op.slice, op.split)
    return rearranged(x, axis) if part is None else (part[0], axis)


@for_python
def behind(x: Tensor, axis: int) -> tuple[Tensor, int]:
    """The weight, if any, that a matrix is taken from, and where `axis` lies in that."""
    for _ in range(LONGEST_CHAIN):
        source = taken_from(x, axis)
        if source is None:
            return x, axis
        x, axis = source
    return x, axis


@for_python
def scaling_inputs(y: Tensor) -> list[list[int]]:
    """The ways to scale the last axis of `y`. Each has the positions of the inputs that must then all be scaled."""
    if maker(y) in ("rms_normalization", "layer_normalization"):
        return [[1, 2]]
    if maker(y) in ("mul", "add"):
        return [[1], [0]] if maker(y) == "mul" else [[0, 1]]
    return [[0]] if maker(y) in ("reshape", "identity") else []


# Quantised weights


@for_python
def scale_layout(shape: list[int], axis: int, is_kernel: bool, block: int | None) -> tuple[list[int], int, int | None]:
    """The shape of a weight's scales, and the `axis` and the `block_size` of its `dequantize_linear`.

    `axis` is the one that a product sums, or that has the output channels of a kernel.
    """
    if is_kernel or (block is None and len(shape) == 2):
        channels = axis if is_kernel else 1 - axis
        return [shape[channels]], channels, None
    length = shape[axis] if block is None else block
    shape[axis] = (shape[axis] + length - 1) // length
    return shape, axis, length


@for_python
def to_store(y: Tensor) -> list[Tensor | None]:
    """The operands of a quantised operator. Not the tensor that it quantises: if that is a weight, `y` is stored."""
    return inputs_of(y)[1:] if maker(y) in ("quantize_linear", "quantize_within") else inputs_of(y)


def table_of(x: Tensor) -> Tensor:
    """What a lookup reads its rows from."""
    for _ in range(LONGEST_CHAIN):
        source = made_by(x, op.gather, op.transpose)
        if source is None:
            return x
        x = source[0]
    return x


@for_python
def levels_read(y: Tensor) -> list[Tensor]:
    """Where the node of `y` has a weight's levels from, and then its zero points, if it has any."""
    if maker(y) not in ("dequantize_linear", "matmul_integer", "conv_integer"):
        return []
    # These are the inputs 0 and 2 of `dequantize_linear`, and 1 and 3 of the others.
    operands = inputs_of(y)[::2] if maker(y) == "dequantize_linear" else inputs_of(y)[1::2]
    return [table_of(x) for x in operands if x is not None]


# Computing ahead


@for_python
def is_exact(y: Tensor) -> bool:
    """Whether the function that `precomputing` has for the operator of `y` gives the bits that a runtime would."""
    cast = made_by(y, op.cast)
    if cast is not None:
        truncates = is_floating(cast[0]) and is_integer(y)
        is_foreign = y.dtype in (DType.bfloat16, DType.int4, DType.uint4)
        return not (truncates or is_foreign or is_complex(cast[0]) or is_complex(y))
    if maker(y) in ("add", "mul"):
        return is_integer(y)
    padded = made_by(y, op.pad)
    if padded is not None:
        _, pads, fill, mode = padded
        is_wider = len(pads) > 0 and are_fixed(pads) and all(fixed(pad) >= 0 for pad in pads)
        return are_fixed(y.shape) and is_wider and mode == "constant" and fill is None
    cut = made_by(y, op.slice)
    if cut is not None:
        _, starts, ends, _, steps = cut
        return are_fixed(y.shape + starts + ends) and (steps is None or all(step > 0 for step in steps))
    return are_fixed(y.shape)
