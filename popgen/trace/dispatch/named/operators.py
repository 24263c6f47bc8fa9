"""The operators behind the functions of `torch.onnx.ops`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.pytorch import private
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.pytorch.operators import Operator
from popgen.trace.dispatch.intrinsics import expect
from popgen.trace.dispatch.named.fragments import Fragment
from popgen.trace.errors import Fix
from popgen.trace.tracer import Tracer

_POOLS = {"i": "attr_ints", "f": "attr_floats", "s": "attr_strs"}


def _symbolic(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """`symbolic` and `symbolic_multi_out`. Their attributes arrive as spans of one list for each kind."""
    given = dict(zip(operator.names, bound, strict=True))
    several = "shapes" in given
    codes, shapes = (given["onnx_dtypes"], given["shapes"]) if several else ([given["onnx_dtype"]], [given["shape"]])
    attributes = {}
    for name, kind, (start, end) in zip(given["attr_keys"], given["attr_types"], given["attr_pos"], strict=True):
        items = list(given[_POOLS[kind[0]]][start:end])
        attributes[name] = items if kind[1:] else items[0]
    tracer.naming.count += 1
    fragment = Fragment(tracer, given["op_type"])
    inputs = ["" if tensor is None else fragment.input(tensor) for tensor in given["inputs"]]
    outputs = fragment.names(len(codes))
    try:
        if not set(codes) <= set(TORCH_TYPES):
            raise LoweringError(f"the dtype of a result of `{given['op_type']}` is not one that popgen has")
        types = [(DType(code), tracer.convert(shape)) for code, shape in zip(codes, shapes, strict=True)]
        fragment.add((given["domain"], given["op_type"]), inputs, outputs, attributes, given["version"], types)
        for name, (dtype, shape) in zip(outputs, types, strict=True):
            found, sizes = fragment.type_of(name)
            differs = any(type(a) is int and type(b) is int and a != b for a, b in zip(sizes, shape, strict=False))
            if differs or (found, len(sizes)) != (dtype, len(shape)):
                raise LoweringError(f"`{given['op_type']}` gives {found}{sizes}, but the call says {dtype}{shape}")
    except LoweringError as error:
        advice = "Check the call against the definition of the operator, or export at an opset that has it."
        raise tracer.refuse(f"cannot add the ONNX operator: {error}.", advice, Fix.NAMED) from None
    results = fragment.results(outputs)
    return results if several else results[0]


def _by_formula(formula: Callable[..., Any]) -> Callable[..., Any]:
    """These operators compute in eager PyTorch too. ONNX's definitions differ from that in corners, so are not used."""

    def handler(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
        private.push_dispatch_mode(tracer.mode)
        try:
            lifted = [tracer.lift(x) if isinstance(x, torch.Tensor) else x for x in bound]
            return formula(*lifted[: operator.positional], **operator.unbind(lifted)[1])
        finally:
            private.pop_dispatch_mode(None)

    return handler


def _by_heads(x: Any, heads: int) -> Any:
    """From [batch, length, heads * width] to [batch, heads, length, width]."""
    if x.dim() == 4:
        return x
    if x.dim() != 3 or heads <= 0:
        raise LoweringError("it takes tensors of rank 4, or of rank 3 with their number of heads")
    return x.unflatten(2, (heads, x.shape[2] // heads)).transpose(1, 2)


def _rotary_embedding(
    x: Any, cos: Any, sin: Any, positions: Any, *, interleaved: bool, num_heads: int, rotary_embedding_dim: int
) -> Any:
    heads = _by_heads(x, num_heads)
    width = rotary_embedding_dim or heads.shape[3]
    cos, sin = ((table if positions is None else table[positions]).unsqueeze(1) for table in (cos, sin))
    expect(x.tracer, cos.shape[3] == width // 2, "the tables must be half as wide as the part that is rotated")
    a, b = heads[..., :width].unflatten(3, (width // 2, 2) if interleaved else (2, width // 2)).unbind(3 + interleaved)
    rotated = torch.stack([cos * a - sin * b, sin * a + cos * b], 3 + interleaved).flatten(3)
    result = torch.cat([rotated, heads[..., width:]], 3)
    return result if x.dim() == 4 else result.transpose(1, 2).flatten(2)


def _attention(query: Any, key: Any, value: Any, mask: Any, past_key: Any, past_value: Any, **given: Any) -> Any:
    queries = _by_heads(query, given["q_num_heads"])
    present = [
        torch.cat([x for x in (past, _by_heads(new, given["kv_num_heads"])) if x is not None], 2)
        for past, new in ((past_key, key), (past_value, value))
    ]
    keys, values = (x.repeat_interleave(queries.shape[1] // x.shape[1], 1) for x in present)
    scale = queries.shape[3] ** -0.5 if given["scale"] is None else given["scale"]
    # The scores after each step. `qk_matmul_output_mode` picks the one that is returned.
    steps = [queries @ keys.mT * scale]
    scores, cap, precision = steps[0], given["softcap"], given["softmax_precision"]
    if given["is_causal"]:
        scores = scores.masked_fill(~scores.new_ones(scores.shape[2:], dtype=torch.bool).tril(), -math.inf)
    is_bool = mask is None or mask.dtype is torch.bool
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf) if is_bool else scores + mask
    steps += [scores, cap * (scores / cap).tanh() if cap > 0 else scores]
    wide = TORCH_TYPES[DType(precision)] if precision in TORCH_TYPES else scores.dtype
    steps.append(steps[-1].to(wide if wide.is_floating_point else scores.dtype).softmax(-1).to(scores.dtype))
    mode = given["qk_matmul_output_mode"]
    if is_bool and not cap and not mode and precision is None:
        # Here PyTorch uses its fused attention, which gives zeros for a row that is all masked.
        steps[-1] = steps[-1].masked_fill((scores == -math.inf).all(-1, keepdim=True), 0)
    result = steps[-1] @ values
    return result if query.dim() == 4 else result.transpose(1, 2).flatten(2), *present, steps[mode]


_HANDLERS: dict[str, Callable[..., Any]] = {
    "onnx_symbolic::_symbolic": _symbolic,
    "onnx_symbolic::_symbolic_multi_out": _symbolic,
    "onnx::RotaryEmbedding": _by_formula(_rotary_embedding),
    "onnx::Attention": _by_formula(_attention),
}


def call(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    return _HANDLERS[operator.family](tracer, operator, bound)
