"""Runs an exported graph on ONNX Runtime, with the model's own structure of arguments and results."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import torch

from popgen._extras import require
from popgen._files import scratch
from popgen.errors import PopgenError
from popgen.exporting.arguments import Arguments
from popgen.ir.dtypes import DType
from popgen.trace.model import structure
from popgen.trace.model.weights import array_of
from popgen.trace.request import OUTPUT, Capture, Request


class FailedAssumption(PopgenError):
    """A run has stopped at one of the graph's checks."""

    def __str__(self) -> str:
        return f"{super().__str__().rstrip()}\nSee docs/tasks/fix-an-export.md#a-run-breaks-an-assumption"


onnxruntime = require("onnxruntime", "Running or verifying a graph")


class Runner:
    def __init__(self, request: Request, captured: Capture, save: Callable[[Path], None]) -> None:
        self._request, self._captured = request, captured
        self._paths = Arguments(request.model, *request.tree.build(iter(request.leaves))).paths
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = torch.get_num_threads()
        # ONNX Runtime maps a file of weights, and the map outlives the name.
        with scratch() as folder:
            save(path := Path(folder, "model.onnx"))
            try:
                self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            except Exception as error:
                raise PopgenError(f"ONNX Runtime cannot load the graph: {error}") from None

    def leaves(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The leaves of a call, in the order of the example's."""
        arguments = Arguments(self._request.model, args, kwargs)
        given = dict(zip(arguments.paths, arguments.leaves, strict=True))
        if odd := [path for path in [*given, *self._paths] if (path in given) != (path in self._paths)]:
            raise PopgenError(f"The arguments differ in structure from those of the export, at `{_dotted(odd[0])}`.")
        inputs = {one.leaf for one in self._request.inputs}
        for index, (path, example) in enumerate(zip(self._paths, self._request.leaves, strict=True)):
            leaf = given[path]
            if (
                index not in inputs
                and leaf is not example
                and (type(leaf) is not type(example) or not numpy.all(leaf == example))
            ):
                raise PopgenError(f"The argument `{_dotted(path)}` is fixed in the graph, as {example!r}.")
        leaves = [given[path] for path in self._paths]
        self._check_named_sizes(leaves)
        return leaves

    def in_example_order(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> structure.Tree:
        """The structure of a call, whose leaves are stored in the order of the example's."""
        arguments = Arguments(self._request.model, args, kwargs)
        return arguments.tree if arguments.paths == self._paths else self._request.tree

    def _check_named_sizes(self, leaves: list[Any]) -> None:
        """ONNX Runtime does not compare axes of one name, and the graph relies on them."""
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
        feeds = {one.name: to_runtime(one.name, given[one.name]) for one in self._session.get_inputs()}
        return self._tensors(self._results(feeds, "graph"))

    def _results(self, feeds: dict[str, Any], what: str) -> list[Any]:
        try:
            return list(self._session.run_with_ort_values(None, feeds))
        except Exception as error:
            is_check = any(message in str(error) for message in self._captured.messages)
            raise (FailedAssumption if is_check else PopgenError)(
                f"ONNX Runtime cannot run the {what}: {error}"
            ) from None

    def _tensors(self, results: list[Any]) -> list[torch.Tensor]:
        """The first outputs of the graph, as PyTorch has them."""
        pairs = zip(map(from_runtime, results), self._captured.dtypes, strict=False)
        return [torch.view_as_complex(tensor) if dtype.is_complex else tensor for tensor, dtype in pairs]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outputs = iter(self.run(self.leaves(args, kwargs)))
        result = self._captured.tree.build(next(outputs) if leaf is OUTPUT else leaf for leaf in self._captured.leaves)
        names = self._captured.differentiated
        return (result, dict(zip(names, outputs, strict=False))) if names else result


def _dotted(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def to_runtime(name: str, leaf: Any) -> Any:
    if not isinstance(leaf, torch.Tensor | numpy.ndarray | int):
        raise PopgenError(f"The input `{name}` must be a tensor, not a {type(leaf).__name__}.")
    tensor = torch.as_tensor(leaf).detach().resolve_conj()
    if tensor.is_meta:
        raise PopgenError(f"`{name}` is on the meta device, so the graph cannot be run without its data.")
    array = array_of(torch.view_as_real(tensor) if tensor.is_complex() else tensor).copy(order="C")
    if tensor.dtype == torch.bfloat16:
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, int(DType.bfloat16))
    return onnxruntime.OrtValue.ortvalue_from_numpy(array)


def from_runtime(value: Any) -> torch.Tensor:
    if value.element_type() == DType.bfloat16:
        # NumPy has no such type, and older releases of ONNX Runtime do not offer DLPack.
        tensor = torch.empty(value.shape(), dtype=torch.bfloat16, device="cpu")
        if tensor.numel():
            ctypes.memmove(tensor.data_ptr(), value.data_ptr(), tensor.nbytes)
        return tensor
    return torch.from_numpy(value.numpy().copy())
