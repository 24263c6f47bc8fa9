"""Gives `quantize=` its meaning."""

from __future__ import annotations

from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.ir.dtypes import DType
from popgen.ir.graph import Program
from popgen.passes.quantised import OPERATORS
from popgen.passes.rewriting import Target
from popgen.passes.rewriting.conversion import Quantisation
from popgen.passes.rewriting.steps import STEPS
from popgen.trace.request import Capture

_BITS = {"int8": 8, "int4": 4}
# It brought blocks, and the dtypes of 4 bits.
_OPSET = 21


def bits(quantize: Any, target: Target, opset: int | None, is_differentiated: bool, has_data: bool) -> int | None:
    """Fail before the work of an export, where its weights cannot be quantised."""
    if quantize is None:
        return None
    if not isinstance(quantize, str) or quantize not in _BITS:
        raise PopgenError(f'`quantize` must be "int8" or "int4", not {quantize!r}.')
    if is_differentiated:
        raise PopgenError("`quantize` cannot go with `grad`: a quantised weight has no gradient.")
    if not has_data:
        raise PopgenError("`quantize` cannot go with `export_params=False`, which leaves the weights out.")
    if STEPS["quantise"] not in [getattr(step, "text", step) for step in target.steps]:
        raise PopgenError(f"`quantize` needs the step `quantise` among the `steps` of the target `{target.name}`.")
    too_early = opset is not None and opset < _OPSET and target.is_legal("dequantize_linear", DType.int4, _OPSET)
    if quantize == "int4" and too_early:
        raise PopgenError(f"Opset {opset} has no dtype of 4 bits. Leave out `opset_version`, or ask for {_OPSET}.")
    return _BITS[quantize]


def quantisation(bits: int | None, captured: Capture) -> Quantisation | None:
    """Only parameters are quantised. A buffer or a constant, such as a table of cosines, was not learnt with noise."""
    if bits is None:
        return None
    learnt = {name for name, x in captured.state.items() if isinstance(x, torch.nn.Parameter) or x.requires_grad}
    return Quantisation(bits, frozenset(captured.program.weights.keys() - (learnt - set(captured.updated))))


def default_opset(usual: int, program: Program, bits: int | None) -> int:
    is_quantised = bits is not None or any(node.op in OPERATORS for node in program.graph.walk())
    return max(usual, _OPSET) if is_quantised else usual
