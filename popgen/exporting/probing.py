"""Tries other values for the dynamic sizes of the inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import torch

from popgen.ir.sizes import Size, evaluated
from popgen.trace.request import Request

_REACH = 130  # How far above an example's size every value is tried.


def example_sizes(request: Request) -> dict[str, int]:
    return {
        axis.name: request.leaves[one.leaf].shape[index]
        for one in request.inputs
        for index, axis in one.axes.items()
        if isinstance(request.leaves[one.leaf], torch.Tensor) and (axis.scale, axis.offset) == (1, 0)
    }


def other_sizes(examples: dict[str, int]) -> Iterator[dict[str, int]]:
    """Change all sizes, first each by another amount; then one at a time."""
    changes: list[Callable[[int, int], int]] = [
        lambda size, turn: size + 1 + turn,
        lambda size, turn: size + 1,
        lambda size, turn: size * 2,
        lambda size, turn: max(1, size - 1),
        lambda size, turn: max(1, size // 2),
    ]
    tried: set[tuple[tuple[str, int], ...]] = {()}
    for names in [list(examples), *([name] for name in examples)]:
        for change in changes:
            sizes = ((name, change(examples[name], turn)) for turn, name in enumerate(names))
            changed = tuple((name, size) for name, size in sizes if size != examples[name])
            if changed not in tried:
                tried.add(changed)
                yield examples | dict(changed)


def wider_sizes(examples: dict[str, int], tests: Sequence[Size]) -> Iterator[dict[str, int]]:
    """Sizes of 1, and for each of `tests` the nearest sizes at which it comes out the other way."""
    yield dict.fromkeys(examples, 1)
    yield from (examples | {name: 1} for name in examples)
    for test in tests:
        usual = evaluated(test, examples)
        for name, size in examples.items() if usual is not None else ():
            near = [*range(1, size + _REACH), *(size << shift for shift in range(1, 5))]
            others = (examples | {name: other} for other in [*sorted(near, key=lambda n: abs(n - size)), 0])
            yield from islice((sizes for sizes in others if evaluated(test, sizes) not in (usual, None)), 3)
