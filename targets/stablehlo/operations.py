"""Prints the target's operators, in their dynamic form where a size is not fixed."""

from __future__ import annotations

from collections.abc import Sequence

from popgen.targets import DType, Node, Size, Value

from . import attributes, tensors
from .printer import FLAG, Operand, Printer, tensor_type
from .sizes import Sizes, all_fixed


def type_of(value: Value) -> str:
    return tensor_type(value.dtype, value.shape)


class Operations:
    def __init__(self, out: Printer) -> None:
        self.out, self.sizes = out, Sizes(out, self.operand)

    def operand(self, value: Value) -> Operand:
        """A constant or a weight is printed where it is first used."""
        if value not in self.out.known:
            self.out.known[value] = tensors.constant(self.out, value)
        return self.out.known[value]

    def shaped(
        self, name: str, operands: list[Operand], dtype: DType, shape: Sequence[Size | int], given: str = ""
    ) -> Operand:
        """One of the operators whose dynamic form takes the result's shape as a last operand."""
        if not all_fixed(shape):
            name, operands = f"dynamic_{name}", [*operands, self.sizes.vector(shape)]
        return self.out.one(name, operands, tensor_type(dtype, shape), given)

    def filled(self, literal: object, like: Value) -> Operand:
        element = self.out.scalar(literal, like.dtype)
        return self.shaped("broadcast_in_dim", [element], like.dtype, like.shape, "broadcast_dimensions = array<i64>")

    def results(self, node: Node) -> list[Operand]:
        name, given, result = node.op.removeprefix("hlo_"), node.attributes, node.outputs[0]
        operands = [self.operand(value) for value in node.inputs if value is not None]
        if name in ("reshape", "broadcast_in_dim", "iota"):
            return [self.shaped(name, operands, result.dtype, result.shape, attributes.spelled(node))]
        if name == "rng":
            operands.append(self.sizes.vector(result.shape))
        if name in ("reduce", "reduce_window", "scatter", "sort"):
            return self._with_body(node, name, operands)
        if name == "dynamic_slice":
            return [self._window(operands[0], operands[1:], result)]
        if name == "slice" and not all_fixed(given["limit_indices"]):
            bounds = [self.sizes.vector(given[key]) for key in ("start_indices", "limit_indices", "strides")]
            return [self.out.one("real_dynamic_slice", [*operands, *bounds], type_of(result))]
        if name == "gather" and not all_fixed(given["slice_sizes"]):
            operands.append(self.sizes.vector(given["slice_sizes"]))
            numbers = attributes.spelled(node, ["slice_sizes"])
            return [self.out.one("dynamic_gather", operands, type_of(result), numbers)]
        return [self.out.one(name, operands, type_of(result), attributes.spelled(node))]

    def _window(self, x: Operand, starts: list[Operand], result: Value) -> Operand:
        """Refinement finds the sizes of a slice whose limits are written as its starts plus those."""
        if all_fixed(result.shape):
            sizes = f"slice_sizes = {attributes.array(result.shape)}"
            return self.out.one("dynamic_slice", [x, *starts], type_of(result), sizes)
        first = self.sizes.joined(starts)
        limits = self.out.one("add", [first, self.sizes.vector(result.shape)], first.type)
        strides = self.sizes.vector([1] * len(starts))
        return self.out.one("real_dynamic_slice", [x, first, limits, strides], type_of(result))

    def _with_body(self, node: Node, name: str, operands: list[Operand]) -> list[Operand]:
        types = [type_of(value) for value in node.outputs]
        with self.out.with_regions(name, operands, types, attributes.spelled(node)) as results:
            a, b, *_ = self.out.arguments([tensor_type(value.dtype) for value in node.outputs for _ in range(2)])
            body = node.attributes.get("body")
            if name == "sort":
                b = self.out.compare(a, node.attributes["comparison_direction"], b)
            elif body in ("GT", "LT"):
                tests = [self.out.compare(a, body, b), self.out.compare(a, "NE", a)]
                b = self.out.one("select", [self.out.one("or", tests, FLAG), a, b], a.type)
            self.out.give([self.out.one(body, [a, b], a.type) if body and body.islower() else b])
        return results
