"""Reads an ONNX file as a program that can be run, extended and differentiated."""

from __future__ import annotations

import os
import re
from typing import IO, Any

from popgen.errors import LoweringError, PopgenError, reporting_crashes
from popgen.generated import prelude
from popgen.ir.dtypes import WHOLE_BYTES, DType
from popgen.ir.graph import Value
from popgen.onnx_reader import messages, models
from popgen.onnx_reader.nodes import Reader
from popgen.surface import values
from popgen.surface.arrays import Array
from popgen.surface.graphs import UPDATED, BuildError
from popgen.surface.program import Ir
from popgen.surface.tensors import Tensor

# What exporters write as the name of a size that has none. Two such sizes need not be equal.
_NO_NAMES = ("", "?", "*", "-1", "None")


@reporting_crashes()
def load(f: str | os.PathLike[str] | IO[bytes]) -> Ir:
    """Read an ONNX file, or raise an error that names the first node that the IR cannot express.

    The weights become variables, and an output `<name>.updated` changes the variable `name`. An input that has a
    default can still be given or left out.
    """
    model, opsets = models.read(f)
    program, graph = Ir(), model.graph
    outputs = [one.name for one in graph.output]
    # Before version 4 of the format, every initializer had to be listed as an input too.
    stored = {one.name for one in graph.initializer}
    ports = {port.name: port for port in graph.input if port.name not in stored or model.ir_version >= 4}
    declared = {size.dim_param for port in graph.input for size in port.type.tensor_type.shape.dim}
    with program.main_graph:
        tensors = {name: _input(port, declared) for name, port in ports.items() if name not in stored}
        for tensor in graph.initializer:
            try:
                name, array = tensor.name, messages.array(tensor)
                if name in ports:
                    program._defaults[name] = array
                if name in ports and _sizes(ports[name], declared) not in (None, list(array.shape)):
                    tensors[name] = _input(ports[name], declared)
                elif name + UPDATED in outputs or _is_weight(model, name, array):
                    tensors[name] = values.variable(array, name=name)
                elif name in ports:
                    tensors[name] = values.input(array.shape, array.dtype, name)
                else:
                    tensors[name] = values.constant(array, name=name)
            except (LoweringError, BuildError) as error:
                raise PopgenError(f"Cannot load the initializer `{tensor.name}`: {error}") from None
        defaults = {tensors[name]._value: array for name, array in program._defaults.items()}
        reader = Reader(opsets, defaults, {name: tensor._value for name, tensor in tensors.items()})
        try:
            _add_outputs(program, list(zip(outputs, reader.nodes(graph), strict=True)))
        except LoweringError as error:
            raise PopgenError(f"Cannot load the graph's outputs: {error}") from None
    return program


def _is_weight(model: Any, name: str, array: Array) -> bool:
    if model.producer_name == "popgen":
        return not re.fullmatch(r"constant(_\d+)?", name)
    return array.dtype.kind == "f" and array.size > 1


def _sizes(port: Any, declared: set[str]) -> list[int | str] | None:
    """Some exporters write a dynamic size as -1. One with no name gets a name that no other size has."""
    if not port.type.tensor_type.HasField("shape"):
        return None
    sizes: list[int | str] = []
    for axis, size in enumerate(port.type.tensor_type.shape.dim):
        if size.HasField("dim_value") and size.dim_value >= 0:
            sizes.append(size.dim_value)
        elif size.dim_param not in _NO_NAMES:
            sizes.append(size.dim_param)
        else:
            name = f"{port.name}_{axis}"
            while name in declared:
                name += "_"
            sizes.append(name)
    return sizes


def _input(port: Any, declared: set[str]) -> Tensor:
    sizes, dtype = _sizes(port, declared), port.type.tensor_type.elem_type
    if sizes is None or dtype not in WHOLE_BYTES:
        raise PopgenError(f"The input `{port.name}` must be a tensor of known rank, of a dtype that the IR has.")
    return values.input(sizes, DType(dtype), port.name)


def _add_outputs(program: Ir, results: list[tuple[str, Value]]) -> None:
    for name, result in results:
        variable = program.variables.get(name.removesuffix(UPDATED)) if name.endswith(UPDATED) else None
        if variable is None:
            program._program.output_names.append(name)
            program._program.graph.outputs.append(result)
            program._names.add(name)
        elif result.dtype is variable.dtype and prelude.shapes_equal(result.shape, variable._stored.shape) != 0:
            variable._value = result
        else:
            raise LoweringError(f"`{name}` is {result.dtype}{result.shape}, so it cannot change {variable}")
