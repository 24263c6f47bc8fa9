"""Runs a hand-built program on ONNX Runtime."""

from __future__ import annotations

import io
import os
import random
from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any

import numpy

from popgen._extras import require
from popgen.errors import PopgenError
from popgen.ir.dtypes import COMPLEX, DType
from popgen.surface.arrays import Array, checked
from popgen.surface.graphs import UPDATED, BuildError
from popgen.surface.program import Ir
from popgen.surface.tensors import Tensor, Variable


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _as_real(array: Array) -> Array:
    return numpy.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else numpy.asarray(array, order="C")


def _as_declared(array: Array, dtype: DType) -> Array:
    return array.view(dtype.name)[..., 0] if dtype.category == COMPLEX else array


class Session:
    """Runs a snapshot of `program` on ONNX Runtime, with its own copy of the variables.

    The same `seed` gives the same sequence of random results. Without one, the session picks a seed at random.
    """

    def __init__(
        self, program: Ir, seed: int | None = None, *, opset_version: int = 20, disabled_patterns: Collection[str] = ()
    ) -> None:
        self._ir, self._variables = program, dict(program._variables)
        self._options = opset_version, disabled_patterns
        self._data = {name: variable._data for name, variable in self._variables.items()}
        graph = program._program.graph
        self._inputs = {name: tensor._value for name, tensor in program.inputs.items()}
        self._defaults = dict(program._defaults)
        self._dtypes = {name: x.dtype for name, x in zip(program._program.output_names, graph.outputs, strict=True)}
        self._dtypes |= {name + UPDATED: variable.dtype for name, variable in self._variables.items()}
        file = io.BytesIO()
        program._write(file, None, *self._options)
        self._model = file.getvalue()
        self.seed = random.SystemRandom().getrandbits(63) if seed is None else seed

    @property
    def seed(self) -> int:
        """Setting it starts the sequence of random results afresh."""
        return self._seed

    @seed.setter
    def seed(self, seed: int) -> None:
        # ONNX Runtime seeds a node once, from its attribute. Equal attributes give equal streams.
        import onnx

        onnxruntime = require("onnxruntime", "A session")
        model = onnx.load_from_string(self._model)
        drawing = [node for node in _nodes(model.graph) if node.op_type.startswith("Random")]
        # The attribute is a float32, which is exact up to 2**24.
        for node, own in zip(drawing, random.Random(seed).sample(range(1, 2**24), len(drawing)), strict=True):
            node.attribute.append(onnx.helper.make_attribute("seed", float(own)))
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        self._runtime = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        self._seed = seed

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *error: object) -> None:
        """A session holds nothing that needs closing; `with` is for code in PopXL's style."""

    def run(self, inputs: Mapping[Any, Any] | None = None) -> dict[str, Array]:
        """The outputs by name. `inputs` are keyed by name or by tensor. A run that fails changes no variable."""
        given = {key.name if isinstance(key, Tensor) else key: data for key, data in (inputs or {}).items()}
        if set(given) | set(self._defaults) != set(self._inputs):
            raise BuildError(f"The inputs are {list(self._inputs)}, but this run has {list(given)}.")
        feeds, sizes = self._defaults | self._data, dict[object, int]()
        for name, value in self._inputs.items():
            feeds[name] = checked(given[name] if name in given else feeds[name], name, value.dtype, tuple(value.shape))
            for size, have in zip(value.shape, feeds[name].shape, strict=True):
                if sizes.setdefault(size, have) != have:
                    raise BuildError(f"The size `{size}` is {have} in `{name}`, but {sizes[size]} elsewhere.")
        names = [output.name for output in self._runtime.get_outputs()]
        try:
            arrays = self._runtime.run(
                names, {one.name: _as_real(feeds[one.name]) for one in self._runtime.get_inputs()}
            )
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise PopgenError(f"The run failed: {error}") from None
        results = {name: _as_declared(array, self._dtypes[name]) for name, array in zip(names, arrays, strict=True)}
        for name in self._data:
            if name + UPDATED in results:
                self._data[name] = results.pop(name + UPDATED).copy()
        return results

    def _variable(self, variable: Tensor | str) -> Variable:
        found = self._variables.get(variable if isinstance(variable, str) else variable.name)
        if found is None or not (isinstance(variable, str) or found is variable):
            raise BuildError(f"{variable!r} is no variable of this session; it has {list(self._variables)}.")
        return found

    def get_tensor_data(self, tensor: Tensor | str) -> Array:
        """A copy of the present value of a variable, or of a constant."""
        if isinstance(tensor, Tensor) and not isinstance(tensor, Variable):
            value = tensor._value
            if value.data is not None:
                return numpy.array(value.data, value.dtype.name).reshape([int(str(size)) for size in value.shape])
            if (weight := self._ir._program.weights.get(value.name)) and weight.array is not None:
                return weight.array.copy()
        return self._data[self._variable(tensor).name].copy()

    def write_variable_data(self, variable: Tensor | str, data: Any) -> None:
        """Set a variable for the runs from now on."""
        found = self._variable(variable)
        self._data[found.name] = checked(data, found.name, found.dtype, found.shape).copy()

    def save(self, f: str | os.PathLike[str] | IO[bytes]) -> None:
        """As `Ir.save`, with the present values of the variables."""
        first = {name: variable._data for name, variable in self._ir._variables.items()}
        self._ir._write(f, first | self._data, *self._options)
