"""Computes with NumPy what a graph computes from stored tensors alone, when the result is written."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy

from popgen.generated.passes.weights import is_exact
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Program, Value
from popgen.passes.derived import Array, Nibbles, added, array_of, as_float32, fixed_shape, foldable

_DEEPEST = 32  # How many nodes are followed back.


def _reshape(node: Node, x: Array) -> Array:
    return x.reshape(fixed_shape(node.outputs[0]))


def _cast(node: Node, x: Array) -> Array:
    if node.inputs[0] and node.inputs[0].dtype is DType.bfloat16:
        x = as_float32(x, DType.bfloat16)
    return x.astype(node.outputs[0].dtype.name, copy=False)


def _slice(node: Node, x: Array) -> Array:
    given, index = node.attributes, [slice(None)] * x.ndim
    for position, axis in enumerate(given["axes"]):
        step = given["steps"][position] if given.get("steps") else 1
        index[axis] = slice(given["starts"][position], given["ends"][position], step)
    return x[tuple(index)]


def _concat(node: Node, *parts: Array) -> Array:
    return numpy.concatenate(parts, node.attributes["axis"])


def _pad(node: Node, x: Array) -> Array:
    pads = node.attributes["pads"]
    return numpy.pad(x, list(zip(pads[: x.ndim], pads[x.ndim :], strict=True)))


def _quantize_within(node: Node, x: Array, scale: Array, zero: Array) -> Array:
    given = node.attributes
    shape = [-1 if scale.ndim and axis == given["axis"] % x.ndim else 1 for axis in range(x.ndim)]
    with numpy.errstate(all="ignore"):
        levels = numpy.rint(x * numpy.reciprocal(scale).reshape(shape)) + zero.astype(numpy.float32).reshape(shape)
    clamped: Array = numpy.fmin(numpy.fmax(levels, given["low"], dtype=numpy.float64), given["high"])
    return clamped.astype(zero.dtype)


_MOVES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("identity", "reshape", "squeeze", "unsqueeze"), _reshape),
    "transpose": lambda node, x: x.transpose(node.attributes["perm"]),
    "slice": _slice,
    "concat": _concat,
    "pad": _pad,
}
_FUNCTIONS: dict[str, Callable[..., Array]] = _MOVES | {
    "cast": _cast,
    "quantize_within": _quantize_within,
    "add": lambda node, a, b: numpy.add(a, b),
    "mul": lambda node, a, b: numpy.multiply(a, b),
}


class Recipe(NamedTuple):
    """How a value comes from stored tensors. `name` is that of the first, and equal `key`s give equal arrays."""

    function: Callable[..., Array]
    operands: tuple[Recipe, ...]
    key: Hashable
    name: str
    is_nibbles: bool = False

    def array(self) -> Array:
        return self._array({})

    def _array(self, done: dict[Hashable, Array]) -> Array:
        if self.key not in done:
            done[self.key] = numpy.asarray(self.function(*(operand._array(done) for operand in self.operands)))
        return done[self.key]


def _elements(value: Value) -> Array:
    return numpy.array(value.data, value.dtype.name).reshape(fixed_shape(value))


class Recipes:
    """Finds the recipes of one program's values, and stores their results as weights."""

    def __init__(self, program: Program) -> None:
        self._program, self._weights = program, foldable(program)
        self._found: dict[Value, Recipe | None] = {}
        self._stored: dict[Any, Value] = {}

    def of(self, value: Value | None, depth: int = 0) -> Recipe | None:
        """None unless `value` is computed from weights that never change, and from constants."""
        if value is None or depth > _DEEPEST:
            return None
        if value not in self._found:
            self._found[value] = self._recipe(value, depth)
        return self._found[value]

    def _recipe(self, value: Value, depth: int) -> Recipe | None:
        if weight := self._weights.get(value):
            return Recipe(partial(array_of, weight), (), value, value.name, isinstance(weight, Nibbles))
        if value.data is not None:
            is_foreign = value.dtype in (DType.bfloat16, DType.uint64)
            key = (value.dtype, repr(value.shape), repr(value.data))
            return None if is_foreign else Recipe(partial(_elements, value), (), key, "constant")
        if not (node := value.node) or node.op not in _FUNCTIONS or not is_exact(value):
            return None
        given = [x for x in node.inputs if x]
        operands = tuple(filter(None, (self.of(x, depth + 1) for x in given)))
        if len(operands) < len(given):
            return None
        applied = (node.op, repr(node.attributes), value.dtype, *(operand.key for operand in operands))
        is_nibbles = node.op in _MOVES and all(operand.is_nibbles for operand in operands)
        return Recipe(partial(_FUNCTIONS[node.op], node), operands, applied, operands[0].name, is_nibbles)

    def stored(self, value: Value) -> Value:
        """A weight `<name>.folded` that holds `value`; or `value` itself, if it is stored already or cannot be."""
        if not value.node or not (recipe := self.of(value)):
            return value
        if recipe.key not in self._stored:
            new = added(self._program, f"{recipe.name}.folded", value.dtype, value.shape, recipe.array)
            self._stored[recipe.key], self._weights[new] = new, self._program.weights[new.name]
        return self._stored[recipe.key]
