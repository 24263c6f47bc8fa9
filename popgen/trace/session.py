"""One trace: puts the parts of the tracer together, and routes each aten call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch

from popgen._deferred import WhenCalled
from popgen.errors import InternalError, LoweringError
from popgen.ir.backend import Backend
from popgen.ir.dtypes import DType
from popgen.ir.graph import Value
from popgen.pytorch import private
from popgen.pytorch.dtypes import TORCH_TYPES, ir_type
from popgen.pytorch.operators import Operator
from popgen.pytorch.private import eagerly
from popgen.trace.autograd import history
from popgen.trace.autograd.state import Autograd, Needs
from popgen.trace.constants import Recipe
from popgen.trace.dispatch import autograd, calls, decompositions, functions, mutation, pins, preconditions
from popgen.trace.dispatch.calls import PLAIN
from popgen.trace.dispatch.intrinsics import HANDLERS as INTRINSICS
from popgen.trace.dispatch.named import operators
from popgen.trace.dispatch.quantised import observers
from popgen.trace.dispatch.sparse import routes as sparse
from popgen.trace.dispatch.unsupported import Unsupported
from popgen.trace.flow import series
from popgen.trace.flow.branches import Flow
from popgen.trace.flow.plan import Plan
from popgen.trace.locations import is_crash
from popgen.trace.model.watcher import Watcher
from popgen.trace.model.weights import Weights
from popgen.trace.places import Place
from popgen.trace.sizes import arrays, numbers
from popgen.trace.sizes.guards import Guards
from popgen.trace.sizes.numbers import SYMBOLIC, number
from popgen.trace.sizes.symbols import Integer
from popgen.trace.tensor import Traced, place_of, stand_for, tracer_of
from popgen.trace.tracer import Tracer
from popgen.trace.views import aliasing

_NAMED = "onnx_symbolic::_symbolic onnx_symbolic::_symbolic_multi_out onnx::RotaryEmbedding onnx::Attention"
_WITHOUT_SPECS = {
    **dict.fromkeys(_NAMED.split(), WhenCalled(operators).call),
    "sparse_coo_tensor": WhenCalled(sparse).legacy_tensor,
    "fused_moving_avg_obs_fake_quant": WhenCalled(observers).fused_observer,
}
_EAGER_ERRORS = (RuntimeError, IndexError, ValueError, private.LinAlgError)  # What an operator may raise.
_CPU = torch.device("cpu")


class Session(Tracer):
    def __init__(self, backend: Backend, plan: Plan, needs: Needs, is_differentiated: bool) -> None:
        super().__init__(backend)
        past = history.History(backend, self.origins, self.once) if needs.history else None
        self.backend, self.autograd = cast(Backend, past or backend), Autograd(needs, past, is_differentiated)
        self.guards, self.weights, self.unsupported = Guards(self), Weights(self), Unsupported(self)
        self.flow = Flow(self, plan)
        self.watcher = Watcher(self.flow.on_call, self.flow.suspect_numbers)
        self._depth = 0  # How many calls are being traced, one inside the other.
        self._makers: dict[tuple[Any, ...], tuple[torch.Size, Callable[[], Traced]]] = {}

    def close(self) -> None:
        """Free the stand-ins now. The garbage collector would take much longer, and hold the model until it runs."""
        self.flow.close()
        for tensor in self.linked:
            tensor.twins = ()
        for held in (self.linked, self.trail, self.main.made, self.layouts, self.examples, self._makers):
            held.clear()
        self.weights, self.autograd, self.outermost = Weights(self), Autograd(self.autograd.needs), None

    # From the IR to PyTorch

    def integer(self, size: Any) -> Any:
        return size if type(size) is int else number(Integer(self, size))

    def wrap(self, place: Place) -> Traced:
        key = place.shape, place.dtype, not self.active, torch.is_inference_mode_enabled()
        sizes, make = self._makers.get(key) or self._makers.setdefault(key, self._maker(place))
        tensor = make()
        stand_for(tensor, place, self, sizes)
        if self.active:
            private.forbid_data_pointer(tensor)
        return tensor

    def _maker(self, place: Place) -> tuple[torch.Size, Callable[[], Traced]]:
        """The sizes of a place, and what makes a tensor like it. To copy dynamic sizes is faster than to parse them."""
        shape, dtype = place.shape, TORCH_TYPES[place.dtype]
        sizes = numbers.shape(list(map(self.integer, shape)))
        strides = list(map(self.integer, self.dense_strides(shape, range(len(shape)))))
        make = partial(private.make_wrapper, Traced, sizes, strides, 0, dtype=dtype, device=_CPU, storage_size=0)
        return sizes, make if type(sizes) is torch.Size else partial(private.shallow_copy, make())

    # From PyTorch to the IR

    def lift(self, tensor: torch.Tensor) -> Traced:
        if not isinstance(tensor, Traced):
            return self.weights.lift(tensor)
        return tensor if tensor.tracer is self else self.weights.lift(tensor.outlived())

    def place(self, tensor: torch.Tensor) -> Place:
        if type(tensor) is Traced and tracer_of(tensor) is self:
            return place_of(tensor)
        return self.lift(tensor).place if isinstance(tensor, Traced) else self.weights.place(tensor)

    def tensor_from(self, data: Any, dtype: torch.dtype | None) -> Any:
        return functions.tensor_from(self, data, dtype)

    def rows(self, tensor: Traced) -> Any:
        return series.rows_of(self, tensor)

    def ufunc(self, ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return arrays.apply(ufunc, method, inputs, options)

    def read(self, tensor: torch.Tensor) -> Value:
        return aliasing.read(self, self.place(tensor))

    def settle(self) -> None:
        for memory in list(self.unsettled):
            aliasing.settle(self, memory)

    def convert(self, argument: Any) -> Any:
        if type(argument) in PLAIN:
            return argument
        if isinstance(argument, torch.Tensor):
            return aliasing.read(self, self.place(argument))
        if isinstance(argument, (list, tuple)):
            return [item if type(item) is int else self.convert(item) for item in argument]
        if isinstance(argument, SYMBOLIC):
            node = argument.node.alive()
            if node.is_constant():
                return node.constant
            if node.is_int():
                return node.size
            return self.backend.wrap(node.value() if node.is_float() else self.backend.tensor(node.size, DType.bool))
        return ir_type(argument) if isinstance(argument, torch.dtype) else argument

    def recipes(self, arguments: Sequence[Any]) -> list[Any] | None:
        found = []
        for argument in arguments:
            if isinstance(argument, torch.Tensor):
                if (argument := self.place(argument).recipe) is None:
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
        self.read(tensor)
        recipe = self.place(tensor).recipe
        if recipe is None or recipe.variable:
            return None
        self.has_evaluated = True
        value: torch.Tensor = recipe.evaluate()
        return value

    def example(self, tensor: torch.Tensor) -> Any:
        recipe = self.place(tensor).recipe
        if recipe is None or recipe.reads_data or not self.scope.is_reached:
            return None
        element = recipe.evaluate()
        with eagerly():
            return element.item()

    # Calls

    def call(self, operator: Operator, bound: list[Any]) -> Any:
        if self.ended:
            return Traced.__torch_dispatch__(operator.overload, (), *operator.unbind(bound))
        if self._depth or self.watcher.get() is None:
            return self._call(operator, bound)
        return self.watcher.unwatched(self._call, operator, bound)

    def _call(self, operator: Operator, bound: list[Any]) -> Any:
        self._depth += 1
        try:
            if self._depth == 1 and self.flow.is_caught(*_EAGER_ERRORS):
                self._demand(operator, bound)
            return self._route(operator, bound)
        except Exception as error:
            if is_crash(error):  # The model must not get away with catching this.
                self.failure = InternalError.of(error)
            raise
        finally:
            self._depth -= 1

    def _demand(self, operator: Operator, bound: list[Any]) -> None:
        private.push_dispatch_mode(self.mode)
        try:
            preconditions.demand(self, operator, bound)
        finally:
            private.pop_dispatch_mode(None)

    def _route(self, operator: Operator, bound: list[Any]) -> Any:
        self.autograd.has_enabled_grad |= torch.is_grad_enabled()
        try:
            if operator.family in INTRINSICS:
                result = INTRINSICS[operator.family](self, operator, bound)
                if result is not NotImplemented:
                    return result
            if operator.family in _WITHOUT_SPECS and operator.name not in self.backend.lowerings:
                return _WITHOUT_SPECS[operator.family](self, operator, bound)
            if operator.written and (result := mutation.call(self, operator, bound)) is not NotImplemented:
                return result
            if operator.name in self.backend.lowerings:
                if self.differentiating and not torch.is_grad_enabled():
                    with autograd.suspended(self):
                        return autograd.stopped(self, calls.call(self, operator, bound), bound)
                return calls.call(self, operator, bound)
            return decompositions.call(self, operator, bound)
        except LoweringError as error:
            if self.unsupported.lists_refusals and not self.active:
                return self.unsupported.record(operator, bound, str(error))
            if self.unsupported.calls and not self.unsupported.lists_refusals:
                return self.unsupported.stand_in(operator, bound)
            within = f", in PyTorch's decomposition of {self.active[0].name}" if self.active else ""
            problem = f"cannot lower {operator.name}{within}: {error}"
        if (narrowed := pins.narrowed(self, bound)) is not None:
            return self._route(operator, narrowed)
        self.flow.want_constants([x.node for x in calls.flattened(bound) if isinstance(x, SYMBOLIC)])
        if names := pins.culprits(self, operator, bound):
            raise self.guards.pin_error(f"{problem}.", names)
        raise self.refuse(problem, "Change the call, or write a spec that covers it and pass that in `specs`.")

    def lower(self, operator: Operator, name: str, leading: list[Any], bound: Sequence[Any]) -> Any:
        return calls.lower(self, operator, name, leading, bound)[0]
