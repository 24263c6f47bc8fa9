"""Gives each random node a stream that is unrelated to those of the others.

ONNX Runtime seeds a multiplicative generator with the sum of one random number and the node's index in its graph. So
the first draws of all nodes nearly agree, later ones are linear in the index, and subgraphs repeat the streams of the
main graph. A `seed` attribute would make every session draw the same. Instead each node multiplies its draws by an
integer of its own, modulo 1: that keeps them uniform, and is what multiplying its seed would do.
"""

from __future__ import annotations

import math
import random

from popgen.ir.builder import Builder
from popgen.ir.dtypes import DType
from popgen.ir.graph import Node, Program, Value
from popgen.ir.legalise.terms import Term, build
from popgen.ir.passes.rewrite import rewrite
from popgen.ir.sizes import Size

_SIGNIFICANT_BITS = {DType.bfloat16: 8, DType.float16: 11, DType.float32: 24}


def separate_streams(program: Program) -> None:
    """Rewrite `random_uniform` and `random_normal`. ONNX's operators of those names take only fixed sizes."""
    multipliers = random.Random(0)

    def draw(ir: Builder, shape: list[Size], bits: int) -> Term:
        """Multiples of `2**-bits` in float64. The multiplier leaves 32 of its 53 bits."""
        like = build(ir, "expand", ir.constant([0], DType.float64, []), shape)
        product: Term = like.random_uniform_like() * (2**20 + int(multipliers.random() * 2**20))
        steps: Term = ((product - product.floor()) * 2**bits).floor()
        return steps * 2.0**-bits

    def uniform(ir: Builder, shape: list[Size], dtype: DType) -> Term:
        if dtype is DType.float64:
            return draw(ir, shape, 26) + draw(ir, shape, 27) * 2.0**-26
        return draw(ir, shape, _SIGNIFICANT_BITS[dtype]).cast(dtype)

    def normal(ir: Builder, shape: list[Size], dtype: DType) -> Term:
        """The transform of Box and Muller."""
        wide = dtype if dtype is DType.float64 else DType.float32
        radius = ((1 - uniform(ir, shape, wide)).log() * -2).sqrt()
        return (radius * (uniform(ir, shape, wide) * math.tau).sin()).cast(dtype)

    def rule(ir: Builder, node: Node) -> list[Value] | None:
        make = {"random_uniform": uniform, "random_normal": normal}.get(node.op)
        return None if make is None else [make(ir, node.attributes["shape"], node.attributes["dtype"]).value]

    rewrite(program, rule)
