"""The contents of `popgen.ir.ops`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from popgen.generated.operators import OPERATORS
from popgen.ir.sizes import Size
from popgen.surface import values
from popgen.surface.calls import call, conditional, repeat
from popgen.surface.graphs import BuildError, scoped
from popgen.surface.tensors import Tensor, apply

__all__ = [
    "call",
    "conditional",
    "init",
    "max",
    "mean",
    "min",
    "random_normal",
    "random_normal_like",
    "repeat",
    "sum",
    "tile",
]

_NO_SEED: Any = object()


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in OPERATORS:
        raise AttributeError(f"the IR has no operator `{name}`")
    return functools.partial(apply, name)


def __dir__() -> list[str]:
    return sorted({*__all__, *OPERATORS})


def _one(name: str, operator: str, *arguments: Any) -> Tensor:
    """An error speaks of the operator by the name that the user called."""
    try:
        return apply(operator, *arguments)
    except BuildError as error:
        head, _, rest = str(error).partition(": ")
        raise BuildError(f"{name}: {rest}" if head in OPERATORS else str(error)) from None


def _version(name: str, operator: str, version: int | None) -> int:
    known: tuple[int, ...] = OPERATORS[operator].versions
    if version is not None and version not in known:
        raise BuildError(f"{name}: there is no version {version!r}; there are {', '.join(map(str, known))}")
    return known[-1] if version is None else version


def init(
    shape: Sequence[Size],
    dtype: Any,
    name: str | None = None,
    init_type: str = "zero",
    meta_shape: Sequence[Size] | None = None,
    *,
    version: int | None = None,
) -> Tensor:
    """A fresh tensor of zeros, allowed in any graph. With `init_type="undef"` its elements may be anything."""
    _version("init", "init", version)
    tensor = _one("init", "init", shape, dtype, init_type)
    tensor.name, tensor.meta_shape = scoped(name) if name else "", tuple(meta_shape or ())
    return tensor


def tile(x: Tensor, repeats: Tensor | Sequence[int], *, version: int | None = None) -> Tensor:
    """`x`, repeated along each axis. `repeats` is a constant, with a count of at least 1 for each."""
    _version("tile", "checked_tile", version)
    if isinstance(repeats, list | tuple):
        if not all(hasattr(count, "__float__") for count in repeats if not isinstance(count, list | tuple)):
            raise BuildError("tile: `repeats` must be a constant with data")
        repeats = values.constant(repeats, None if repeats else "int64")
    return _one("tile", "checked_tile", x, repeats)


def _variadic(name: str) -> Callable[..., Tensor]:
    def operator(*inputs: Tensor, version: int | None = None) -> Tensor:
        """Elementwise, over any number of inputs. Version 6 demands equal shapes; later ones broadcast."""
        chosen = _version(name, f"variadic_{name}", version)
        listed = len(inputs) == 1 and isinstance(inputs[0], list | tuple)
        return _one(name, f"variadic_{name}", inputs[0] if listed else inputs, chosen)

    operator.__name__ = name
    return operator


sum, mean, max, min = map(_variadic, ("sum", "mean", "max", "min"))


def _unseeded(name: str, seed: Any, version: int | None) -> None:
    _version(name, "scaled_normal", version)
    if seed is not _NO_SEED:
        raise BuildError(
            f"{name}: an operator takes no `seed`; give the session's seed, `ir.Session(program, seed=...)`"
        )


def random_normal(
    shape: Sequence[Size],
    dtype: Any,
    mean: float = 0.0,
    scale: float = 1.0,
    *,
    seed: Any = _NO_SEED,
    version: int | None = None,
) -> Tensor:
    """Normal random numbers in float16 or float32, new in each run and for each node."""
    _unseeded("random_normal", seed, version)
    return _one("random_normal", "scaled_normal", shape, dtype, mean, scale)


def random_normal_like(
    x: Tensor,
    dtype: Any = None,
    mean: float = 0.0,
    scale: float = 1.0,
    *,
    seed: Any = _NO_SEED,
    version: int | None = None,
) -> Tensor:
    """`random_normal` on the sizes of `x`, and by default in its dtype. No gradient flows to `x`."""
    _unseeded("random_normal_like", seed, version)
    return _one("random_normal_like", "scaled_normal_like", x, x.dtype if dtype is None else dtype, mean, scale)
