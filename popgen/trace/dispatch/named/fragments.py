"""A few ONNX nodes that a model names together, and their way into the traced graph."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from popgen.errors import LoweringError
from popgen.generated.prelude import restated
from popgen.ir.builder import Builder
from popgen.ir.dtypes import FLOAT, DType
from popgen.ir.graph import Node, Value
from popgen.ir.sizes import Size, terms_of
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.pytorch.private import eagerly
from popgen.trace.dispatch import autograd
from popgen.trace.tracer import Tracer

# Of a known tensor up to this many elements, an operator may need the values: axes, sizes, scales.
_SMALL = 64
_FUNCTIONS = ("floordiv", "mod", "min", "max")


@contextmanager
def unwatched(tracer: Tracer) -> Iterator[None]:
    """The watcher would take ONNX's library for the model's code."""
    hook = tracer.watcher.get()
    tracer.watcher.set(None)
    try:
        yield
    finally:
        tracer.watcher.set(hook)


class Fragment:
    """Builds its nodes twice: now in a draft, for the types of their results, and in the program after the trace.

    Tensors are known by name. The draft has a symbol of its own for each dynamic size of the trace.
    """

    def __init__(self, tracer: Tracer, title: str) -> None:
        with unwatched(tracer):
            # A plain export does not import ONNX's library.
            import onnx

            from popgen.onnx_reader import named
        self._tracer, self._title, self._onnx, self._named = tracer, title, onnx, named
        self._ir = Builder()
        self._fallbacks: dict[Value, Any] = {}
        self._draft = named.Nodes(self._ir, tracer.naming.opset, self._fallbacks)
        self._symbols: dict[Any, Size] = {}
        self._inputs: dict[str, Any] = {}
        self._known: dict[str, Any] = {}
        self._nodes: list[named.Named] = []
        self._count = 0
        self._built: list[Value] = []

    def names(self, count: int) -> list[str]:
        self._count += count
        return [f"named_{index}" for index in range(self._count - count, self._count)]

    def input(self, tensor: torch.Tensor) -> str:
        tracer, (name,) = self._tracer, self.names(1)
        value = tracer.read(tensor)
        fixed = [n for n in value.shape if type(n) is int]
        is_small = len(fixed) == len(value.shape) and math.prod(fixed) <= _SMALL
        recipe = tracer.place(tensor).recipe
        if is_small and recipe and not recipe.variable and value.dtype is not DType.bfloat16:
            with eagerly():
                self._known[name] = tracer.known(tensor).numpy(force=True).copy()  # type: ignore[union-attr]
        # Floats stay inputs, since they may be weights, or need a gradient.
        if name in self._known and value.dtype.category < FLOAT:
            self._draft.constant(name, self._known[name])
            return name
        self._inputs[name] = value
        self._draft.values[name] = self._ir.input(name, value.dtype, list(map(self._inner, value.shape)))
        if name in self._known:
            self._fallbacks[self._draft.values[name]] = self._known[name]
        return name

    def add(
        self,
        kind: tuple[str, str],
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: dict[str, Any],
        version: int | None = None,
        types: Sequence[Any] = (),
    ) -> None:
        """`kind` is a domain and a name. `types` are as `type_of` gives them, and a custom operator needs them."""
        domain, name = kind
        with unwatched(self._tracer):
            node = self._onnx.helper.make_node(name, inputs, outputs, domain=domain)
            node.attribute.extend(self._attribute(key, value) for key, value in attributes.items())
            named = self._named.Named(node, 1, types)
            named = named._replace(version=version or (self._tracer.naming.opset if named.is_standard else 1))
            drafted = [(dtype, [None if n is None else self._inner(n) for n in shape]) for dtype, shape in types]
            self._draft.add(named._replace(types=drafted))
        self._nodes.append(named)

    def _attribute(self, name: str, value: Any) -> Any:
        onnx = self._onnx
        if isinstance(value, torch.Tensor):
            with eagerly():
                value = onnx.numpy_helper.from_array(value.numpy(force=True))
        try:
            return onnx.helper.make_attribute(name, value, attr_type=onnx.AttributeProto.INTS if value == [] else None)
        except (TypeError, ValueError) as error:
            raise LoweringError(f"the attribute `{name}` cannot be stored: {error}") from None

    # Sizes

    def type_of(self, name: str) -> tuple[DType, list[Any]]:
        """The dtype of a tensor, and its sizes in the terms of the trace. One that only a run can tell is None."""
        value = self._draft.values[name]
        return value.dtype, list(map(self._outer, value.shape))

    def has_size(self, size: Any) -> bool:
        """Whether a size of the trace is fixed, or is that of an input."""
        return type(size) is int or size in self._symbols

    def _inner(self, size: Any) -> Size:
        if not self.has_size(size):
            self._symbols[size] = self._ir.program.sizes.symbol("", size.example, max(size.low, 0), size.high)
        return self._symbols.get(size, size)

    def _outer(self, size: Size) -> Any:
        compute, total = self._tracer.size, 0
        for monomial, term in terms_of(size):
            for index in monomial:
                if (factor := self._outer_atom(index)) is None:
                    return None
                term = compute("mul", term, factor)
            total = compute("add", total, term)
        return total

    def _outer_atom(self, index: int) -> Any:
        tracer, table = self._tracer, self._ir.program.sizes
        atom = table.atoms[index]
        if atom.kind == "symbol":
            return next((outer for outer, inner in self._symbols.items() if inner == table.of_atom(index)), None)
        operands = list(map(self._outer, atom.operands))
        if any(operand is None for operand in operands):
            return None
        if atom.kind in _FUNCTIONS and len(operands) == 2:
            return tracer.size(atom.kind, *operands)
        if atom.kind in ("is_zero", "is_natural"):
            return tracer.size("equal" if atom.kind == "is_zero" else "less_equal", 0, operands[0])
        if atom.kind == "broadcast":
            vectors = [tracer.fresh(self._zeros(DType.bool, [operand])) for operand in operands]
            return tracer.apply("broadcast_tensors", vectors)[0].place.shape[0]
        return operands[0] if atom.kind == "sum" else None

    # Placeholders

    def results(self, names: Sequence[str]) -> list[Any]:
        """The traced tensors for these names. Call it once."""
        tracer, types = self._tracer, list(map(self.type_of, names))
        unknown = [(i, axis) for i, (_, shape) in enumerate(types) for axis, n in enumerate(shape) if n is None]

        def sizes(ir: Builder, node: Node) -> list[Value]:
            self._build(ir, node, names)
            return [ir.size_tensor([self._built[i].shape[axis]], []) for i, axis in unknown]

        def tensors(ir: Builder, node: Node) -> list[Value]:
            if not unknown:
                self._build(ir, node, names)
            pairs = list(zip(self._built, node.outputs, strict=True))
            if any((new.dtype, len(new.shape)) != (old.dtype, len(old.shape)) for new, old in pairs):
                raise LoweringError("the rank of its result depends on the sizes of its inputs")
            return [restated(ir, new, old.shape) for new, old in pairs]

        if unknown:
            values = self._placeholder([(DType.int64, [])] * len(unknown), sizes)
            for (i, axis), value in zip(unknown, values, strict=True):
                types[i][1][axis] = tracer.item(value, low=0)
        found = list(map(tracer.fresh, self._placeholder(types, tensors)))
        return autograd.stopped(tracer, found) if tracer.differentiating and not torch.is_grad_enabled() else found

    def _zeros(self, dtype: DType, shape: Sequence[Any]) -> Any:
        tracer = self._tracer
        return tracer.read(tracer.apply("zeros", list(map(tracer.integer, shape)), TORCH_TYPES[dtype]))

    def _placeholder(self, types: Sequence[Any], build: Any) -> list[Any]:
        tracer, backend, inputs = self._tracer, self._tracer.backend, list(self._inputs.values())
        zeros = [self._zeros(*one) for one in types]
        origin = tracer.origin(self._title)
        tracer.naming.placeholders[origin] = build
        backend.begin_gradient(zeros)
        values = backend.end_gradient(zeros, inputs, inputs, origin)
        backend.set_differentiating(tracer.differentiating)
        return tracer.once(values)

    def _build(self, ir: Builder, placeholder: Node, names: Sequence[str]) -> None:
        inputs: dict[str, Any] = dict(zip(self._inputs, placeholder.inputs[len(placeholder.outputs) :], strict=True))
        fallbacks = {inputs[name]: array for name, array in self._known.items() if name in inputs}
        nodes = self._named.Nodes(ir, self._tracer.naming.opset, fallbacks)
        nodes.values.update(inputs)
        for name in (name for name in self._known if name not in inputs):
            nodes.constant(name, self._known[name])
        for named in self._nodes:
            nodes.add(named)
        self._built = [nodes.values[name] for name in names]
