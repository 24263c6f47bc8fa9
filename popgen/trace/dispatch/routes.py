"""Tells, without tracing, which way each aten overload would take."""

from __future__ import annotations

from collections.abc import Collection

import torch

from popgen.pytorch import schemas
from popgen.pytorch.operators import Operator, aten
from popgen.trace.dispatch import decompositions, intrinsics

SPEC, TRACER, DECOMPOSITION, NONE = "spec", "tracer", "decomposition", "none"


def _route(operator: Operator, lowerings: Collection[str]) -> str:
    if operator.name in lowerings:
        return SPEC
    if operator.family in intrinsics.HANDLERS:
        return TRACER
    return DECOMPOSITION if next(decompositions.kernels_of(operator), None) else NONE


def routes(lowerings: Collection[str]) -> dict[str, str]:
    """The route of each overload, but for the in-place and `out=` variants, which follow their functional twins."""
    found = {}
    for name in schemas.operator_names("aten"):
        for schema in schemas.overloads(f"aten::{name}") if hasattr(torch.ops.aten, name) else ():
            operator = aten(schema.name.removeprefix("aten::"))
            if not operator.outs and (operator.name in lowerings or operator.functional is None):
                found[operator.name] = _route(operator, lowerings)
    return found
