"""Runs an exported graph, with the model's own structure of arguments and results."""

from __future__ import annotations

from typing import Any

import numpy
import torch

from popgen.errors import PopgenError
from popgen.exporting.arguments import Arguments
from popgen.exporting.exported import Exported
from popgen.exporting.running.sessions import new_session
from popgen.trace.model import structure
from popgen.trace.request import OUTPUT


class FailedAssumption(PopgenError):
    """A run has stopped at one of the graph's checks."""

    def __str__(self) -> str:
        return f"{super().__str__().rstrip()}\nSee docs/tasks/fix-an-export.md#a-run-breaks-an-assumption"


class Runner:
    def __init__(self, exported: Exported) -> None:
        request = self._request = exported.request
        self._captured = exported.captured
        self._checks = [one.condition for one in (*exported.checked, *exported.assumed)]
        self._paths = Arguments(request.model, *request.tree.build(iter(request.leaves))).paths
        self._session = new_session(exported.conversion)
        self.title = self._session.title

    def leaves(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The leaves of a call, in the order of the example's."""
        arguments = Arguments(self._request.model, args, kwargs)
        given = dict(zip(arguments.paths, arguments.leaves, strict=True))
        if odd := [path for path in [*given, *self._paths] if (path in given) != (path in self._paths)]:
            raise PopgenError(f"The arguments differ in structure from those of the export, at `{_dotted(odd[0])}`.")
        inputs = {one.leaf for one in self._request.inputs}
        for index, (path, example) in enumerate(zip(self._paths, self._request.leaves, strict=True)):
            leaf = given[path]
            is_fixed = index not in inputs and leaf is not example
            if is_fixed and not _is_equal(leaf, example):
                raise PopgenError(f"The argument `{_dotted(path)}` is fixed in the graph, as {example!r}.")
        leaves = [given[path] for path in self._paths]
        self._check_named_sizes(leaves)
        return leaves

    def in_example_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> structure.Tree:
        """The structure of a call, whose leaves are stored in the order of the example's."""
        arguments = Arguments(self._request.model, args, kwargs)
        return arguments.tree if arguments.paths == self._paths else self._request.tree

    def _check_named_sizes(self, leaves: list[Any]) -> None:
        """A runtime need not compare axes of one name, and the graph relies on them."""
        found = [
            (axis, one.name, index, shape[index])
            for one in self._request.inputs
            for shape in [getattr(leaves[one.leaf], "shape", ())]
            for index, axis in one.axes.items()
            if index < len(shape)
        ]
        sizes = {axis.name: size for axis, _, _, size in reversed(found) if (axis.scale, axis.offset) == (1, 0)}
        for axis, name, index, size in found:
            if axis.name in sizes and size != (expected := axis.scale * sizes[axis.name] + axis.offset):
                raise PopgenError(f"Axis {index} of `{name}` has {size} elements, but `{axis}` is {expected}.")

    def run(self, leaves: list[Any]) -> list[torch.Tensor]:
        """All outputs of the graph."""
        given = self._captured.state | {one.name: leaves[one.leaf] for one in self._request.inputs}
        return self._tensors(self._results({name: self._fed(name, given[name]) for name in self._session.needed}))

    def _fed(self, name: str, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor | numpy.ndarray | int):
            raise PopgenError(f"The input `{name}` must be a tensor, not a {type(leaf).__name__}.")
        tensor = torch.as_tensor(leaf).detach().resolve_conj()
        if tensor.is_meta:
            raise PopgenError(f"`{name}` is on the meta device, so the graph cannot be run without its data.")
        return self._session.taken(name, tensor)

    def _results(self, feeds: dict[str, Any], what: str = "graph") -> list[Any]:
        try:
            return self._session.run(feeds)
        except Exception as error:
            # A runtime reports a failed check only as text, which holds the condition.
            is_check = any(condition in str(error) for condition in self._checks)
            raise (FailedAssumption if is_check else PopgenError)(
                f"{self.title} cannot run the {what}: {error}"
            ) from error.__cause__

    def _tensors(self, results: list[Any]) -> list[torch.Tensor]:
        """The first outputs of the graph, as PyTorch has them."""
        pairs = zip(map(self._session.given, results), self._captured.dtypes, strict=False)
        return [in_dtype(tensor, dtype) for tensor, dtype in pairs]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outputs = iter(self.run(self.leaves(args, kwargs)))
        result = self._captured.tree.build(next(outputs) if leaf is OUTPUT else leaf for leaf in self._captured.leaves)
        names = self._captured.differentiated
        return (result, dict(zip(names, outputs, strict=False))) if names else result


def _dotted(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def in_dtype(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A target may hold complex numbers as pairs."""
    return torch.complex(*tensor.unbind(-1)) if dtype.is_complex and not tensor.is_complex() else tensor


def _is_equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    try:
        return bool(numpy.array_equal(a, b) if isinstance(a, numpy.ndarray) else numpy.all(a == b))
    except (ValueError, RuntimeError):  # They hold arrays or tensors, which have no single truth.
        return False
