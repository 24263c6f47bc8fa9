"""What rules ask about stored tensors."""

import numpy

from popgen.ir.dtypes import DType
from popgen.ir.graph import Program, Value


def counts(program: Program, value: Value) -> bool:
    """Whether `value` is a weight that holds `arange(n)[None]` for good, with `n` above 1."""
    weight = program.weights.get(value.name)
    if weight is None or weight.pinned or value.dtype is not DType.int64 or (array := weight.array) is None:
        return False
    return array.size > 1 and numpy.array_equal(array, numpy.arange(array.size)[None])
