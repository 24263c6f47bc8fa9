"""The state that generated code builds a graph in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from popgen._deferred import Deferred
from popgen.errors import LoweringError
from popgen.ir.dtypes import DType, Number
from popgen.ir.graph import Graph, Node, Program, Value, Weight
from popgen.ir.sizes import HUGE, Size, Sym

# The code of the prelude and of `op_specs/runtime/`, which imports this module.
_prelude = Deferred("popgen.generated.prelude")
_constants, _flow = Deferred("popgen.generated.runtime.constants"), Deferred("popgen.generated.runtime.flow")

MAX_NODES = 2_000_000

# A number, fixed or not. As a `Value` it is known only when the graph runs.
Scalar = Number | Sym | Value
# The dtype and the sizes of each output of the call being lowered. The sizes are None unless all inputs are fixed.
MetaKernel = Callable[[], list[tuple[DType, list[int] | None]]]

_NUMBER_TYPES = {bool: DType.bool, int: DType.int64, Sym: DType.int64, float: DType.float64, complex: DType.complex128}


def scalar_type(scalar: Scalar) -> DType:
    return scalar.dtype if isinstance(scalar, Value) else _NUMBER_TYPES[type(scalar)]


def _frozen(attribute: Any) -> Any:
    """A key that tells 0.0 from -0.0, and matches NaN with NaN."""
    if type(attribute) is list:
        return tuple(map(_frozen, attribute))
    return repr(attribute) if type(attribute) in (float, complex) else attribute


class Builder:
    """Appends checked nodes to the innermost open graph, and shares equal ones."""

    def __init__(self, program: Program | None = None) -> None:
        self.program = program or Program()
        self.graph = self.program.graph
        self.origin = -1
        self.default_float = DType.float32
        self.torch_release = 213
        self.differentiating = False
        self.is_reached = True  # Whether a run on the example inputs is known to get to what is being built.
        self.meta_kernel: MetaKernel | None = None
        self.writes: list[tuple[int, Value]] = []
        self._outer: list[Graph] = []
        self._shared: list[dict[Any, list[Value]]] = [{}]
        self._closed: dict[Graph, dict[Any, list[Value]]] = {}
        self._constants: dict[Any, Value] = {}
        self._count = 0

    # Values without a node

    def symbol(self, name: str, example: int | None = None, low: int = 0, high: int = HUGE) -> Size:
        return self.program.sizes.symbol(name, example, low, high)

    def weight(self, name: str, dtype: DType, shape: Sequence[Size]) -> Value:
        """A stored tensor, under a new name. The caller adds its data to the program."""
        self.program.weights[name] = Weight(Value(dtype, list(shape), name=name))
        return self.program.weights[name].value

    def input(self, name: str, dtype: DType, shape: Sequence[Size]) -> Value:
        """A new input of the open graph. Each symbol must be the whole size of an axis of some input."""
        value = Value(dtype, list(shape), name=name)
        _prelude.bind_symbols(value)
        self.graph.inputs.append(value)
        return value

    def constant(self, elements: Sequence[Number], dtype: DType, shape: Sequence[Size], weak: bool = False) -> Value:
        data = [_prelude.converted(element, dtype) for element in elements]
        key = (dtype, tuple(shape), _frozen(data), weak)
        if key not in self._constants:
            value = self._constants[key] = Value(dtype, list(shape))
            value.data, value.weak = tuple(data), weak
        return self._constants[key]

    # Between sizes, numbers and tensors

    def size_tensor(self, sizes: list[Size], shape: list[Size]) -> Value:
        return _prelude.size_tensor(self, sizes, shape)

    def item(self, value: Value, example: int | None = None, low: int = -HUGE) -> Size:
        """The only element of an integer or bool tensor, which the caller knows to be at least `low`."""
        return _prelude.read_size(self, value, example, low)

    def wrap(self, scalar: Scalar) -> Value:
        """A Python number, or a 0-d value that stands for one, as a weak value."""
        return _prelude.wrap(self, scalar)

    def tensor(self, scalar: Scalar, dtype: DType) -> Value:
        """Anything as a tensor of `dtype` that is not weak. Most operands are one already."""
        if type(scalar) is Value and scalar.dtype is dtype and not scalar.weak:
            return scalar
        return _prelude.as_tensor(self, scalar, dtype)

    # What generated builder functions call

    def bind(
        self, op: str, allowed: frozenset[DType], names: Sequence[str], operands: Sequence[Scalar | None]
    ) -> DType:
        """The one dtype of operands that must agree. In most calls all are tensors of one allowed dtype."""
        dtypes: set[Any] = {x.dtype if type(x) is Value and not x.weak else None for x in operands if x is not None}
        if len(dtypes) != 1 or not dtypes <= allowed:
            dtypes = {_constants.bound(op, sorted(allowed), names, operands, self.default_float)}
        return dtypes.pop()

    def emit(
        self,
        op: str,
        inputs: list[Value | None],
        attributes: dict[str, Any],
        dtypes: list[DType],
        shapes: Callable[[], Sequence[list[Size]]],
        share: bool = True,
    ) -> list[Value]:
        """The outputs of a node, new or shared. The last of `dtypes` serves all further outputs."""
        key = (op, *inputs, *map(_frozen, attributes.values()))
        if share:
            for scope in self._shared[::-1]:
                if (found := scope.get(key)) is not None:
                    return found
        symbols = len(self.program.sizes.atoms)
        try:
            sizes = shapes()
        except LoweringError as error:
            raise LoweringError(f"{op}: {error}") from None
        node = Node(op, inputs, attributes, self.origin)
        outputs = [Value(dtypes[min(i, len(dtypes) - 1)], shape, node) for i, shape in enumerate(sizes)]
        if inputs and inputs[0] and inputs[0].data is not None and all(x and x.data is not None for x in inputs):
            elements = _constants.fold(op, inputs, dtypes[0], sizes[0]) if outputs else None
            if elements is not None:
                return [self.constant(elements, outputs[0].dtype, outputs[0].shape)]
        subgraphs = node.subgraphs()  # A node that has any comes with its new symbols made.
        if subgraphs or len(self.program.sizes.atoms) > symbols:
            for value in outputs:
                _prelude.bind_symbols(value)
        self._count += 1
        if self._count > MAX_NODES:
            raise LoweringError(f"the graph has more than {MAX_NODES} nodes, which is the limit")
        node.outputs = outputs
        for subgraph in subgraphs:
            self._closed.pop(subgraph, None)
        self.graph.nodes.append(node)
        if share:
            self._shared[-1][key] = outputs
        return outputs

    def check(self, condition: Size, message: str) -> None:
        """Make every run fail in which `condition` is 0."""
        if condition != 1:
            self.emit("check", [], {"condition": condition, "message": message}, [], list)

    # Subgraphs

    def open_graph(self) -> Graph:
        self.enter(Graph())
        return self.graph

    def enter(self, graph: Graph) -> None:
        """Make `graph` the open one, until `close_graph`."""
        self._outer.append(self.graph)
        self._shared.append(self._closed.pop(graph, {}))
        self.graph = graph

    def reopen_graph(self, graph: Graph) -> None:
        """Open a closed subgraph again, from the graph in which it was first opened. No node may hold it yet."""
        if graph not in self._closed:
            raise LoweringError("only a closed subgraph that no node holds can be opened again")
        self.enter(graph)

    def close_graph(self, outputs: Sequence[Value]) -> Graph:
        """A closed subgraph that is never given to a node leaves no trace in the file."""
        graph, self.graph = self.graph, self._outer.pop()
        self._closed[graph] = self._shared.pop()
        graph.outputs = list(outputs)
        return graph

    @property
    def depth(self) -> int:
        """How many subgraphs are open."""
        return len(self._outer)

    def begin_loop(self, carried: Sequence[Value], growing: Sequence[Sequence[int]] = ()) -> tuple[Size, list[Value]]:
        """Open a loop's body. Returns the number of the iteration, and the carried values as the body sees them.

        `growing` has a number for each axis of each carried value: -1 where the size stays, and else a group. The axes
        of a group may change from one iteration to the next, but must always have one size between them.
        """
        return _flow.begin_loop(self, carried, growing)

    def end_loop(
        self,
        count: Size | None,
        going: list[Value],
        first: list[Value],
        last: list[Value],
        stacked: list[Value],
        joined: Sequence[tuple[Value, int]] = (),
    ) -> list[Value]:
        """Close the body. `going` is empty, or holds the condition before the loop and after an iteration.

        Returns the carried values after the loop, then each of `stacked` with a new first axis over the iterations,
        then each piece of `joined` concatenated along its axis, on which its size may differ in each iteration.
        """
        return _flow.end_loop(self, self.graph.inputs, count, going, first, last, stacked, joined)

    def join_branches(self, flag: Value, then: Graph, otherwise: Graph, taken: bool | None = None) -> list[Value]:
        """The outputs of `then` where `flag` is true, else those of `otherwise`. `taken` is the flag's example.

        A size on which the branches differ is a new symbol. It has the example of the branch that is taken.
        """
        return _flow.join_branches(self, flag, then, otherwise, taken)

    # A lowering's own gradient, as `op_specs/prelude/gradients.py` describes it

    def set_differentiating(self, differentiating: bool) -> None:
        """While this is on, a lowering that has a gradient of its own records it."""
        self.differentiating = differentiating

    def begin_gradient(self, outputs: Sequence[Value]) -> list[Value]:
        return _prelude.begin_gradient(self, outputs)

    def end_gradient(
        self, outputs: list[Value], arguments: Sequence[Value | None], gradients: Sequence[Value | None]
    ) -> list[Value]:
        return _prelude.end_gradient(self, outputs, arguments, gradients)
