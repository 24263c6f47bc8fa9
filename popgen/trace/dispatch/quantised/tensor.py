"""The stand-in for a quantised tensor, and the ways between it and floats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import torch

from popgen.errors import LoweringError
from popgen.ir.graph import Value
from popgen.pytorch.dtypes import ir_type
from popgen.pytorch.private import eagerly
from popgen.pytorch.quantised import LEVEL_TYPES, Parts, parts_of, unpacked
from popgen.trace.errors import Fix
from popgen.trace.places import Place
from popgen.trace.tensor import Traced
from popgen.trace.tracer import Tracer, thread

ACTS_FOR_THE_MODEL = True

_QUANTISED_TYPES = {plain: quantised for quantised, plain in LEVEL_TYPES.items()}


class Quantised(Traced):
    """It has no value in the graph, so whatever asks for its `place` is refused."""

    parts: Parts

    @property
    def place(self) -> Place:  # type: ignore[override]
        raise self.tracer.refuse(
            "a graph cannot return or keep a quantised tensor.",
            "Use its `dequantize()` or its `int_repr()`.",
            Fix.QUANTISED,
        )

    @property
    def dtype(self) -> torch.dtype:  # type: ignore[override]
        return _QUANTISED_TYPES[self.parts.levels.dtype]

    @property
    def is_quantized(self) -> bool:  # type: ignore[override]
        return True

    def __getitem__(self, index: Any) -> Any:
        return stand_in(per_tensor(self.parts)._replace(levels=self.parts.levels[index]))

    def contiguous(self, memory_format: Any = torch.contiguous_format) -> Any:
        return stand_in(self.parts._replace(levels=self.parts.levels.contiguous(memory_format=memory_format)))

    def __repr__(self, *, tensor_contents: Any = None) -> Any:  # type: ignore[override]
        return f"quantised tensor with the levels {self.parts.levels!r}"


def _tracer() -> Tracer:
    assert thread.tracer
    return thread.tracer


def stand_in(parts: Parts) -> Quantised:
    tracer = _tracer()
    value = Value(ir_type(parts.levels.dtype), tracer.convert(parts.levels.shape))
    tensor = cast(Quantised, tracer.wrap(Place(value, tracer.scope)))
    tensor.__class__, tensor.parts = Quantised, parts
    return tensor


def per_tensor(x: Parts) -> Parts:
    if x.axis is not None:
        raise LoweringError("the tensor has a scale for each channel")
    return x


def _stored(tensor: Any, name: str) -> Any:
    """A real tensor that the model does not hold itself, as a weight that is named after the running module."""
    tracer = _tracer()
    with eagerly():
        parts = parts_of(tensor) if tensor.is_quantized else None
    path = f"{tracer.module}.{name}".lstrip(".")
    if parts is None:
        return tracer.weights.lift(tensor, path, tie=False)
    names = (path, f"{path}.scale", f"{path}.zero_point")
    levels, scale, zero = (
        tracer.weights.lift(x, name, tie=False) if isinstance(x, torch.Tensor) else x
        for x, name in zip(parts[:3], names, strict=True)
    )
    return Parts(levels, scale, zero, parts.axis)


def opened(tensor: torch.Tensor) -> Parts:
    if isinstance(tensor, Quantised):
        if tensor.tracer is not _tracer():
            raise LoweringError("the quantised tensor is from an earlier export; clear the cache that holds it")
        return tensor.parts
    parts: Parts = held(tensor, lambda: _stored(tensor, "weight"))
    return parts


def held(real: Any, unpack: Callable[[], Any]) -> Any:
    """What `unpack` gave when this trace first met the object."""
    known = _tracer().weights.unpacked
    if id(real) not in known:
        known[id(real)] = real, unpack()
    return known[id(real)][1]


def layer(packed: Any, kind: str) -> Any:
    """The weight and the bias that an opaque object of PyTorch's holds. A weight of integers is a `Parts`."""

    def unpack() -> tuple[Any, Any]:
        with eagerly():
            weight, bias = unpacked(packed, kind)
        return _stored(weight, "weight"), None if bias is None else _stored(bias, "bias")

    return held(packed, unpack)


def by_spec(name: str, *arguments: Any) -> Any:
    """Call a lowering whose operator need not be registered with PyTorch."""
    tracer = _tracer()
    result, _ = tracer.backend.lower(name, tracer.convert(arguments), tracer.origin(name))
    return tuple(map(tracer.fresh, result)) if isinstance(result, tuple) else tracer.fresh(result)


def _overload(scale: Any, axis: int | None) -> tuple[str, list[int]]:
    if axis is not None:
        return "per_channel.default", [axis]
    return f"per_tensor.{'tensor' if isinstance(scale, torch.Tensor) else 'default'}", []


def _range(dtype: torch.dtype) -> list[Any]:
    return [torch.iinfo(dtype).min, torch.iinfo(dtype).max, dtype]


def floats(x: Parts) -> Any:
    name, axis = _overload(x.scale, x.axis)
    grid = x.scale, x.zero, *axis, *_range(x.levels.dtype)
    return by_spec(f"quantized_decomposed::dequantize_{name}", x.levels, *grid, None)


def rounded(x: Any, scale: Any, zero: Any, dtype: torch.dtype, axis: int | None = None) -> Parts:
    """`dtype` is that of the levels."""
    name, axes = _overload(scale, axis)
    levels = by_spec(f"quantized_decomposed::quantize_{name}", x, scale, zero, *axes, *_range(dtype))
    return Parts(levels, scale, zero, axis)


def rounded_dynamically(x: Any, dtype: torch.dtype, reduce_range: bool) -> Parts:
    """On a grid that spans `x`. With `reduce_range` it has half the levels."""
    low, high = (int(end / 2) if reduce_range else end for end in _range(dtype)[:2])
    scale, zero = by_spec("popgen::grid_for_tensor.default", x, low, high)
    return rounded(x, scale, zero, dtype)
