"""Sends each call that makes or takes a sparse tensor to the function that traces it, and refuses all others."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.pytorch import private
from popgen.pytorch import sparse as pytorch
from popgen.pytorch.operators import Operator
from popgen.trace.dispatch.handling import METADATA, handler_for, name_of, named
from popgen.trace.dispatch.intrinsics import expect
from popgen.trace.dispatch.sparse import arithmetic, structure
from popgen.trace.dispatch.sparse.tensor import Entries, entries_of, stand_in
from popgen.trace.errors import Fix
from popgen.trace.tensor import Traced, is_sparse
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True

_Tensor: Any = torch.Tensor
_Handler = Callable[..., Any]


def _stored(read: Callable[[Entries], Any], *layouts: torch.layout) -> _Handler:
    """For a question whose answer depends on how the entries are stored."""

    def handler(x: Entries) -> Any:
        if layouts and x.layout not in layouts:
            raise RuntimeError(f"this call does not take a tensor of layout {x.layout}")
        if not x.is_as_stored:
            raise LoweringError("PyTorch may store this result in another order; call `to_sparse().coalesce()` first")
        return read(x)

    return handler


def _coalesced(x: Entries) -> Entries:
    if x.layout is torch.sparse_coo:
        expect(x.values.clone().tracer, x.is_coalesced, "the tensor is not coalesced; call `coalesce()` first")
    return x


def _coalesce(x: Entries) -> Entries:
    return structure.coalesce(x if x.is_as_stored else Entries(x.indices, x.values, x.shape, from_dense=x.from_dense))


def _compressed(layout: torch.layout, *args: Any, **kwargs: Any) -> Entries:
    names = {"crow_indices": "pointers", "ccol_indices": "pointers", "col_indices": "plain", "row_indices": "plain"}
    return structure.compressed_tensor(layout, *args, **{names.get(key, key): value for key, value in kwargs.items()})


def _to_layout(layout: torch.layout, x: Any, dense_dim: int | None = None) -> Entries:
    return structure.to_sparse(x, layout=layout, dense_dim=dense_dim)


_COO, _CSR, _CSC = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc
_MAKERS: dict[Any, _Handler] = {
    torch.sparse_coo_tensor: structure.coo_tensor,
    torch.sparse_csr_tensor: partial(_compressed, _CSR),
    torch.sparse_csc_tensor: partial(_compressed, _CSC),
    _Tensor.to_sparse: structure.to_sparse,
    _Tensor.to_sparse_csr: partial(_to_layout, _CSR),
    _Tensor.to_sparse_csc: partial(_to_layout, _CSC),
}
_BY_NAME: dict[str, _Handler] = {
    "coalesce": _coalesce,
    "to_dense": structure.to_dense,
    "t": structure.t,
    "T": structure.t,
    "mT": lambda x: structure.transpose(x, -2, -1),
    "transpose": structure.transpose,
    "indices": _stored(lambda x: _coalesced(x).indices, _COO),
    "values": _stored(lambda x: _coalesced(x).values),
    "is_coalesced": _stored(lambda x: x.is_coalesced, _COO),
    "crow_indices": _stored(lambda x: x.compressed[0], _CSR),
    "col_indices": _stored(lambda x: x.compressed[1], _CSR),
    "ccol_indices": _stored(lambda x: x.compressed[0], _CSC),
    "row_indices": _stored(lambda x: x.compressed[1], _CSC),
    "sparse_dim": lambda x: x.sparse_dim,
    "dense_dim": lambda x: x.values.dim() - 1,
    "mm matmul __matmul__ mv spmm dsmm": arithmetic.product,
    "__rmatmul__": lambda a, b: arithmetic.product(b, a),
    "bmm": arithmetic.bmm,
    "addmm": arithmetic.addmm,
    "mul multiply __mul__ __rmul__": arithmetic.mul,
    "div divide true_divide __truediv__": arithmetic.div,
    "add __add__": arithmetic.add,
    "sub __sub__": arithmetic.sub,
    "pow __pow__": arithmetic.power,
    "sparse_mask": arithmetic.sparse_mask,
    "sum": arithmetic.plain_sum,
}
_LINEAR = "neg __neg__ clone detach to cpu type_as float double half bfloat16 long int bool"
_ZERO_AT_ZERO = "abs __abs__ sqrt relu tanh sin sign log1p expm1"
_HANDLERS: dict[Any, _Handler] = {
    **_MAKERS,
    **{function: handler for names, handler in _BY_NAME.items() for function in named(names)},
    **{function: arithmetic.on_values(function, is_linear=True) for function in named(_LINEAR)},
    **{function: arithmetic.on_values(function, is_linear=False) for function in named(_ZERO_AT_ZERO)},
    _Tensor.to_sparse_coo: structure.to_sparse,
    pytorch.RAW_INDICES: _stored(lambda x: x.indices, _COO),
    pytorch.RAW_VALUES: _stored(lambda x: x.values.detach(), _COO),
    pytorch.COUNT: _stored(lambda x: x.count),
    pytorch.SPARSE_SUM: arithmetic.sparse_sum,
    torch.sparse.mm: arithmetic.reduced_product,
    torch.sparse.addmm: arithmetic.addmm,
    torch.sparse.softmax: partial(arithmetic.softmax, False),
    torch.sparse.log_softmax: partial(arithmetic.softmax, True),
    torch.nn.functional.linear: arithmetic.linear,
}
_PRODUCTS = frozenset([*named("mm matmul __matmul__ __rmatmul__ mv spmm dsmm bmm addmm"), torch.nn.functional.linear])
# PyTorch gives these a dense gradient, which reaches the zeros that `to_sparse` has dropped.
_UNMASKED = _PRODUCTS | frozenset(named("sum add __add__ sub __sub__"))


def is_maker(function: Any) -> bool:
    return function in _MAKERS


def call(tracer: Tracer, function: Any, args: Any, kwargs: dict[str, Any], mode: Any) -> Any:
    """`mode` is the function mode, which must see the dense calls that take the place of this one."""
    if function in METADATA:
        return function(*args, **kwargs)
    if function == _Tensor.requires_grad.__get__ and not isinstance(args[0], Traced):
        return function(*args)
    try:
        with mode:
            return _traced(tracer, function, args, kwargs)
    except LoweringError as error:
        advice = "Work on its `indices()` and `values()`, or on `to_dense()` if that is small."
        problem = f"cannot trace `{name_of(function)}` on a sparse tensor: {error}."
        raise tracer.refuse(problem, advice, Fix.SPARSE) from None


def legacy_tensor(tracer: Tracer, operator: Operator, bound: list[Any]) -> Any:
    """`torch.sparse.FloatTensor` and its kin reach the dispatcher without passing a function mode."""
    given = {name: operator.argument(bound, name) for name in ("indices", "values", "size", "dtype", "is_coalesced")}
    private.push_dispatch_mode(tracer.mode)
    try:
        return stand_in(tracer, structure.coo_tensor(**given))
    finally:
        private.pop_dispatch_mode(None)


def _traced(tracer: Tracer, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function == _Tensor.requires_grad.__get__:
        return entries_of(tracer, args[0]).values.requires_grad
    handler, originals = handler_for(_HANDLERS, function, args, kwargs), {}

    def opened(argument: Any) -> Any:
        if not is_sparse(argument):
            return argument
        entries = entries_of(tracer, argument)
        originals[entries] = argument
        return entries

    args, kwargs = list(map(opened, args)), {name: opened(argument) for name, argument in kwargs.items()}
    if torch.is_autocast_enabled("cpu") and function in (*_PRODUCTS, *pytorch.SPARSE_PRODUCTS):
        raise LoweringError("autocast is on; turn it off around the product")
    is_unmasked = function in _UNMASKED or (function is torch.sparse.mm and len(originals) > 1)
    may_flow = is_unmasked and tracer.differentiating and torch.is_grad_enabled()
    if may_flow and any(x.from_dense and x.values.requires_grad for x in originals):
        raise LoweringError(
            "its gradient would reach the zeros that `to_sparse` has dropped; use the functions of `torch.sparse`"
        )
    result = handler(*args, **kwargs)
    if not isinstance(result, Entries):
        return result
    return originals[result] if result in originals else stand_in(tracer, result)
