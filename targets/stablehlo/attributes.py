"""Spells the attributes of the target's operators as StableHLO does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from popgen.targets import Node


def array(numbers: Sequence[object]) -> str:
    return f"array<i64: {', '.join(map(str, numbers))}>" if numbers else "array<i64>"


def _structure(kind: str, **fields: Any) -> str:
    texts = (f"{name} = {value if isinstance(value, int) else list(value)}" for name, value in fields.items())
    return f"#stablehlo.{kind}<{', '.join(texts)}>"


def _dot(batch: int, lhs_contracting_dimension: int, rhs_contracting_dimension: int) -> dict[str, Any]:
    numbers = _structure(
        "dot",
        lhs_batching_dimensions=range(batch),
        rhs_batching_dimensions=range(batch),
        lhs_contracting_dimensions=[lhs_contracting_dimension],
        rhs_contracting_dimensions=[rhs_contracting_dimension],
    )
    return {"dot_dimension_numbers": numbers}


def _window(padding: Sequence[int], **others: Any) -> dict[str, Any]:
    pairs = [list(padding[i : i + 2]) for i in range(0, len(padding), 2)]
    return {"padding": f"dense<{pairs}> : tensor<{len(pairs)}x2xi64>", **others}


def _convolution(**attributes: Any) -> dict[str, Any]:
    space = ", ".join(map(str, range(len(attributes["window_strides"]))))
    numbers = f"#stablehlo.conv<[b, f, {space}]x[o, i, {space}]->[b, f, {space}]>"
    return _window(**attributes, dimension_numbers=numbers, batch_group_count=1)


def _gather(slice_sizes: Sequence[int] | None = None, **numbers: Any) -> dict[str, Any]:
    structure = _structure("gather", collapsed_slice_dims=numbers["start_index_map"], **numbers)
    return {"dimension_numbers": structure, "slice_sizes": slice_sizes}


def _scatter(**numbers: Any) -> dict[str, Any]:
    structure = _structure("scatter", scatter_dims_to_operand_dims=numbers["inserted_window_dims"], **numbers)
    return {"scatter_dimension_numbers": structure}


_SPECIAL: dict[str, Callable[..., dict[str, Any]]] = {
    "hlo_dot_general": _dot,
    "hlo_convolution": _convolution,
    "hlo_reduce_window": _window,
    "hlo_gather": _gather,
    "hlo_scatter": _scatter,
    "hlo_sort": lambda dimension, comparison_direction: {"dimension": dimension, "is_stable": "true"},
    "hlo_rng": lambda: {"rng_distribution": "UNIFORM"},
}
_ENUMERATIONS = ("comparison_direction", "fft_type", "rng_distribution")


def _spelled(name: str, value: Any) -> str:
    if name in _ENUMERATIONS:
        return f"#stablehlo<{name} {value}>"
    return value if isinstance(value, str) else f"{value} : i64" if isinstance(value, int) else array(value)


def spelled(node: Node, without: Sequence[str] = ()) -> str:
    """All but those that show in the result's type or in a region."""
    given = {name: value for name, value in node.attributes.items() if name not in ("shape", "to", "body", *without)}
    given = _SPECIAL.get(node.op, dict)(**given)
    return ", ".join(f"{name} = {_spelled(name, value)}" for name, value in given.items() if value is not None)
