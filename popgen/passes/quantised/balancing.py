"""Evens out the columns of matrices before they are rounded, and makes up for it in the other operand.

`x @ W` is `(x * gains) @ (W / gains)`. Where `x` has a factor that is stored, such as the weight of a norm or of an
earlier product, that takes the gains. Elsewhere they cost a `mul`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from typing import NamedTuple

from popgen.generated import op
from popgen.generated.passes.weights import rearranged, scaling_inputs, second_factor
from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.graph import Node, Program, Value, Weight
from popgen.passes.derived import Array, Scaled, added, array_of, fixed_shape, foldable
from popgen.passes.quantised.rounding import gains_of
from popgen.passes.rewrite import rewrite

# With fewer rows, the spread of a column is mostly chance.
_FEWEST_ROWS = 64
_DEEPEST = 8  # How many nodes are followed back for a stored factor.


class _Along(NamedTuple):
    """A tensor, and the axis of it that the gains lie along."""

    value: Value
    axis: int


def _matrix(product: Node, uses: Mapping[Value | None, int], summed: bool) -> _Along | None:
    """The second operand, behind the moves that nothing else reads, with its summed axis or the other one."""
    factor = second_factor(product.outputs[0]) if product.outputs else None
    if not factor or len((inner := _Along(*factor)).value.shape) != 2:
        return None
    matrix = inner if summed else _Along(inner.value, 1 - inner.axis)
    while uses[matrix.value] == 1 and (source := rearranged(*matrix)) and source[0].dtype.category == FLOAT:
        matrix = _Along(*source)
    return matrix


class Balance:
    """`divisors` give the gains of each balanced weight, and `scaled` has the weights that take those of others."""

    def __init__(self, program: Program, uses: Mapping[Value | None, int]) -> None:
        self._program, self._uses, self._foldable = program, uses, foldable(program)
        self.divisors: dict[Value, Callable[[], Array]] = {}
        self.scaled: dict[Value, Weight] = {}
        self._before: dict[tuple[Node, int], Value] = {}
        self._after: dict[Node, Value] = {}

    def plan(self, weights: Mapping[Value | None, Weight], lookups: Collection[Node]) -> None:
        """Balance those of `weights` that one product reads, and nothing else but `lookups`."""
        tables: dict[Value | None, list[Node]] = defaultdict(list)
        for node in lookups:
            tables[node.inputs[0]].append(node)
        groups: dict[Value, dict[Node, _Along]] = defaultdict(dict)
        for node in self._program.graph.walk():
            matrix = None if node.attributes.get("transA") else _matrix(node, self._uses, summed=True)
            if matrix and (x := node.inputs[0]):
                rows = tables[matrix.value] if matrix.axis == 1 else []
                if matrix.value in weights and x.dtype.category == FLOAT and self._uses[matrix.value] == 1 + len(rows):
                    groups[x][node] = matrix
        for x, products in groups.items():
            if sum(fixed_shape(value)[1 - axis] for value, axis in products.values()) >= _FEWEST_ROWS:
                gains = cache(partial(gains_of, [(weights[value], axis) for value, axis in products.values()]))
                self.divisors |= {value: gains for value, _ in products.values()}
                self._make_up(x, products, gains, [node for value, _ in products.values() for node in tables[value]])

    def _make_up(self, x: Value, products: dict[Node, _Along], gains: Callable[[], Array], lookups: list[Node]) -> None:
        matrix, axis = next(iter(products.values()))
        count = fixed_shape(matrix)[axis]
        stored = added(self._program, f"{matrix.name}.gains", DType.float32, [count], gains)
        self._after |= dict.fromkeys(lookups, stored)
        factors = self._factors(x, count, _DEEPEST) if self._uses[x] == len(products) else None
        if factors is None:
            self._before |= {(node, 0): stored for node in products}
        for factor in factors or ():
            if isinstance(factor, _Along):
                shape = [count] + [1] * (len(factor.value.shape) - 1 - factor.axis)
                self.scaled[factor.value] = Scaled(
                    factor.value, self._foldable[factor.value], partial(_shaped, gains, shape)
                )
            else:
                self._before[factor] = stored

    def _factors(self, x: Value, count: int, depth: int) -> list[_Along | tuple[Node, int]] | None:
        """The weights and the constant operands that scale the last axis of `x`, and so can take the gains.

        A 16-bit factor would be rounded again.
        """
        if x.dtype is not DType.float32 or x.shape[-1:] != [count] or not depth:
            return None
        if x in self._foldable:
            return [_Along(x, len(x.shape) - 1)]
        if not (node := x.node):
            return None

        def of(*positions: int) -> list[_Along | tuple[Node, int]] | None:
            found: list[_Along | tuple[Node, int]] = []
            for position, operand in ((one, node.inputs[one]) for one in positions if one < len(node.inputs)):
                if operand is None:
                    continue
                if self._uses[operand] == 1 and (inner := self._factors(operand, count, depth - 1)):
                    found += inner
                elif operand.shape[-1:] == [count] and self._is_constant(operand):
                    found.append((node, position))  # A runtime folds this `mul` on loading.
                else:
                    return None
            return found

        for positions in scaling_inputs(x):
            if found := of(*positions):
                return found
        if matrix := _matrix(node, self._uses, summed=False):
            is_own = matrix.value in self._foldable and self._uses[matrix.value] == 1
            if is_own and matrix.value.dtype is DType.float32 and (bias := of(2)) is not None:
                return [matrix, *bias]
        return None

    def _is_constant(self, value: Value) -> bool:
        """Whether it is a stored vector, or the sum of one and a number."""
        parts = value.node.inputs if value.node and value.node.op == "add" else [value]
        return len(value.shape) == 1 and all(x in self._foldable or (x and x.data is not None) for x in parts)

    def apply(self, quantised: Collection[Value]) -> None:
        """Change the graph. A scaled weight that is not `quantised` is called `<name>.scaled`."""
        if not self.divisors:
            return

        def times(ir: Builder, x: Value | None, gains: Value | None) -> Value | None:
            return op.mul(ir, x, op.cast(ir, gains, x.dtype)) if x and gains else x

        def rule(ir: Builder, node: Node) -> Value | None:
            inputs = [scaled.get(x, x) for x in node.inputs]
            if node in self._after:
                return times(ir, op.gather(ir, *inputs, 0), self._after[node])
            node.inputs = [times(ir, x, self._before.get((node, position))) for position, x in enumerate(inputs)]
            return None

        scaled: dict[Value | None, Value] = {
            old: added(self._program, f"{old.name}.scaled", old.dtype, old.shape, partial(array_of, weight))
            for old, weight in self.scaled.items()
            if old not in quantised
        }
        rewrite(self._program, rule)


def _shaped(gains: Callable[[], Array], shape: list[int]) -> Array:
    return gains().reshape(shape)
