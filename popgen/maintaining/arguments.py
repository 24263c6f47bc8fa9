"""Makes up values for the arguments of a schema. Most may not fit the rest of the call; PyTorch decides."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from popgen.pytorch.schemas import Argument, Schema

Call = dict[str, Any]

_SHAPES = ((), (0,), (3,), (2, 3), (2, 3, 4))
_ATTEMPTS = 60
# A schema does not list the strings that it takes. These are the ones of aten's operators.
_WORDS = """
    none mean sum prod amax amin add multiply tanh floor trunc constant reflect replicate circular same valid
    forward backward ortho L U reduced complete r fro nuc left right linear lower higher nearest midpoint ij xy
"""
_VALUES: dict[str, list[Any]] = {
    "bool": [False, True],
    "int": [1, 0, 2, -1],
    "size": [1, 2, 0, -1],
    "float": [0.5, -2.0, 0.0, 3.0],
    "scalar": [2, -0.5, 0, 1.5],
    "string": _WORDS.split(),
    "dtype": [torch.float64, torch.int64, torch.float32],
}
_HINTED = {"int": (int,), "size": (int,), "float": (int, float), "scalar": (int, float), "string": (str,)}


def _tensor(shape: Sequence[int], dtype: torch.dtype, low: int = -4, high: int = 4) -> torch.Tensor:
    return torch.testing.make_tensor(tuple(shape), dtype=dtype, device="cpu", low=low, high=high)


def _fitting_tensors(argument: Argument, others: Sequence[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
    """Weights, biases, masks and indices, in the shapes that those tend to have beside the other tensors."""
    shapes = [tuple(one.shape) for one in others]
    shapes += [(size,) for shape in shapes for size in shape] + [shape[-1:] * 2 for shape in shapes]
    shapes += [shape[-2:] for shape in shapes] + [shape[:-1] for shape in shapes] + [()]
    dtypes = [torch.bool, dtype] if "mask" in argument.name or argument.name == "condition" else [dtype]
    unique = [shape for shape in dict.fromkeys(shapes) if math.prod(shape) < 10**5]
    found = [_tensor(shape, one, low=int(one.is_floating_point)) for shape in unique for one in dtypes]
    return found + [_tensor(shape, torch.int64, 0, 2) for shape in unique if dtype != torch.int64]


def _items(kind: str, value: Any, hints: Sequence[Any]) -> list[Any]:
    hinted = [float(hint) if kind == "float" else hint for hint in hints if type(hint) in _HINTED.get(kind, ())]
    near = [value + 1] if kind in ("int", "size") and type(value) is int else []
    return [*near, *hinted, *_VALUES.get(kind, ())]


def _lists(argument: Argument, kind: str, value: Any, hints: Sequence[Any]) -> list[Any]:
    if not value:
        counts = [argument.length] if argument.length > 1 else [1, 2, 3]
        return [[item] * count for item in _items(kind, None, ())[:3] for count in counts] + [[0, 1], [2, 3]]
    value = list(value)
    changed = ([*value[:i], item, *value[i + 1 :]] for i in range(len(value)) for item in _items(kind, value[i], hints))
    return [*changed, value[::-1], value[:-1], []]


def alternatives(argument: Argument, call: Mapping[str, Any], dtype: torch.dtype, hints: Sequence[Any]) -> list[Any]:
    """Other values than the one in `call`. `hints` are the constants that the spec compares with."""
    value, kind = call.get(argument.name, argument.default), (argument.kind or "").removesuffix("?")
    found: list[Any] = [None] if (argument.kind or "").endswith("?") else []
    if kind == "tensor":
        others = [one for one in call.values() if isinstance(one, torch.Tensor)]
        return _fitting_tensors(argument, others, dtype) if value is None else found
    if kind.endswith("[]") and not kind.startswith("tensor"):
        found += _lists(argument, kind[:-2], value, hints)
    else:
        found += _items(kind, value, hints)
    return list({repr(one): one for one in found if repr(one) != repr(value)}.values())


def first_calls(schema: Schema, dtype: torch.dtype, hints: Sequence[Any], rng: random.Random) -> Iterator[list[Call]]:
    """For each shape of the first tensor, calls with only the arguments that have no default; the likeliest first."""
    needed = [one for one in schema.arguments if not one.has_default]

    def attempt(shape: Sequence[int], is_plain: bool) -> Call:
        call: Call = {}
        for argument in needed:
            kind = (argument.kind or "").replace("?", "")
            others = [one for one in call.values() if isinstance(one, torch.Tensor)]
            values: list[Any]
            if kind == "tensor[]":
                values = [[_tensor(shape, dtype), _tensor(shape, dtype)], [_tensor([2], torch.int64, 0, 2)]]
            elif kind == "tensor" and (is_plain or not others or rng.random() < 0.3):
                values = [_tensor(shape, dtype)]
            else:
                values = [one for one in alternatives(argument, call, dtype, hints) if one is not None] or [None]
                values += [None] * len(values) if (argument.kind or "").endswith("?") else []
            call[argument.name] = values[0] if is_plain else rng.choice(values)
        return call

    for shape in _SHAPES:
        yield [attempt(shape, not count) for count in range(_ATTEMPTS if len(needed) > 1 else 1)]
