"""Binds the arguments of a call to the model's parameters, and flattens them."""

from __future__ import annotations

import inspect
import re
from typing import Any

import torch

from popgen.errors import PopgenError
from popgen.pytorch import hooks, torchscript
from popgen.trace.model import structure

Path = tuple[Any, ...]


class Arguments:
    """The leaves of `(args, kwargs)`. Their `paths` start with the name of the parameter that takes them.

    `bound` has the arguments by parameter. `star` and `stars` name the `*args` and `**kwargs` that took any, or are
    empty, and `extra` is what `**kwargs` took.
    """

    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.model, self.args, self.kwargs = model, args, kwargs
        self.leaves: list[Any] = []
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

    def names_for(self, leaves: list[int], given: list[str]) -> list[str]:
        """The leaves that `given` has no name for are named after their paths."""
        if len(given) > len(leaves):
            raise PopgenError(f"`input_names` has {len(given)} names, but the model has only {len(leaves)} inputs.")
        names = list(given)
        for leaf in leaves[len(given) :]:
            name = re.sub(r"\W", "_", "_".join(map(str, self.paths[leaf])))
            while name in names:
                name += "_"
            names.append(name)
        return names


def _signature(model: Any) -> inspect.Signature:
    function = hooks.uncompiled(model)
    if scripted := torchscript.signature(function):
        return scripted
    try:
        return inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except (TypeError, ValueError, AttributeError):
        return inspect.signature(lambda *args, **kwargs: None)
