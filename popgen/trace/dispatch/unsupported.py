"""Carries a trace on past operators that cannot be lowered, so that one error can list them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.ir.dtypes import DType
from popgen.ir.graph import Origin
from popgen.pytorch.dtypes import TORCH_TYPES, ir_type
from popgen.pytorch.operators import Operator
from popgen.pytorch.private import eagerly, pytree
from popgen.trace.errors import UnsupportedOperators
from popgen.trace.sizes.numbers import SYMBOLIC
from popgen.trace.sizes.symbols import example_of
from popgen.trace.tracer import Tracer

_SURVEYING = ContextVar("surveying", default=False)


@contextmanager
def surveying() -> Iterator[None]:
    """Within it, a call that a spec refuses is listed like one that has no spec."""
    token = _SURVEYING.set(True)
    try:
        yield
    finally:
        _SURVEYING.reset(token)


def _on_examples(tracer: Tracer, operator: Operator, bound: Sequence[Any], device: str) -> Any:
    """Run a call on zeros of the example sizes. A size that has no example is 2."""

    def plain(argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            place = tracer.place(argument)
            shape = [2 if example is None else example for example in map(example_of, place.shape)]
            with eagerly():
                return torch.zeros(shape, dtype=TORCH_TYPES[place.dtype], device=device)
        if isinstance(argument, SYMBOLIC):
            return argument.node.pytype(2 if argument.node.example is None else argument.node.example)
        return [plain(item) for item in argument] if isinstance(argument, list | tuple) else argument

    args, kwargs = operator.unbind(plain(bound))
    if "device" in kwargs:
        kwargs["device"] = torch.device(device)
    with eagerly():
        return operator.overload(*args, **kwargs)


def eager_error(tracer: Tracer, operator: Operator, bound: Sequence[Any]) -> Exception | None:
    """What PyTorch raises for the sizes and the dtypes of a call, on the example inputs."""
    if operator.family.startswith("as_strided"):  # It reads memory that lies outside its argument.
        return None
    try:
        _on_examples(tracer, operator, bound, "meta")
    except NotImplementedError:
        return None
    except Exception:
        # Meta kernels also fail where they would need data, and their errors are not those of the real ones.
        try:
            _on_examples(tracer, operator, bound, "cpu")
        except Exception as error:
            return error.with_traceback(None)
    return _missing_kernel(tracer, operator, bound)


def _missing_kernel(tracer: Tracer, operator: Operator, bound: Sequence[Any]) -> Exception | None:
    """A meta kernel takes any dtype, whereas the real one may lack all but float32."""
    tensors = [x for x in pytree.tree_leaves(bound) if isinstance(x, torch.Tensor)]
    if operator.namespace != "aten" or operator.is_view or all(x.dtype is torch.float32 for x in tensors[:1]):
        return None
    try:
        with eagerly(), torch.random.fork_rng([]):
            _on_examples(tracer, operator, bound, "cpu")
    except Exception as error:  # Any other error may come from the zeros.
        return error.with_traceback(None) if isinstance(error, NotImplementedError) else None
    return None


def _is_fixed(argument: Any) -> bool:
    if isinstance(argument, torch.Tensor):
        argument = argument.shape
    return all(map(_is_fixed, argument)) if isinstance(argument, list | tuple) else not isinstance(argument, SYMBOLIC)


def meta_outputs(tracer: Tracer, operator: Operator, bound: Sequence[Any]) -> list[tuple[DType, list[int] | None]]:
    """What `output_type` and `output_shape` fall back on."""
    try:
        results = pytree.tree_leaves(_on_examples(tracer, operator, bound, "meta"))
    except Exception as error:
        raise LoweringError(f"PyTorch's meta kernel fails with: {error}") from None
    return [(ir_type(result.dtype), list(result.shape) if _is_fixed(bound) else None) for result in results]


class Unsupported:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self.calls: list[Origin] = []
        self._reasons: dict[str, str] = {}
        self._count = 0
        self.lists_refusals = _SURVEYING.get()

    def record(self, operator: Operator, bound: list[Any], reason: str = "") -> Any:
        self.calls.append(self._tracer.here(operator.name))
        if reason:
            self._reasons[operator.name] = f": {reason}"
        return self.stand_in(operator, bound)

    def stand_in(self, operator: Operator, bound: list[Any]) -> Any:
        """Results of the right rank and dtype. The graph is lost by now, so their values do not matter."""
        if operator.in_place:
            return bound[0] if operator.returns else None
        try:
            result = _on_examples(self._tracer, operator, bound, "meta")
        except Exception:
            result = _on_examples(self._tracer, operator, bound, "cpu")
        return pytree.tree_map_only(torch.Tensor, self._placeholder, result)

    def _placeholder(self, like: torch.Tensor) -> Any:
        self._count += 1
        backend = self._tracer.backend
        return self._tracer.fresh(backend.weight(f"<unsupported {self._count}>", ir_type(like.dtype), like.shape))

    def error(self, complete: bool) -> UnsupportedOperators:
        return UnsupportedOperators(self.calls, self._reasons, complete)
