"""Prints a program as text, for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from popgen.ir.graph import Graph, Program, Value

_SHOWN_ELEMENTS = 8


def program_text(program: Program) -> str:
    """One line a node, with what made it."""
    return "\n".join(_Printer(program).graph("graph", program.graph, ""))


class _Printer:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._names = {weight.value: name for name, weight in program.weights.items()}
        self._count = 0

    def _declare(self, value: Value) -> str:
        self._names[value] = value.name or f"%{self._count}"
        self._count += not value.name
        return f"{self._names[value]}: {value.dtype}{value.shape}"

    def _operand(self, operand: Any) -> str:
        if not isinstance(operand, Value):
            return repr(operand)
        if operand.data is None:
            return self._names[operand]
        if not operand.shape:
            return repr(operand.data[0])
        more = ", ..." if len(operand.data) > _SHOWN_ELEMENTS else ""
        return f"{operand.dtype}{operand.shape}({', '.join(map(repr, operand.data[:_SHOWN_ELEMENTS]))}{more})"

    def graph(self, title: str, graph: Graph, indent: str) -> Iterator[str]:
        yield f"{indent}{title}({', '.join(map(self._declare, graph.inputs))}):"
        indent += "    "
        is_main = graph is self._program.graph
        for name, weight in self._program.weights.items() if is_main else ():
            yield f"{indent}weight {name}: {weight.value.dtype}{weight.value.shape}"
        for node in graph.nodes:
            given = {name: one for name, one in node.attributes.items() if one is not None}
            operands = [*map(self._operand, node.inputs)]
            operands += [f"{name}={self._operand(one)}" for name, one in given.items() if not isinstance(one, Graph)]
            results = ", ".join(map(self._declare, node.outputs))
            line = f"{indent}{results}{' = ' if results else ''}{node.op}({', '.join(operands)})"
            if 0 <= node.origin < len(self._program.origins):
                origin = self._program.origins[node.origin]
                line += f"  # {origin.operator}{f' in {origin.module}' if origin.module else ''}"
            yield line
            for name, one in given.items():
                if isinstance(one, Graph):
                    yield from self.graph(name, one, indent + "    ")
        outputs = [*map(self._operand, graph.outputs)]
        if is_main and self._program.output_names:
            outputs = [f"{name}={value}" for name, value in zip(self._program.output_names, outputs, strict=True)]
        yield f"{indent}return {', '.join(outputs)}"
