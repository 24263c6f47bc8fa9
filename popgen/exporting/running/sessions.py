"""What runs a saved graph: the interface, and its implementation by a target's runner."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Protocol

import numpy
import torch

from popgen._files import scratch
from popgen.errors import PopgenError
from popgen.exporting.running.arrays import tensor_of
from popgen.ir.dtypes import WHOLE_BYTES, DType
from popgen.passes.rewriting import Conversion, Target
from popgen.passes.rewriting.references import Reference
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.targets import writing
from popgen.trace.model.weights import array_of


class Session(Protocol):
    """It holds tensors in a form of its own, so that a result can be fed again with no copy."""

    title: str
    needed: list[str]  # The inputs that have no default.

    def taken(self, name: str, tensor: torch.Tensor) -> Any: ...
    def given(self, result: Any) -> torch.Tensor: ...
    def run(self, feeds: dict[str, Any]) -> list[Any]: ...


def require_runner(target: Target) -> Reference:
    if target.runner is None:
        raise PopgenError(f"The target `{target.name}` has no `runner` in its target.yaml, so it cannot be run.")
    return target.runner


def new_session(conversion: Conversion) -> Session:
    if not conversion.target.runs_on_onnxruntime:
        return _TargetSession(conversion)
    from popgen.exporting.running.onnx_session import OnnxSession  # It imports onnxruntime.

    return OnnxSession(conversion)


class _TargetSession:
    def __init__(self, conversion: Conversion) -> None:
        target = conversion.target
        self._load = require_runner(target)
        self.title, self._graph = f"The runner of `{target.name}`", writing.graph_of(conversion)
        self._inputs = {value.name: value for value in self._graph.inputs}
        self.needed = [name for name, value in self._inputs.items() if not value.is_weight]
        # The runner may read its files at any time.
        files = contextlib.ExitStack()
        weakref.finalize(self, files.close)
        writing.save(conversion, path := files.enter_context(scratch()) / f"model{target.suffix}")
        try:
            self._run = self._load(path, self._graph)
        except PopgenError:
            raise
        except Exception as error:
            raise PopgenError(f"{self.title} cannot load the graph: {error}") from error

    def taken(self, name: str, tensor: torch.Tensor) -> Any:
        value = self._inputs[name]
        if tensor.is_complex() and not TORCH_TYPES[value.dtype].is_complex:
            tensor = torch.view_as_real(tensor)
        differs = any(type(size) is int and size != n for size, n in zip(value.shape, tensor.shape, strict=False))
        if differs or (tensor.dtype, tensor.dim()) != (TORCH_TYPES[value.dtype], len(value.shape)):
            found = f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
            raise PopgenError(f"The input `{name}` is {found}, but the graph takes {value.dtype}{list(value.shape)}.")
        return array_of(tensor).copy(order="C").view(value.numpy_dtype)

    def given(self, result: Any) -> torch.Tensor:
        return tensor_of(result)

    def run(self, feeds: dict[str, Any]) -> list[Any]:
        arrays = [feeds[name] if name in feeds else x.array() for name, x in self._inputs.items()]
        with self._load.blamed():
            results = list(self._run(arrays))
        if len(results) != len(self._graph.outputs):
            raise ValueError(f"it gives {len(results)} arrays, but the graph has {len(self._graph.outputs)} outputs")
        for dtype in (numpy.asarray(one).dtype for one in results):
            if dtype.name not in DType.__members__ or DType[dtype.name] not in WHOLE_BYTES:
                problem = "holds no numbers" if dtype.kind in "OSUMm" else "is the dtype of no output"
                raise ValueError(f"it gives an array of {dtype}, which {problem}")
        return results
