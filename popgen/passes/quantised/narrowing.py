"""Stores levels in 4 bits where they fit. PyTorch keeps a byte for each."""

from __future__ import annotations

from functools import partial

from popgen.generated import op
from popgen.generated.passes.weights import levels_read
from popgen.ir.dtypes import DType
from popgen.ir.graph import Program, Value, Weight
from popgen.passes.derived import Nibbles, added, array_of, foldable
from popgen.passes.rewrite import read_instead

_NARROW = {DType.int8: (DType.int4, -8, 7), DType.uint8: (DType.uint4, 0, 15)}


def _fits(weight: Weight) -> bool:
    if weight.value.dtype not in _NARROW or 0 in weight.value.shape:
        return False
    if isinstance(weight, Nibbles):
        return True
    _, low, high = _NARROW[weight.value.dtype]
    array = array_of(weight)
    return bool(array.min() >= low and array.max() <= high)


def narrow_levels(program: Program) -> None:
    """`dequantize_linear` reads such a weight itself, and every other operator a cast of it."""
    weights = foldable(program)
    nodes = [node for node in program.graph.walk() if node.outputs]
    narrowed: dict[Value, Value] = {}
    for node in nodes:
        for table in levels_read(node.outputs[0]):
            if table not in weights or (table not in narrowed and not _fits(weights[table])):
                break
            if table not in narrowed:
                dtype, compute = _NARROW[table.dtype][0], partial(array_of, weights[table])
                narrowed[table] = added(program, f"{table.name}.{dtype}", dtype, table.shape, compute)
    for node in (node for node in nodes if node.op == "dequantize_linear"):
        if all(value is None or value in narrowed for value in node.inputs[::2]):
            node.inputs[::2] = [value and narrowed[value] for value in node.inputs[::2]]
    read_instead(program, {wide: partial(op.cast, x=value, to=wide.dtype) for wide, value in narrowed.items()})
