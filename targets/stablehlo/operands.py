"""Checks the operands that PyTorch rejects, and on which StableHLO would go on."""

from popgen.api import DType, Size, Tensor
from popgen.helpers import as_ir, constant, elements, has_elements, option, provably, tensor_long
from popgen.operatorfactory import op


def required(x: Tensor, flags: Tensor, message: str) -> Tensor:
    """`x`, with a check that all of `flags` are true."""
    if not option("check_operands"):
        return x
    return op.checked(x, op.reduce_min(flags, list(range(flags.rank)), False) if flags.rank else flags, message)


def in_range(indices: Tensor, sizes: list[Size]) -> Tensor:
    """The indices, counted from the front, along axes of these sizes. StableHLO would clamp or skip one outside."""
    known = elements(indices) if has_elements(indices) else [-1]
    if all([index >= 0 and provably(index < sizes[i % len(sizes)]) for i, index in enumerate(known)]):
        return indices
    places, limits = tensor_long(indices), constant(sizes[0], DType.int64) if len(sizes) == 1 else as_ir(sizes)
    places = op.where(places < 0, places + limits, places)
    return required(places, (places >= 0) & (places < limits), "each index is in range")
