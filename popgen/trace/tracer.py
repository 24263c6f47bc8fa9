"""The state of one trace, and the route that each aten call takes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeVar

import torch

from popgen.errors import LoweringError, PopgenError
from popgen.ir.backend import Backend
from popgen.ir.dtypes import DType
from popgen.ir.graph import Origin
from popgen.ir.sizes import HUGE
from popgen.pytorch.dtypes import TORCH_TYPES, ir_type
from popgen.pytorch.operators import Operator, aten
from popgen.trace.constants import Recipe, eagerly
from popgen.trace.dispatch import autograd, calls, decompositions, functions, intrinsics, mutation
from popgen.trace.dispatch.unsupported import Unsupported
from popgen.trace.locations import TraceError, located, user_frame
from popgen.trace.model.weights import Weights
from popgen.trace.python.shadows import Shadows
from popgen.trace.sizes import numbers
from popgen.trace.sizes.guards import Guards
from popgen.trace.sizes.numbers import SYMBOLIC, number
from popgen.trace.sizes.symbols import Integer
from popgen.trace.tensor import Traced
from popgen.trace.views import aliasing, layouts
from popgen.trace.views.aliasing import Place

_E = TypeVar("_E", bound=TraceError)
_PLAIN = frozenset({int, float, bool, complex, str, type(None)})
_CPU = torch.device("cpu")


@dataclass(eq=False)
class Scope:
    """The main graph or a subgraph, with what holds only inside it."""

    facts: dict[Any, bool] = field(default_factory=dict)
    items: dict[Any, Any] = field(default_factory=dict)
    undo: list[tuple[Any, ...]] = field(default_factory=list)
    open: bool = True


class Tracer:
    def __init__(self, backend: Backend, shadows: Shadows) -> None:
        self.backend, self.shadows = backend, shadows
        self.size: Callable[[str, Any, Any], Any] = backend.size
        self.scope = self.main = Scope()
        self.guards = Guards(self)
        self.weights = Weights(self)
        self.unsupported = Unsupported(self)
        self.origins: list[Origin] = []
        self.layouts: dict[Place, layouts.Layout | None] = {}
        # The path of the module that runs, the operators being decomposed, and the frame that called the model.
        self.module = ""
        self.active: list[Operator] = []
        self.outermost: FrameType | None = None
        self.mode: Any = None
        self.differentiating = False
        self.ended = False
        self.has_evaluated = False  # Whether the model has been given the value of a weight or a constant.
        self.default_dtype = torch.get_default_dtype()
        self.seeded: int | None = None  # How many origins there were when the model first seeded the generator.
        self.exporting = True  # What `torch.compiler.is_exporting` tells the model.
        # The first refusal. The model may catch it, but the path that it then takes is not the one of an eager run.
        self.failure: PopgenError | None = None
        # The result of each call with its recipe, while `verify` looks for the call that is wrong.
        self.watched: list[tuple[Origin, Recipe, Any]] | None = None
        self._geometry: dict[tuple[Any, ...], tuple[torch.Size, list[Any]]] = {}

    def set_differentiating(self, differentiating: bool) -> None:
        self.differentiating = differentiating
        self.backend.set_differentiating(differentiating)

    # Where the model is

    def here(self, operator: str = "") -> Origin:
        frame = user_frame(sys._getframe(2), self.outermost)
        if frame is None:
            return Origin(operator, self.module)
        code = frame.f_code
        return Origin(operator, self.module, code.co_filename, frame.f_lineno, code.co_qualname)

    def origin(self, operator: str) -> int:
        self.origins.append(self.here(operator))
        return len(self.origins) - 1

    def refuse(self, problem: str, advice: str = "", kind: type[_E] = TraceError) -> _E:  # type: ignore[assignment]
        error = kind(located(self.here(), problem, advice))
        self.failure = self.failure or error
        return error

    # From the IR to PyTorch

    def integer(self, size: Any) -> Any:
        return size if type(size) is int else number(Integer(self, size))

    def wrap(self, place: Place) -> Traced:
        shape = place.shape
        if shape not in self._geometry:
            strides = layouts.dense_strides(self, shape, range(len(shape)))
            self._geometry[shape] = numbers.shape(list(map(self.integer, shape))), list(map(self.integer, strides))
        sizes, strides = self._geometry[shape]
        tensor = torch.Tensor._make_wrapper_subclass(
            Traced, sizes, strides, 0, dtype=TORCH_TYPES[place.dtype], device=_CPU, storage_size=0
        )
        tensor.place, tensor.tracer, tensor.sizes = place, self, sizes
        if self.active:
            torch._C._set_throw_on_mutable_data_ptr(tensor)
        return tensor

    def fresh(self, value: Any) -> Traced:
        """A contiguous tensor that shares memory with no other."""
        place = Place(value, self.scope)
        place.order = tuple(range(len(place.shape)))
        return self.wrap(place)

    # From PyTorch to the IR

    def lift(self, tensor: torch.Tensor) -> Traced:
        if type(tensor) is not Traced:
            return self.weights.lift(tensor)
        return tensor if tensor.tracer is self else self.weights.lift(tensor.outlived())

    def tensor_from(self, data: Any, dtype: torch.dtype | None) -> Traced:
        return functions.tensor_from(self, data, dtype)

    def read(self, tensor: torch.Tensor) -> Any:
        return aliasing.read(self, self.lift(tensor).place)

    def convert(self, argument: Any) -> Any:
        """An argument as a lowering takes it."""
        if type(argument) in _PLAIN:
            return argument
        if isinstance(argument, torch.Tensor):
            return self.read(argument)
        if isinstance(argument, list | tuple):
            return [self.convert(item) for item in argument]
        if isinstance(argument, SYMBOLIC):
            node = argument.node.alive()
            if node.is_constant():
                return node.constant
            if node.is_int():
                return node.size
            return self.backend.wrap(node.value() if node.is_float() else self.backend.tensor(node.size, DType.bool))
        return ir_type(argument) if isinstance(argument, torch.dtype) else argument

    def recipes(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The arguments with a recipe for each tensor; None unless all have one."""
        found = []
        for argument in arguments:
            if isinstance(argument, torch.Tensor):
                if (argument := self.lift(argument).place.recipe) is None:
                    return None
            elif isinstance(argument, list | tuple):
                if (argument := self.recipes(argument)) is None:
                    return None
            elif isinstance(argument, SYMBOLIC):
                if argument.node.example is None:
                    return None
                argument = Recipe(None, (), argument.node.pytype(argument.node.example))
            found.append(_CPU if type(argument) is torch.device else argument)
        return found

    def known(self, tensor: torch.Tensor) -> torch.Tensor | None:
        """The value of a tensor that depends on no input."""
        self.read(tensor)
        recipe = self.lift(tensor).place.recipe
        if recipe is None or recipe.variable:
            return None
        self.has_evaluated = True
        value: torch.Tensor = recipe.evaluate()
        return value

    def example(self, tensor: torch.Tensor) -> Any:
        """The element, on the example inputs, of a tensor that is computed from sizes and constants; else None."""
        recipe = self.lift(tensor).place.recipe
        if recipe is None or recipe.reads_data or self.scope is not self.main:
            return None
        element = recipe.evaluate()
        with eagerly():
            return element.item()

    def item(self, value: Any, example: int | None = None, low: int = -HUGE) -> Any:
        """The element of an integer or bool value, as the same size each time."""
        if value not in self.scope.items:
            self.scope.items[value] = self.backend.item(value, example, low)
        return self.scope.items[value]

    # Calls

    def call(self, operator: Operator, bound: list[Any]) -> Any:
        """Trace a call, given all arguments in the schema's order."""
        if self.ended:
            return Traced.__torch_dispatch__(operator.overload, (), *operator.unbind(bound))
        try:
            if operator.family in intrinsics.HANDLERS:
                result = intrinsics.HANDLERS[operator.family](self, operator, bound)
                if result is not NotImplemented:
                    return result
            if operator.written and (result := mutation.call(self, operator, bound)) is not NotImplemented:
                return result
            if operator.name in self.backend.lowerings:
                if self.differentiating and not torch.is_grad_enabled():
                    with autograd.suspended(self):
                        return autograd.stopped(self, calls.call(self, operator, bound))
                return calls.call(self, operator, bound)
            return decompositions.call(self, operator, bound)
        except LoweringError as error:
            if self.unsupported.lists_refusals and not self.active:
                return self.unsupported.record(operator, bound, str(error))
            if self.unsupported.calls and not self.unsupported.lists_refusals:
                return self.unsupported.stand_in(operator, bound)
            within = f", in PyTorch's decomposition of {self.active[0].name}" if self.active else ""
            problem = f"cannot lower {operator.name}{within}: {error}"
            if "is dynamic" in problem and (names := self.guards.names(error)):
                raise self.guards.pin_error(f"{problem}.", names) from None
            raise self.refuse(problem) from None

    def lower(self, operator: Operator, name: str, leading: list[Any], bound: Sequence[Any]) -> Any:
        """Run a lowering whose first arguments are given as values."""
        return calls.lower(self, operator, name, leading, bound)[0]

    def compute(self, name: str, *values: Any) -> Any:
        """Apply an aten overload to values."""
        operator = aten(name)
        return self.read(self.call(operator, operator.bind([self.fresh(value) for value in values], None)))
