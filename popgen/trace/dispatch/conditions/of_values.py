"""The rules of operators that fail on the values of their operands."""

from __future__ import annotations

from typing import Any

import torch

from popgen.pytorch import private
from popgen.pytorch.operators import Operator
from popgen.trace.dispatch.conditions.of_sizes import factory
from popgen.trace.dispatch.conditions.rules import (
    UNSAFE,
    Demands,
    every,
    fitting,
    if_certain,
    rule,
    sizes_of,
    within,
)
from popgen.trace.sizes.numbers import is_dynamic
from popgen.trace.tracer import Tracer


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def _dropout(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield (bound[1] >= 0) & (bound[1] <= 1), RuntimeError


@rule("_assert_async _assert_scalar")
def _assert(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    if isinstance(bound[0], torch.Tensor):
        yield bound[0].numel() == 1, RuntimeError
    yield (bound[0].item() if isinstance(bound[0], torch.Tensor) else bound[0]) != 0, RuntimeError


@rule("linalg_det det logdet slogdet linalg_slogdet")
def _square(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield bound[0].dim() > 1 and bound[0].shape[-1] == bound[0].shape[-2], RuntimeError


@rule("binary_cross_entropy bernoulli")
def _probabilities(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    chance, target, weight = (operator.argument(bound, name) for name in ("p", "target", "weight"))
    if target is not None:
        yield target.shape == bound[0].shape, UNSAFE
        yield from ((holds, UNSAFE) for holds, _ in fitting([target.shape, getattr(weight, "shape", ())], True))
    for given in [bound[0] if chance is None else chance] if target is None else bound[:2]:
        holds = (given >= 0) & (given <= 1)
        holds = every(holds) if isinstance(holds, torch.Tensor) else holds
        yield from if_certain(holds, bound[0].numel() > 0, RuntimeError)


@rule("multinomial")
def _multinomial(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    weights, count, replaces = bound[:3]
    yield weights.numel() > 0, UNSAFE
    yield (count > 0) & (weights.shape[-1] >= (1 if replaces else count)), RuntimeError
    yield every(weights.isfinite() & (weights >= 0)) & every(weights.sum(-1) > 0), RuntimeError


@rule("normal normal_functional")
def _normal(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    spread = operator.argument(bound, "std")
    yield every(spread >= 0) if isinstance(spread, torch.Tensor) else spread >= 0, UNSAFE


@rule("randint")
def _randint(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from factory(tracer, operator, bound)
    yield (operator.argument(bound, "low") or 0) < operator.argument(bound, "high"), UNSAFE


@rule("quantile nanquantile")
def _quantile(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield every((bound[1] >= 0) & (bound[1] <= 1)) if isinstance(bound[1], torch.Tensor) else True, RuntimeError
    yield (bound[0].numel() if bound[2] is None else sizes_of(bound[0])[bound[2]]) <= 2**24, RuntimeError


@rule("histc svd linalg_svd linalg_svdvals linalg_eigh linalg_eigvalsh linalg_pinv pinverse linalg_matrix_rank")
def _finite(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield every(bound[0].isfinite()), UNSAFE


@rule("norm linalg_norm linalg_matrix_norm")
def _norm(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    order, axes = operator.argument(bound, "ord"), operator.argument(bound, "dim")
    if order in ("nuc", 2, -2) and (bound[0].dim() if axes is None else len(axes)) == 2:
        yield from _finite(tracer, operator, bound)  # It takes the singular values.


@rule("_grouped_mm")
def _grouped(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    rows, weights, ends = bound[:3]
    yield (rows.dim(), weights.dim()) == (2, 3) and not any(map(is_dynamic, (rows.shape[1], *weights.shape))), UNSAFE
    yield (
        (ends.shape[0] == weights.shape[0]) & within(ends, 0, rows.shape[0] + 1) & every(ends[1:] >= ends[:-1]),
        UNSAFE,
    )


@rule("linalg_cholesky cholesky linalg_inv inverse linalg_solve")
def _factorisation(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield operator.family != "cholesky" or bound[0].numel() > 0, UNSAFE
    yield from _square(tracer, operator, bound)
    matrix = bound[0].mH if operator.argument(bound, "upper") else bound[0]
    checked = "linalg_cholesky_ex" if "cholesky" in operator.family else "linalg_inv_ex"
    if operator.family == "linalg_solve":
        other, axis = bound[1].shape, -2 if bound[2] else -1
        is_vector = len(other) == 1 or (len(other) < matrix.dim() and other == matrix.shape[:-1])
        yield other[-1 if is_vector else axis] == matrix.shape[-1], RuntimeError
        yield from () if is_vector else fitting([matrix.shape[:-2], other[:-2]])
        yield bound[1].numel() > 0, UNSAFE
    yield every(tracer.apply(checked, matrix)[1] == 0), private.LinAlgError


@rule("linalg_matrix_power matrix_power")
def _matrix_power(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from (_factorisation if bound[1] < 0 else _square)(tracer, operator, bound)


@rule("linalg_cholesky_ex linalg_inv_ex")
def _reported(tracer: Tracer, operator: Operator, bound: list[Any]) -> Demands:
    yield from (_factorisation if operator.argument(bound, "check_errors") else _square)(tracer, operator, bound)
