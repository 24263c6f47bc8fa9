"""Turns the example arguments into the graph's named inputs."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.exporting.dynamic_shapes import Path, axes_of, by_leaf, from_dynamic_axes, reconciled
from popgen.exporting.ranges import Ranges
from popgen.pytorch import hooks, torchscript
from popgen.trace.model import structure
from popgen.trace.request import Input


class Arguments:
    """The leaves of `(args, kwargs)`. Their `paths` start with the name of the parameter that takes them.

    `bound` has the arguments by parameter. `star` and `stars` name the `*args` and `**kwargs` that took any, or are
    empty, and `extra` is what `**kwargs` took.
    """

    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.model, self.args, self.kwargs = model, args, kwargs
        self.leaves: list[Any] = []
        self.ranges: Ranges = {}  # `inputs` fills it.
        try:
            self.tree = structure.flatten((args, kwargs), self.leaves)
        except ValueError as error:
            raise PopgenError(f"The arguments cannot be flattened: {error}.") from None
        signature = _signature(model)
        try:
            self.bound: dict[str, Any] = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise PopgenError(f"The arguments do not fit the model's signature {signature}: {error}.") from None
        kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
        self.star = next((name for name in self.bound if kinds[name] is inspect.Parameter.VAR_POSITIONAL), "")
        self.stars = next((name for name in self.bound if kinds[name] is inspect.Parameter.VAR_KEYWORD), "")
        self.parameters = list(kinds)
        self.extra: dict[str, Any] = self.bound.get(self.stars, {})
        heads: list[Path] = []
        for name, value in self.bound.items():
            heads += [(name, index) for index in range(len(value))] if name == self.star else [(name,)]
        self.paths: list[Path] = [
            (*(path[1:2] if path[0] else heads[path[1]]), *path[2:]) for path in self.tree.paths()
        ]

    def inputs(self, names: list[str], dynamic_shapes: Any, dynamic_axes: Any) -> list[Input]:
        if dynamic_shapes is not None and dynamic_axes:
            raise PopgenError("Give either `dynamic_shapes` or `dynamic_axes`, not both.")
        if not isinstance(dynamic_axes, Mapping | None):
            raise PopgenError('`dynamic_axes` must be a dict such as {"x": {0: "batch"}}.')
        wishes = by_leaf(self, dynamic_shapes)
        chosen = [i for i, leaf in enumerate(self.leaves) if isinstance(leaf, torch.Tensor) or wishes.get(i)]
        if len(names) > len(chosen):
            raise PopgenError(f"`input_names` has {len(names)} names, but the model has only {len(chosen)} inputs.")
        names = list(names)
        for leaf in chosen[len(names) :]:
            name = re.sub(r"\W", "_", "_".join(map(str, self.paths[leaf])))
            while name in names:
                name += "_"
            names.append(name)
        for leaf, name in zip(chosen, names, strict=True):
            if dynamic_axes and name in dynamic_axes:
                wishes[leaf] = from_dynamic_axes(name, dynamic_axes[name])
        inputs = [
            Input(i, name, axes_of(name, self.leaves[i], wishes.get(i), self.ranges))
            for i, name in zip(chosen, names, strict=True)
        ]
        return reconciled(inputs, self.leaves)


def _signature(model: Any) -> inspect.Signature:
    function = hooks.uncompiled(model)
    if scripted := torchscript.signature(function):
        return scripted
    try:
        return inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError, AttributeError):
        return inspect.signature(lambda *args, **kwargs: None)
