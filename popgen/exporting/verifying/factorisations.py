"""Tells the user about singular vectors and eigenvectors, which may differ from PyTorch's and still be right."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from popgen.exporting.verifying.comparison import compare
from popgen.exporting.verifying.eager import EagerError
from popgen.ir.graph import Node, Origin, Program
from popgen.pytorch.operators import FACTORISATIONS

# A dependence on a single sign escapes this many runs once in 2,048 times.
_RUNS = 12
_EIGH = torch.linalg.eigh
_SVDS = (torch.linalg.svd, torch.svd, torch.Tensor.svd)


def factorising_nodes(program: Program) -> list[Node]:
    origins = {index for index, origin in enumerate(program.origins) if origin.operator in FACTORISATIONS}
    return [node for node in program.graph.walk() if node.origin in origins] if origins else []


def _calls(program: Program) -> list[str]:
    def place(origin: Origin) -> str:
        name = "eigh" if "eigh" in origin.operator else "svd"
        return f"`{name}` at {origin.file}:{origin.line}" if origin.file else f"`{name}`"

    return list(dict.fromkeys(place(program.origins[node.origin]) for node in factorising_nodes(program)))


def notes(program: Program) -> list[str]:
    """Lines for the summary of an export."""
    return [
        f"{call}: the signs of its vectors, and the basis for a repeated value, may differ from PyTorch's"
        for call in _calls(program)
    ]


def explanation(program: Program, eager_output: Callable[[], torch.Tensor]) -> str | None:
    """Why an output differs, if PyTorch's own result changes with the choice of vectors."""
    if not (calls := _calls(program)):
        return None
    # A model that fails with other vectors depends on them too.
    with _OtherVectors(), contextlib.suppress(EagerError):
        first = eager_output()
        if not any(compare(eager_output(), first)[1] for _ in range(_RUNS - 1)):
            return None
    return (
        f"This output depends on which vectors are picked by {' or '.join(calls)}: eager PyTorch gives another result "
        "too when it picks others that are just as valid. The sign of each vector is not unique, nor is the basis for "
        "a repeated value, and the file's choice may differ from PyTorch's. Compare something in which the choice "
        "cancels, such as `U @ Vh`, or fix the signs in the model, for example by making the largest entry of each "
        "vector positive."
    )


class _OtherVectors(TorchFunctionMode):
    """Factorises each matrix in a random basis and turns the vectors back, which gives other valid ones each time."""

    def __init__(self) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(0)

    def _unitary(self, size: int, like: torch.Tensor) -> torch.Tensor:
        q, r = torch.linalg.qr(torch.randn(size, size, dtype=like.dtype, generator=self._generator, device="cpu"))
        basis: torch.Tensor = (q * r.diagonal().sgn()).to(like.device)
        return basis

    def __torch_function__(
        self, func: Any, types: Collection[type], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func is not _EIGH and func not in _SVDS:
            return result
        if not args:  # The matrix is given by its name.
            args = [value for value in kwargs.values() if isinstance(value, torch.Tensor)]
            kwargs = {name: value for name, value in kwargs.items() if not isinstance(value, torch.Tensor)}
        a = args[0].to(torch.promote_types(args[0].dtype, torch.float64))
        left = self._unitary(a.shape[-2], a)
        if func is _EIGH:
            triangle = args[1] if len(args) > 1 else kwargs.get("UPLO", "L")
            a = a.mH if triangle in "Uu" else a
            values, vectors = _EIGH(left @ (a.tril() + a.tril(-1).mH) @ left.mH)
            others = [values, left.mH @ vectors]
        else:
            right = self._unitary(a.shape[-1], a)
            u, values, v = func(left @ a @ right.mH, *args[1:], **kwargs)
            others = [left.mH @ u, values, v @ right if func is torch.linalg.svd else right.mH @ v]
        return type(result)([new.to(old.dtype) for new, old in zip(others, result, strict=True)])
