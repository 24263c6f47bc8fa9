"""The conditions on sizes and on values under which PyTorch's operators raise no error.

The rule of an operator gives all of them, but for those that `probing.py` finds. It may take for granted that the call
works for some sizes. `tests/trace/failure_sweep.py` holds each rule against PyTorch's operator database.
"""

from __future__ import annotations

from typing import Any

import torch

from popgen.pytorch import private
from popgen.pytorch.operators import Operator
from popgen.trace.dispatch.conditions import of_indices, of_values  # noqa: F401  They fill `RULES`.
from popgen.trace.dispatch.conditions.of_sizes import broadcast, never_fails, recurrent
from popgen.trace.dispatch.conditions.rules import RULES, UNSAFE, Demands, Rule, broadcast_shape, family_of, fitting
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer

__all__ = ["UNSAFE", "Demands", "family_of"]

# No values make these fail, but what they ask of sizes is not on record.
_OF_FIXED_SIZES = frozenset(
    """
    _batch_norm_with_update _chunk_cat _native_batch_norm_legit _native_batch_norm_legit_no_training _weight_norm addmv
    as_strided as_strided_copy as_strided_scatter conv_tbc corrcoef diagonal_scatter empty_permuted empty_strided
    expand_copy fractional_max_pool2d fractional_max_pool3d geqrf grid_sampler_2d grid_sampler_3d
    linalg_householder_product linalg_matrix_rank narrow_copy native_batch_norm native_group_norm
    new_empty_strided nonzero_static ormqr resize resize_as split_with_sizes_copy triangular_solve unfold_copy view_copy
    quantized_decomposed::dequantize_per_channel quantized_decomposed::dequantize_per_channel_group
    quantized_decomposed::quantize_per_channel quantized_decomposed::quantize_per_channel_group
    torchao::dequantize_affine torchao::quantize_affine
    """.split()  # noqa: SIM905
)
_WEIGHTS = ("weight", "params", "w_ih", "w_hh", "b_ih", "b_hh")


def rule_for(operator: Operator) -> Rule | None:
    family = family_of(operator)
    usual = never_fails if family in _OF_FIXED_SIZES else broadcast if "pointwise" in operator.tags else None
    return RULES.get(family, usual)


def fixed_arguments(operator: Operator) -> list[int]:
    """The positions of the arguments that must have fixed sizes, for anything to be known of a call."""
    family = family_of(operator)
    if family in _OF_FIXED_SIZES:
        return list(range(len(operator.names)))
    has_weights = family.startswith("conv") or RULES.get(family) is recurrent
    return [i for i, name in enumerate(operator.names) if has_weights and name in _WEIGHTS]


def of_scalars(operator: Operator, bound: list[Any]) -> Demands:
    """Any operator may reject a number that a short dtype cannot hold."""
    dtype = operator.argument(bound, "dtype") or getattr(bound[0], "dtype", None) if bound else None
    if dtype in (torch.uint8, torch.int8, torch.int16, torch.float16):
        limits = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype)
        scalars = (operator.argument(bound, name) for name in ("value", "fill_value", "s", "alpha", "min", "max"))
        yield from (((n >= limits.min) & (n <= limits.max), UNSAFE) for n in scalars if is_dynamic(n))


def further_errors(operator: Operator) -> list[type[Exception]]:
    """What an operator with no rule may raise, besides the errors of all operators."""
    return [private.LinAlgError] * any(word in operator.family for word in ("linalg", "lu_", "cholesky", "solve"))


def broadcast_sizes(tracer: Tracer, shapes: list[Any]) -> list[Any]:
    """`torch.broadcast_shapes`."""
    for holds, kind in fitting(shapes):
        if not (tracer.guards.expect(holds.node) if is_dynamic(holds) else holds):
            raise kind("the shapes cannot be broadcast")
    return broadcast_shape(shapes)
