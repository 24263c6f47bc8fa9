"""Adds weights to a program, and puts them in the place of others."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Program, Value, Weight
from popgen.ir.sizes import Size
from popgen.passes.derived import Array, Derived, has_data
from popgen.passes.rewrite import rewrite


class Nibbles(Derived):
    """Bytes that are known to fit into 4 bits, without being computed."""

    __slots__ = ()


def foldable(program: Program) -> dict[Value | None, Weight]:
    return {weight.value: weight for weight in program.weights.values() if has_data(weight) and not weight.pinned}


def added(
    program: Program,
    name: str,
    dtype: DType,
    shape: list[Size],
    compute: Callable[[], Array],
    kind: type[Derived] = Derived,
) -> Value:
    while name in program.weights:
        name += "_"
    value = Value(dtype, shape, name=name)
    program.weights[name] = kind(value, compute)
    return value


def read_instead(program: Program, readers: Mapping[Value, Callable[[Builder], Value]]) -> None:
    """Give each node that reads one of these weights what its function builds."""

    def rule(ir: Builder, node: Node) -> None:
        node.inputs = [readers[value](ir) if value and value in readers else value for value in node.inputs]

    if readers:
        rewrite(program, rule)
