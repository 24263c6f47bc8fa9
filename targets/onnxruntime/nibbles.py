"""Turns products with 4-bit weights into MatMulNBits. It is a step, since no rule can store a weight anew.

A tied embedding unpacks its rows from the same bytes. GatherBlockQuantized would give zeros for an index out of range.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy

from popgen.generated import op
from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Program, Value, Weight
from popgen.onnx_writer.tensors import fixed_shape
from popgen.passes.dead import remove_dead
from popgen.passes.derived import Array, array_of
from popgen.passes.quantised.stored import added, foldable
from popgen.passes.rewrite import rewrite
from popgen.passes.rewriting import Conversion

_BLOCKS = (16, 32, 64, 128, 256)
# What the kernel adds to signed levels, and so its zero point where it is given none.
_OFFSETS = {DType.int4: 8, DType.uint4: 0}
# The kernel rounds each block of its input to int8, as it does where ONNX Runtime fuses the standard operators itself.
_ACCURACY_LEVEL = 4

Readers = Mapping[Value | None, list[Node | None]]


class _Lookup(NamedTuple):
    """A `gather` of rows of a transposed `weight`."""

    node: Node
    weight: Value


def pack_products(program: Program, conversion: Conversion) -> None:
    """Only under `quantize=`. A model that came quantised must round as PyTorch does, so its runtime decides."""
    if not conversion.quantisation:
        return
    matrices = [node for node in program.graph.walk() if node.op == "dequantize_linear"]
    weights, readers = foldable(program), _readers(program)
    stored: dict[Value | None, Value] = {}
    products: dict[Node | None, Node] = {}
    lookups: dict[Node, Value] = {}
    for matrix in (node for node in matrices if _fits(node, weights)):
        parts, users = [part for part in matrix.inputs if part], readers[matrix.outputs[0]]
        found = [one for part in parts for one in _lookups(part, part, matrix, readers)]
        if all(found) and all(user and _is_product(user, matrix.outputs[0]) for user in users):
            stored |= _store(program, [weights[part] for part in parts], matrix.attributes["block_size"])
            products |= dict.fromkeys(users, matrix)
            lookups |= dict(filter(None, found))

    def rule(ir: Builder, node: Node) -> Value | None:
        if node in lookups:
            return _rows(ir, node, lookups[node], stored[lookups[node]])
        return _product(ir, node, products[node], stored) if node in products else None

    if products:
        conversion.notes.append((-1, "MatMulNBits rounds its inputs to 8 bits, which turns NaN into a number"))
    rewrite(program, rule)
    remove_dead(program)


def _readers(program: Program) -> Readers:
    """None stands for a graph that returns the value."""
    readers: dict[Value | None, list[Node | None]] = {value: [None] for value in program.graph.outputs}
    for node in program.graph.walk():
        for value in node.inputs:
            readers.setdefault(value, []).append(node)
        for value in (value for graph in node.subgraphs() for value in graph.outputs):
            readers.setdefault(value, []).append(None)
    return readers


def _fits(matrix: Node, weights: Mapping[Value | None, Weight]) -> bool:
    levels, scale, zero = matrix.inputs
    if not (levels and scale and levels.dtype in _OFFSETS and scale.dtype is DType.float32 and len(levels.shape) == 2):
        return False
    is_stored = all(part in weights for part in matrix.inputs if part) and (zero or levels.dtype is DType.int4)
    return bool(is_stored) and matrix.attributes["axis"] % 2 == 0 and matrix.attributes["block_size"] in _BLOCKS


def _is_product(node: Node, matrix: Value) -> bool:
    given = node.attributes
    is_plain = node.op == "gemm" and given["alpha"] == given["beta"] == 1 and not (given["transA"] or given["transB"])
    return (is_plain or node.op == "matmul") and node.inputs[1] is matrix and node.inputs.count(matrix) == 1


def _lookups(
    value: Value, weight: Value, matrix: Node, readers: Readers, turned: bool = False
) -> Iterator[_Lookup | None]:
    """Each use of `weight` but that by `matrix`; None for one that is no lookup."""
    for node in (node for node in readers.get(value, ()) if node is not matrix):
        if node and node.op == "gather" and turned and node.inputs[0] is value and node.attributes["axis"] == 0:
            yield _Lookup(node, weight)
        elif node and (node.op == "transpose" or (node.op == "cast" and value.dtype in _OFFSETS)):
            yield from _lookups(node.outputs[0], weight, matrix, readers, turned != (node.op == "transpose"))
        else:
            yield None


def _packed(weight: Weight, shape: list[int]) -> Array:
    """Each column as a row of bytes, the first of two levels in the low half."""
    columns = array_of(weight).T
    levels = numpy.zeros((shape[0], 2 * int(numpy.prod(shape[1:]))), numpy.uint8)
    levels[:, : columns.shape[1]] = columns + _OFFSETS[weight.value.dtype]
    packed: Array = (levels[:, ::2] | levels[:, 1::2] << 4).reshape(shape)
    return packed


def _store(program: Program, parts: list[Weight], block: int) -> dict[Value | None, Value]:
    levels, scale, *zero = parts
    blocks, columns = fixed_shape(scale.value)
    turned = added(program, f"{scale.value.name}.packed", DType.float32, [columns, blocks], lambda: array_of(scale).T)
    stored: dict[Value | None, Value] = {scale.value: turned}
    for part, shape in zip(
        [levels, *zero], ([columns, blocks, block // 2], [columns, (blocks + 1) // 2]), strict=False
    ):
        name = f"{part.value.name}.packed"
        stored[part.value] = added(program, name, DType.uint8, [*shape], partial(_packed, part, shape))
    return stored


def _product(ir: Builder, node: Node, matrix: Node, stored: Mapping[Value | None, Value]) -> Value:
    x, _, *bias = node.inputs
    (rows, columns), block = matrix.outputs[0].shape, matrix.attributes["block_size"]
    given = {"K": rows, "N": columns, "block_size": block, "bits": 4, "accuracy_level": _ACCURACY_LEVEL}
    inputs, shape = [x, *map(stored.get, matrix.inputs)], node.outputs[0].shape
    (y,) = ir.emit("ort_matmul_nbits", inputs, given, [DType.float32], lambda: [shape])
    return op.add(ir, y, bias[0]) if bias and bias[0] else y


def _rows(ir: Builder, node: Node, weight: Value, stored: Value) -> Value:
    (result,), indices = node.outputs, node.inputs[1]
    assert indices
    rows = op.gather(ir, stored, indices, 0)
    if weight.dtype not in _OFFSETS:
        return rows
    pairs = op.unsqueeze(ir, op.cast(ir, rows, DType.int32), [-1])
    levels = op.concat(ir, [op.mod(ir, pairs, 16), op.div(ir, pairs, 16)], -1)
    levels = op.reshape(ir, levels, [*indices.shape, 2 * int(numpy.prod(fixed_shape(stored)[1:]))])
    levels = op.slice(ir, levels, [0], result.shape[-1:], [-1])
    offset = _OFFSETS[weight.dtype]
    return op.cast(ir, op.sub(ir, levels, offset) if offset else levels, result.dtype)
