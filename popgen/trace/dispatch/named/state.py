"""What one trace knows of the ONNX operators that the model names."""

from __future__ import annotations

import warnings
from collections.abc import Callable

from popgen.errors import LoweringError
from popgen.ir.builder import Builder
from popgen.ir.graph import Node, Program, Value
from popgen.passes.rewrite import rewrite
from popgen.passes.rewriting.conversion import FIX, located


class Naming:
    """A back end builds only what has a spec. So named operators are placeholders until the trace has ended.

    A placeholder is a `custom_gradient` node, the one kind that takes any inputs and gives any outputs. `placeholders`
    has, for the origin of each, the function that builds what it stands for.
    """

    def __init__(self, opset: int = 20, in_onnx_export: bool = False, was_asked: bool = False) -> None:
        self.opset, self.in_onnx_export = opset, in_onnx_export
        self.was_asked = was_asked  # Whether the model has called `torch.onnx.is_in_onnx_export`.
        self.count = 0  # How many times the model has named operators.
        self.placeholders: dict[int, Callable[[Builder, Node], list[Value]]] = {}
        self.warnings: list[str] = []

    def finish(self, program: Program) -> None:
        def rule(ir: Builder, node: Node) -> list[Value] | None:
            build = self.placeholders.get(node.origin) if node.op == "custom_gradient" else None
            try:
                return build(ir, node) if build else None
            except LoweringError as error:
                raise LoweringError(f"{located(program, node.origin, str(error))}\n{FIX}") from None

        if self.placeholders:
            rewrite(program, rule)
        for text in dict.fromkeys(self.warnings):
            warnings.warn(text, stacklevel=1)
