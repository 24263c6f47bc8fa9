"""A program that is built by hand."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from typing import IO, Any

from popgen import onnx_writer, passes
from popgen.ir import graph as core
from popgen.ir.builder import Builder
from popgen.ir.printer import program_text
from popgen.ir.replay import replay
from popgen.ir.sizes import Size, Sym
from popgen.surface import values
from popgen.surface.arrays import Array
from popgen.surface.graphs import UPDATED, BuildError, Graph, Owner
from popgen.surface.tensors import Tensor, Variable


class Ir(Owner):
    """A main graph with its variables and subgraphs. `print(program)` shows it."""

    def __init__(self) -> None:
        super().__init__()
        self._variables: dict[str, Variable] = {}
        # The inputs of a loaded file that may be left out. One that is a variable too defaults to its present value.
        self._defaults: dict[str, Array] = {}

    @property
    def variables(self) -> Mapping[str, Variable]:
        """The variables of the main graph, by name."""
        return dict(self._variables)

    @property
    def inputs(self) -> Mapping[str, Tensor]:
        """The inputs of the main graph, by name."""
        plain = {value.name: Tensor(self.main_graph, value, value.name) for value in self._program.graph.inputs}
        return plain | {name: variable for name, variable in self._variables.items() if name in self._defaults}

    @property
    def outputs(self) -> Mapping[str, Tensor]:
        """The outputs of the main graph, by name."""
        pairs = zip(self._program.output_names, self._program.graph.outputs, strict=True)
        return {name: Tensor(self.main_graph, value, name) for name, value in pairs}

    def create_empty_graph(self, name: str = "graph") -> Graph:
        """A subgraph to fill in a `with` block, through `ir.input` and `ir.output`."""
        return Graph(self, name, core.Graph())

    def create_graph(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Graph:
        """A subgraph from one call of `function`. Each tensor argument becomes an input of its dtype and sizes."""

        def stand_in(argument: Any) -> Any:
            if isinstance(argument, list | tuple):
                return type(argument)(map(stand_in, argument))
            return values.input(argument.shape, argument.dtype) if isinstance(argument, Tensor) else argument

        with self.create_empty_graph(getattr(function, "__name__", "graph")) as graph:
            result = function(*stand_in(args), **{name: stand_in(value) for name, value in kwargs.items()})
            for tensor in () if result is None else result if isinstance(result, list | tuple) else (result,):
                values.output(tensor)
        return graph

    def save(
        self, f: str | os.PathLike[str] | IO[bytes], *, opset_version: int = 20, disabled_patterns: Collection[str] = ()
    ) -> None:
        """Write an ONNX file. A variable is an initializer, with the output `<name>.updated` if it changes."""
        self._write(f, {name: one._data for name, one in self._variables.items()}, opset_version, disabled_patterns)

    def __str__(self) -> str:
        return program_text(self._copy({name: one._data for name, one in self._variables.items()}))

    def _write(self, f: Any, data: Mapping[str, Array] | None, opset: int, disabled: Collection[str]) -> None:
        program = self._copy(data)
        if not program.graph.outputs:
            raise BuildError("The main graph has no output and changes no variable; call `ir.output`.")
        passes.prepare(program, opset, True, disabled)
        defaults = {} if data is None else {name: data.get(name, array) for name, array in self._defaults.items()}
        onnx_writer.save(program, f, opset, defaults=defaults)

    def _copy(self, data: Mapping[str, Array] | None) -> core.Program:
        """Passes work in place, so they get a copy. With no `data` for them, the variables are its last inputs."""
        source = self._program
        copy = core.Program()
        copy.sizes, copy.origins, copy.output_names = source.sizes, source.origins, list(source.output_names)
        copy.weights = {name: core.Weight(one.value, one.array, one.pinned) for name, one in source.weights.items()}
        ir, symbols = Builder(copy), dict[Size, Size]()
        for size in (size for value in source.graph.inputs for size in value.shape if isinstance(size, Sym)):
            symbols[size] = symbols[size] if size in symbols else source.sizes.symbol(str(size))
        inputs = [ir.input(one.name, one.dtype, [symbols.get(n, n) for n in one.shape]) for one in source.graph.inputs]
        outputs = list(source.graph.outputs)
        for name, variable in self._variables.items():
            if data is None or name in self._defaults:
                inputs.append(ir.input(name, variable.dtype, variable._stored.shape))
            else:
                inputs.append(core.Value(variable.dtype, variable._stored.shape, name=name))
                copy.weights[name] = core.Weight(inputs[-1], data[name], pinned=True)
            if variable._value is not variable._stored:
                outputs.append(variable._value)
                copy.output_names.append(name + UPDATED)
        given = [*source.graph.inputs, *(variable._stored for variable in self._variables.values())]
        copy.graph.outputs = replay(ir, core.Graph(given, source.graph.nodes, outputs), inputs)
        return copy
