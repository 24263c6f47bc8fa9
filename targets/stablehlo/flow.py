"""Prints graphs, with their branches, loops and checks.

A check on the sizes of the inputs is a `@shape_assertion`. StableHLO cannot fail once it runs, so any other check
clears a flag, `sound`, which each branch and loop that holds one passes on.
"""

from __future__ import annotations

import re

from popgen.targets import DType, Graph, Node, Value

from .limits import depends_on_data
from .operations import Operations, type_of
from .printer import Operand, quoted, tensor_type
from .sizes import SIZE

FLAG = tensor_type(DType.bool)


def _has_checks(*graphs: Graph) -> bool:
    return any(node.op == "check" for graph in graphs for node in graph.walk())


class Flow(Operations):
    def graph(self, graph: Graph, sound: list[Operand], is_main: bool = False) -> tuple[list[Operand], list[Operand]]:
        """The outputs, and `sound` afterwards. That is a list of one flag, or empty where nothing has been checked."""
        for node in graph.nodes:
            self.out.locate(node)
            if node.op == "check":
                sound = self._check(node, sound, is_main)
                continue
            if node.op in ("if", "loop"):
                results = self._branch(node) if node.op == "if" else self._loop(node)
                sound = self._both(sound, results[len(node.outputs) :])
            elif node.op == "size_tensor":
                sizes = node.attributes["values"]
                results = [self.sizes.vector(sizes) if node.attributes["rank"] else self.sizes.scalar(sizes[0])]
            else:
                results = self.results(node)
            self.out.known.update(zip(node.outputs, results, strict=False))
        return [self.operand(value) for value in graph.outputs], sound

    def _both(self, a: list[Operand], b: list[Operand]) -> list[Operand]:
        return [self.out.one("and", a + b, FLAG)] if a and b else a or b

    def _true(self, wanted: bool) -> list[Operand]:
        return [self.out.scalar("true", DType.bool)] if wanted else []

    def assertion(self, holds: Operand, message: str) -> None:
        text = quoted(re.sub(r"\{(?=\d)", "{ ", message))  # `{0}` would stand for an operand.
        given = f'call_target_name = "shape_assertion", has_side_effect = true, error_message = {text}'
        self.out.operation("custom_call", [holds], [], given)

    def _check(self, node: Node, sound: list[Operand], is_main: bool) -> list[Operand]:
        condition = node.attributes["condition"]
        holds = self.out.compare(self.sizes.scalar(condition), "NE", self.sizes.scalar(0))
        if is_main and not depends_on_data(condition):
            self.assertion(holds, node.attributes["message"])
            return sound
        return self._both(sound, [holds])

    def _branch(self, node: Node) -> list[Operand]:
        sides = node.attributes["else_branch"], node.attributes["then_branch"]
        sound = self._true(_has_checks(*sides))
        index = self.out.one("convert", [self.operand(value) for value in node.inputs if value], "tensor<i32>")
        with self.out.with_regions("case", [index], [*map(type_of, node.outputs), *[FLAG] * len(sound)]) as results:
            for side in sides:
                outputs, checked = self.graph(side, sound)
                self.out.give(outputs + checked)
                if side is sides[0]:
                    self.out.next_region()
        return results

    def _loop(self, node: Node) -> list[Operand]:
        """It carries the round, the condition, the carried values, a stack for each other output, and `sound`."""
        body, count = node.attributes["body"], node.attributes["count"]
        going, *carried = node.inputs
        stacks = node.outputs[len(carried) :]
        first = [self.sizes.scalar(0), self._true(True)[0] if going is None else self.operand(going)]
        first += [self.operand(value) for value in carried if value]
        first += [self.filled(_zero(stack), stack) for stack in stacks] + self._true(_has_checks(body))
        types, end = [one.type for one in first], 2 + len(node.outputs)
        limit = None if count is None else self.sizes.scalar(count)
        with self.out.with_regions("while", first, types) as results:
            index, flag, *_ = self.out.arguments(types)
            within = [] if limit is None else [self.out.compare(index, "LT", limit)]
            self.out.give(self._both(within, [] if going is None and within else [flag]))
            self.out.next_region()
            state = self.out.arguments(types)
            self.out.known.update(zip(body.inputs, state, strict=False))
            outputs, sound = self.graph(body, state[end:])
            kept = 1 + len(carried)
            rows = zip(state[1 + kept : end], outputs[kept:], body.outputs[kept:], strict=True)
            stored = [self._stored(stack, state[0], row, like) for stack, row, like in rows]
            self.out.give(
                [self.out.one("add", [state[0], self.sizes.scalar(1)], SIZE), *outputs[:kept], *stored, *sound]
            )
        return results[2:]

    def _stored(self, stack: Operand, index: Operand, row: Operand, like: Value) -> Operand:
        if stack.type.startswith("tensor<0x"):
            return stack
        update = self.shaped("reshape", [row], like.dtype, [1, *like.shape])
        starts = [index, *[self.sizes.scalar(0)] * len(like.shape)]
        return self.out.one("dynamic_update_slice", [stack, update, *starts], stack.type)


def _zero(like: Value) -> str:
    return "false" if like.dtype == DType.bool else "0.0" if "float" in like.dtype.name else "0"
