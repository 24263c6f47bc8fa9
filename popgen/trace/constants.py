"""The values of tensors that depend on no input, computed only when the model asks for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from popgen.pytorch.private import eagerly


class Recipe:
    """A call whose `arguments` hold recipes in place of tensors. Without a `function`, `result` is an example.

    A `variable` recipe depends on an input. It gives examples, and must never stand for a value in the graph.
    It depends on the sizes of the inputs alone unless it `reads_data`.
    """

    __slots__ = ("arguments", "function", "reads_data", "result", "variable")

    def __init__(self, function: Callable[..., Any] | None, arguments: Sequence[Any], result: Any = None) -> None:
        self.function, self.arguments, self.result = function, arguments, result
        self.variable: bool = function is None
        self.reads_data: bool = result is not None and isinstance(result, torch.Tensor)
        for recipe in _recipes(arguments):
            if recipe.variable:
                self.variable, self.reads_data = True, self.reads_data or recipe.reads_data

    def evaluate(self) -> Any:
        # A chain can be as long as the model is deep, so it is walked without recursion.
        pending = [self]
        with eagerly(), torch.no_grad():
            while pending:
                recipe = pending[-1]
                needed = [other for other in _recipes(recipe.arguments) if other.function]
                if needed:
                    pending += needed
                    continue
                if recipe.function:
                    recipe.result = recipe.function(*_results(recipe.arguments))
                    recipe.function, recipe.arguments = None, ()
                pending.pop()
        return self.result


def _recipes(arguments: Sequence[Any]) -> Iterator[Recipe]:
    for argument in arguments:
        if isinstance(argument, Recipe):
            yield argument
        elif type(argument) is list:
            yield from _recipes(argument)


def _results(arguments: Sequence[Any]) -> list[Any]:
    return [x.result if isinstance(x, Recipe) else _results(x) if type(x) is list else x for x in arguments]
