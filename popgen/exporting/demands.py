"""Finds where an operator needs a dynamic size to equal a fixed one, as a layer does with its features."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from popgen._fields import Fields
from popgen.exporting.probing import other_sizes
from popgen.ir.graph import Program
from popgen.ir.sizes import Size, evaluated, symbols_in
from popgen.trace.sizes.guards import Assumption

_Shapes = list[list[Size]]
_Pairs = Iterable[tuple[Size, Size]]


class Demand(Fields):
    """It needs no check, since the operator fails without it. `pins` is the one dynamic size that it mentions."""

    assumption: Assumption
    pins: str | None


def _gemm(shapes: _Shapes, given: dict[str, Any]) -> _Pairs:
    return [(shapes[0][not given["transA"]], shapes[1][given["transB"]])]


def _channels(shapes: _Shapes, given: dict[str, Any]) -> _Pairs:
    return [(shapes[0][1], shapes[1][0])]


def _features(shapes: _Shapes, given: dict[str, Any]) -> _Pairs:
    return [(size, scale) for size, scale in zip(shapes[0][::-1], shapes[1][::-1], strict=False) if scale != 1]


def _steps(shapes: _Shapes, given: dict[str, Any]) -> _Pairs:
    return [(shapes[0][2], shapes[1][2])]


def _reshape(shapes: _Shapes, given: dict[str, Any]) -> _Pairs:
    fixed = all(type(size) is int and size >= 0 for size in given["shape"])
    return [(math.prod(shapes[0]), math.prod(given["shape"]))] if fixed else []


def _concat(shapes: _Shapes, given: dict[str, Any]) -> _Pairs:
    joined = given["axis"] % len(shapes[0])
    others = [dict.fromkeys(sizes) for axis, sizes in enumerate(zip(*shapes, strict=True)) if axis != joined]
    return [(size, fixed) for sizes in others for fixed in sizes if type(fixed) is int for size in sizes]


# The sizes that must be equal, from the shapes of a node's inputs and from its attributes.
_EQUAL: dict[str, Callable[[_Shapes, dict[str, Any]], _Pairs]] = {
    "matmul": lambda shapes, given: [(shapes[0][-1], shapes[1][-2:][0])],
    "gemm": _gemm,
    "conv": lambda shapes, given: [(shapes[0][1], shapes[1][1] * given["group"])],
    "conv_transpose": _channels,
    **{f"{kind}_normalization": _channels for kind in ("batch", "instance", "group")},
    **{f"{kind}_normalization": _features for kind in ("layer", "rms")},
    **dict.fromkeys(("rnn", "gru", "lstm"), _steps),
    "reshape": _reshape,
    "concat": _concat,
    "split": lambda shapes, given: [(shapes[0][given["axis"]], sum(given["split"]))],
}


def demands(program: Program, examples: dict[str, int]) -> list[Demand]:
    """Each demand that some other value of the dynamic sizes breaks, once. `examples` has those sizes by name."""
    found: dict[tuple[Size, Size], int] = {}
    for node in program.graph.nodes if examples else ():
        if node.op in _EQUAL:
            for a, b in _EQUAL[node.op]([value.shape for value in node.inputs if value], node.attributes):
                if (type(a) is int) != (type(b) is int):
                    found.setdefault((b, a) if type(a) is int else (a, b), node.origin)
    result = []
    for (size, fixed), origin in found.items():
        names = [symbol.name for symbol in symbols_in(size) if symbol.name in examples]
        if any(evaluated(size, sizes) not in (fixed, None) for sizes in other_sizes({k: examples[k] for k in names})):
            assumption = Assumption(f"{size} == {fixed}", program.origins[origin])
            result.append(Demand(assumption, names[0] if len(names) == 1 else None))
    return result
