"""Prints graphs, with their branches, loops and checks.

A check on the sizes of the inputs is a `@shape_assertion`. StableHLO cannot fail once it runs, so any other check sets
`failure` to its own number, unless an earlier one has. Each branch and loop that holds such a check passes that on.
"""

from __future__ import annotations

import functools
import re

from popgen.targets import DType, Graph, Node, Size, Value

from .elements import ELEMENTS
from .limits import checks_of_a_run, depends_on_data, unsure_divisors
from .operations import Operations, type_of
from .printer import FAILURE, FLAG, SIZE, Operand, Printer, quoted


class Flow(Operations):
    def __init__(self, out: Printer, main: Graph) -> None:
        super().__init__(out)
        self._checks = checks_of_a_run(main)
        self.numbers = {text: number for number, text in enumerate(dict.fromkeys(self._checks.values()), 1)}

    def graph(self, graph: Graph, failure: list[Operand]) -> tuple[list[Operand], list[Operand]]:
        """The outputs, and `failure` afterwards. That is a list of one number, or empty before the first check."""
        for node in graph.nodes:
            self.out.locate(node)
            for divisor in unsure_divisors(node):
                failure = self._check(node, self._is_not_0(divisor), failure)
            if node.op in ("check", "checked"):
                results = [self.operand(value) for value in node.inputs if value]
                holds = results[1] if results else self._is_not_0(node.attributes["condition"])
                failure = self._check(node, holds, failure)
            elif node.op in ("if", "loop"):
                results = self._branch(node, failure) if node.op == "if" else self._loop(node, failure)
                failure = results[len(node.outputs) :] or failure
            elif node.op == "size_tensor":
                sizes = node.attributes["values"]
                results = [self.sizes.vector(sizes) if node.attributes["rank"] else self.sizes.scalar(sizes[0])]
            else:
                results = self.results(node)
            self.out.known.update(zip(node.outputs, results, strict=False))
        return [self.operand(value) for value in graph.outputs], failure

    def is_sound(self, failure: Operand) -> Operand:
        return self.out.compare(failure, "EQ", self.out.scalar(0, DType.int32))

    def assertion(self, holds: Operand, message: str) -> None:
        text = quoted(re.sub(r"\{(?=\d)", "{ ", message))  # `{0}` would stand for an operand.
        given = f'call_target_name = "shape_assertion", has_side_effect = true, error_message = {text}'
        self.out.operation("custom_call", [holds], [], given)

    def _is_not_0(self, size: Size | int) -> Operand:
        return self.out.compare(self.sizes.scalar(size), "NE", self.sizes.scalar(0))

    def _check(self, node: Node, holds: Operand, failure: list[Operand]) -> list[Operand]:
        if node not in self._checks:
            self.assertion(holds, node.attributes["message"])
            return failure
        none, number = (self.out.scalar(one, DType.int32) for one in (0, self.numbers[self._checks[node]]))
        own = self.out.one("select", [holds, none, number], FAILURE)
        return [self.out.one("select", [self.is_sound(*failure), own, *failure], FAILURE) if failure else own]

    def _passed_into(self, graphs: list[Graph], failure: list[Operand]) -> list[Operand]:
        can_fail = any(node in self._checks for graph in graphs for node in graph.walk())
        return (failure or [self.out.scalar(0, DType.int32)]) if can_fail else []

    def _branch(self, node: Node, failure: list[Operand]) -> list[Operand]:
        sides = [node.attributes["else_branch"], node.attributes["then_branch"]]
        passed = self._passed_into(sides, failure)
        index = self.out.one("convert", [self.operand(value) for value in node.inputs if value], "tensor<i32>")
        with self.out.with_regions("case", [index], [*map(type_of, node.outputs), *[FAILURE] * len(passed)]) as results:
            for side in sides:
                outputs, after = self.graph(side, passed or failure)
                self.out.give(outputs + after[: len(passed)])
                if side is sides[0]:
                    self.out.next_region()
        return results

    def _loop(self, node: Node, failure: list[Operand]) -> list[Operand]:
        """It carries the round, the condition, the carried values, a stack for each other output, and `failure`."""
        body, count = node.attributes["body"], node.attributes["count"]
        going, *carried = node.inputs
        passed = self._passed_into([body], failure)
        first = [self.sizes.scalar(0), self.out.scalar("true", DType.bool) if going is None else self.operand(going)]
        first += [self.operand(value) for value in carried if value]
        first += [self.filled(ELEMENTS[stack.dtype].zero, stack) for stack in node.outputs[len(carried) :]] + passed
        types, end = [one.type for one in first], 2 + len(node.outputs)
        limit = None if count is None else self.sizes.scalar(count)
        with self.out.with_regions("while", first, types) as results:
            state = self.out.arguments(types)
            tests = [] if limit is None else [self.out.compare(state[0], "LT", limit)]
            tests += [] if going is None and tests else [state[1]]
            if going or count is None or depends_on_data(count):  # On the numbers of a failed run, it might never end.
                tests += [*map(self.is_sound, state[end:] or failure)]
            self.out.give([functools.reduce(lambda a, b: self.out.one("and", [a, b], FLAG), tests)])
            self.out.next_region()
            state = self.out.arguments(types)
            self.out.known.update(zip(body.inputs, state, strict=False))
            outputs, after = self.graph(body, state[end:] or failure)
            kept = 1 + len(carried)
            rows = zip(state[1 + kept : end], outputs[kept:], body.outputs[kept:], strict=True)
            stored = [stack if count == 0 else self._stored(stack, state[0], row, like) for stack, row, like in rows]
            index = self.out.one("add", [state[0], self.sizes.scalar(1)], SIZE)
            self.out.give([index, *outputs[:kept], *stored, *after[: len(passed)]])
        return results[2:]

    def _stored(self, stack: Operand, index: Operand, row: Operand, like: Value) -> Operand:
        update = self.shaped("reshape", [row], like.dtype, [1, *like.shape])
        starts = [index, *[self.sizes.scalar(0)] * len(like.shape)]
        return self.out.one("dynamic_update_slice", [stack, update, *starts], stack.type)
