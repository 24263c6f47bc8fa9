"""Computes in a wider dtype where that of a node is not legal. These rules come before the shared expansions."""

from popgen.api import DType, rewrite
from popgen.helpers import computed_in, is_legal, node_dtype, node_operator

# These give the same bits for uint64 as for int64.
SIGNLESS = ["neg", "where", "trilu", "non_zero", "reduce_sum", "reduce_prod", "cum_sum"]


@rewrite("*", dtypes="halves")
def in_float32(*_):
    return None if node_operator() == "bitcast" else computed_in(DType.float32)


def carriers(dtype: DType) -> list[DType]:
    """Dtypes that hold every element of `dtype`, best first. Integers wrap alike when they are cast back."""
    if dtype == DType.bool:
        return [DType.uint8, DType.int32, DType.int64]
    if dtype == DType.uint64:
        return [DType.int64] if node_operator() in SIGNLESS else []
    return [wider for wider in [DType.int32, DType.int64] if wider.bits > dtype.bits]


@rewrite("*", dtypes=["bool", "integer"])
def in_a_wider_integer(*_):
    if node_operator() not in ["bit_shift", "bitcast", "resize"]:
        for wider in carriers(node_dtype()):
            if is_legal(node_operator(), wider):
                return computed_in(wider)
    return None
